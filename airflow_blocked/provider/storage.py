"""Large results, in Airflow's object storage."""

from __future__ import annotations

import hashlib
from typing import TYPE_CHECKING

from airflow.sdk import conf

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

#: No key encrypts two different values, so one nonce serves them all.
_NONCE = bytes(12)


def _root() -> str:
    options = (
        ("blocked", "result_storage"),
        ("common.io", "state_store_objectstorage_path"),
        ("common.io", "xcom_objectstorage_path"),
    )
    return next(filter(None, (conf.get(section, name, fallback="") for section, name in options)), "")


def is_set() -> bool:
    return bool(_root())


def _cipher(key: str) -> AESGCM:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    return AESGCM(bytes.fromhex(key))


def write(folder: str, data: bytes) -> tuple[str, str]:
    """
    Returns its address and its key, which only the ledger keeps. A worker may have no key of Airflow's.

    The key comes from the content, so that equal values are one object.
    """
    from airflow.sdk import ObjectStoragePath

    key = hashlib.sha256(b"airflow-blocked" + data).hexdigest()
    path = ObjectStoragePath(_root()) / "airflow_blocked" / folder / hashlib.sha256(key.encode()).hexdigest()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(_cipher(key).encrypt(_NONCE, data, None))
    return str(path), key


def read(uri: str, key: str | None) -> bytes:
    """What format 1 stored has no key."""
    from airflow.sdk import ObjectStoragePath

    data = bytes(ObjectStoragePath(uri).read_bytes())
    return data if key is None else _cipher(key).decrypt(_NONCE, data, None)
