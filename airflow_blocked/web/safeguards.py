"""What every request passes before it reaches a route."""

from __future__ import annotations

from fastapi import HTTPException, Request, status
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from airflow_blocked.core.protocol import Forbidden

MAX_BODY_BYTES = 128 * 1024

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'self'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Safeguards:
    """Limits the size of a request's body, and keeps an answer out of other sites' frames and of caches."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        size = 0

        async def receive_within_limit() -> Message:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            if size > MAX_BODY_BYTES:
                detail = f"The body is over the limit of {MAX_BODY_BYTES:,} bytes."
                raise HTTPException(status.HTTP_413_CONTENT_TOO_LARGE, detail)
            return message

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        await self.app(scope, receive_within_limit, send_with_headers)


async def refuse_cross_site_writes(request: Request) -> None:
    """A browser sends the cookie whoever asks it to. Only our own page can also send this header."""
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    if request.method == "GET" or (scheme.lower() == "bearer" and token.strip()):
        return
    from_here = request.headers.get("Sec-Fetch-Site", "same-origin") == "same-origin"
    if not (from_here and "X-Requested-With" in request.headers):
        raise Forbidden("A write needs a bearer token, or the X-Requested-With header from Airflow's origin.")
