"""A step as its author declared it, checked when it is decorated."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from functools import cached_property
from inspect import unwrap
from typing import Any

from airflow_blocked.core import values
from airflow_blocked.core.codec import module_name
from airflow_blocked.core.fingerprint import digest
from airflow_blocked.core.replay.code import code_digest
from airflow_blocked.core.retry import Retry
from airflow_blocked.core.values import Duration
from airflow_blocked.runtime.durable import arguments
from airflow_blocked.runtime.durable.arguments import Arguments, Key


class StepSpec:
    def __init__(
        self,
        function: Callable[..., Any],
        key: Key | None,
        ignore: str | Iterable[str] | None,
        ttl: Duration | None,
        retry: Retry | None,
    ) -> None:
        arguments.check_decorable("@step", function)
        self.function, self.name = function, function.__name__
        self.title, self.result_title = f"Step {self.name}", f"The result of step {self.name}"
        if key is not None and ignore is not None:
            raise ValueError(f"{self.title}: give key or ignore, not both. With a key, nothing else counts.")
        self.arguments = Arguments(self.title, function, ignore)
        self.key, self.retry = key, values.instance("retry", retry, Retry)
        self.ttl = math.inf if ttl is None else values.duration("ttl", ttl).total_seconds()
        self.is_async = arguments.is_async(function)
        if key is not None:
            self.arguments.check_names(
                "key", self.arguments.names_in(key), self.arguments.signature.parameters
            )

    @cached_property
    def code(self) -> str:
        """An edit changes this, and so refreshes the step."""
        body = code_digest(getattr(unwrap(self.function), "__code__", self.function.__code__))
        return digest(module_name(self.function.__module__ or "") + body)[:12]

    @cached_property
    def identity(self) -> str:
        fixed = (each.text for each in self.arguments.fixed.values())
        return ",".join([self.function.__qualname__, self.code if self.name == "<lambda>" else "", *fixed])
