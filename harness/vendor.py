"""The fake vendor that the example Dags call."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from harness.service import Answer, Call, Service

CONN_ID = "vendor"


class Vendor(Service):
    def __init__(self) -> None:
        super().__init__()
        self.is_up = True
        self.endpoint("/health", lambda call: "ok")
        self.endpoint("/price", lambda call: 10 * int(call.query["item"]))

    def endpoint(self, path: str, body: Callable[[Call], Any]) -> None:
        """Serve ``body`` as JSON, or a 503 while the vendor is down."""
        self.script(path, lambda call: Answer(body=body(call)) if self.is_up else Answer(503, "down"))
