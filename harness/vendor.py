"""The fake vendor that the example Dags call."""

from __future__ import annotations

import argparse
import json
import signal
from collections.abc import Callable
from typing import Any

from harness.service import Answer, Call, Service

CONN_ID = "vendor"


class Vendor(Service):
    def __init__(self, port: int = 0, host: str = "127.0.0.1") -> None:
        super().__init__(port, host)
        self.is_up = True
        self.script("/up", self._switch)
        self.script("/down", self._switch)
        self.endpoint("/health", lambda call: "ok")
        self.sold_out: set[str] = set()
        self.script("/book", self._book)
        self.endpoint("/cancel", lambda call: "cancelled")
        self.endpoint("/refund", lambda call: {"refund": f"re_{call.query['order']}"})
        self.endpoint("/order", lambda call: {"total": 400 * int(call.query["order"])})
        self.endpoint("/v1/chat/completions", completion)
        self.endpoint("/price", lambda call: 10 * int(call.query["item"]))

    def endpoint(self, path: str, body: Callable[[Call], Any]) -> None:
        """Serve ``body`` as JSON, or a 503 while the vendor is down."""
        self.script(path, lambda call: Answer(body=body(call)) if self.is_up else Answer(503, "down"))

    def _switch(self, call: Call) -> Answer:
        if call.method != "POST":
            return Answer(405, "Use POST.")
        self.is_up = call.path == "/up"
        return Answer(body=f"The vendor is {call.path[1:]}.")

    def _book(self, call: Call) -> Answer:
        what = call.query["what"]
        return Answer(422, "sold out") if what in self.sold_out else Answer(body=f"{what}-1")


def completion(call: Call) -> dict[str, Any]:
    """A model that asks for the prices of three items, one at a time, and then adds them up."""
    prices = [int(m["content"]) for m in json.loads(call.body)["messages"] if m["role"] == "tool"]
    message: dict[str, Any] = {"role": "assistant", "content": f"The total is {sum(prices)}."}
    if len(prices) < 3:
        function = {"name": "price", "arguments": json.dumps({"item": len(prices) + 1})}
        tool_call = {"id": f"call_{len(prices)}", "type": "function", "function": function}
        message.update(content=None, tool_calls=[tool_call])
    return {
        "id": f"completion_{len(prices)}",
        "object": "chat.completion",
        "created": 0,
        "model": "fake",
        "choices": [{"index": 0, "message": message, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 900, "completion_tokens": 100, "total_tokens": 1000},
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8081)
    print(Vendor(**vars(parser.parse_args())).url, flush=True)
    signal.pause()
