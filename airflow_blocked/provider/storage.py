"""Large results, in Airflow's object storage."""

from __future__ import annotations

import hashlib

from airflow.sdk import conf


def _root() -> str:
    options = (
        ("blocked", "result_storage"),
        ("common.io", "state_store_objectstorage_path"),
        ("common.io", "xcom_objectstorage_path"),
    )
    return next(filter(None, (conf.get(section, name, fallback="") for section, name in options)), "")


def is_set() -> bool:
    return bool(_root())


def write(folder: str, data: bytes) -> str:
    from airflow.sdk import ObjectStoragePath

    path = (
        ObjectStoragePath(_root()) / "airflow_blocked" / folder / f"{hashlib.sha256(data).hexdigest()}.json"
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return str(path)


def read(uri: str) -> bytes:
    from airflow.sdk import ObjectStoragePath

    return bytes(ObjectStoragePath(uri).read_bytes())
