"""The page's own styles, script and icons. Nothing is loaded from elsewhere."""

from __future__ import annotations

from hashlib import sha256
from pathlib import Path

from fastapi import APIRouter
from fastapi.responses import FileResponse

from airflow_blocked.core.protocol import NotFound

_FILES = {path.name: path for path in sorted((Path(__file__).parent / "static").iterdir())}
#: In each address, so that a browser keeps the files until they change.
VERSION = sha256(b"".join(path.read_bytes() for path in _FILES.values())).hexdigest()[:12]

router = APIRouter()


@router.get("/static/{name}")
async def asset(name: str) -> FileResponse:
    if name not in _FILES:
        raise NotFound("There is no such file.")
    return FileResponse(_FILES[name], headers={"Cache-Control": "private, max-age=86400"})
