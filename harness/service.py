"""A fake outside service that answers as it is told to, and counts its calls."""

from __future__ import annotations

import json
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit


@dataclass
class Answer:
    status: int = 200
    body: Any = "ok"
    headers: dict[str, str] = field(default_factory=dict)


@dataclass
class Call:
    at: float
    method: str
    path: str
    query: dict[str, str]
    headers: dict[str, str]
    body: bytes
    status: int = 0
    ended_at: float = 0


Script = Answer | int | Callable[[Call], Answer | int]


def throttled(seconds: float | str) -> Answer:
    return Answer(429, "slow down", {"Retry-After": str(seconds)})


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class Service:
    def __init__(self, port: int = 0, host: str = "127.0.0.1") -> None:
        self._calls: list[Call] = []
        self._scripts: dict[str, list[Script]] = {}
        self._lock = threading.Lock()
        service = self

        class Handler(BaseHTTPRequestHandler):
            def respond(self) -> None:
                url = urlsplit(self.path)
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                call = Call(
                    time.time(), self.command, url.path, dict(parse_qsl(url.query)), dict(self.headers), body
                )
                answer = service._answer(call)
                payload = json.dumps(answer.body).encode()
                headers = {"Content-Type": "application/json", "Content-Length": str(len(payload))}
                with suppress(ConnectionError):  # The caller may have been killed.
                    self.send_response(answer.status)
                    for name, value in {**headers, **answer.headers}.items():
                        self.send_header(name, value)
                    self.end_headers()
                    self.wfile.write(payload)

            do_GET = do_POST = do_PUT = do_DELETE = respond

            def log_message(self, format: str, *args: Any) -> None:
                pass

        self._server = _Server((host, port), Handler)
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def script(self, path: str, *answers: Script) -> None:
        """Give these answers in turn. The last repeats. A path with no script answers 200."""
        with self._lock:
            self._scripts[path] = list(answers)

    def calls(self, path: str | None = None, status: int | None = None) -> list[Call]:
        with self._lock:
            return [c for c in self._calls if path in (None, c.path) and status in (None, c.status)]

    def _answer(self, call: Call) -> Answer:
        with self._lock:
            self._calls.append(call)
            script = self._scripts.get(call.path) or [200]
            step = script.pop(0) if len(script) > 1 else script[0]
        result = step(call) if callable(step) else step
        answer = Answer(result) if isinstance(result, int) else result
        call.status, call.ended_at = answer.status, time.time()
        return answer

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()
