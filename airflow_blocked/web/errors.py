"""Refusals as HTTP: JSON for the REST API, a page for the rest."""

from __future__ import annotations

from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from airflow_blocked.core.protocol import Forbidden, NotFound, Refusal
from airflow_blocked.core.text import storable
from airflow_blocked.web.rendering import render

_STATUSES = ((NotFound, 404), (Forbidden, 403), (Refusal, 409), (ValueError, 422))
_MEANINGS = {
    400: "The body cannot be read",
    401: "Not logged in",
    403: "Not allowed",
    404: "Not found",
    409: "Not possible as things stand",
    413: "The body is too large",
    422: "Bad input",
}


class Problem(BaseModel):
    detail: str


RESPONSES: dict[int | str, dict[str, Any]] = {
    status: {"model": Problem, "description": meaning} for status, meaning in _MEANINGS.items()
}


def _explain(error: Exception) -> tuple[int, str]:
    if isinstance(error, HTTPException):
        return error.status_code, str(error.detail)
    if isinstance(error, RequestValidationError):
        # Without the input, which may be a secret, or no valid JSON.
        faults = (
            f"{'.'.join(map(str, each['loc'][1:] or each['loc']))}: {each['msg']}." for each in error.errors()
        )
        return 422, " ".join(faults)
    return next(status for kind, status in _STATUSES if isinstance(error, kind)), str(error)


def _answer(request: Request, error: Exception) -> Response:
    status, detail = _explain(error)
    detail = storable(detail, 2000)
    if request.scope["path"].startswith(f"{request.scope['root_path']}/api/"):
        return JSONResponse({"detail": detail}, status, getattr(error, "headers", None))
    return render(request, "error.html", None, status, title=_MEANINGS.get(status, "Error"), detail=detail)


def install(app: FastAPI) -> None:
    for kind in (HTTPException, RequestValidationError, Refusal, ValueError):
        app.add_exception_handler(kind, _answer)
