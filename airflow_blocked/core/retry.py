"""The retry budget of one node."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal

from airflow_blocked.core import values
from airflow_blocked.core.values import Duration

MAX_ATTEMPTS = 10_000


@dataclass(frozen=True, init=False)
class Retry:
    """
    How often a node may fail, and how long it waits in between. Blocks cost nothing.

    :param attempts: Runs that may end in a transient error, the first included.
    :param delays: The wait before each retry. The last one repeats.
    :param jitter: Each wait is moved at random by up to this share of it.
    :param crashes: Tries that may end with no report, as after a kill, and be made again.
    :param non_retryable: Exception classes that no retry can mend.
    :param on_fatal: ``"block"`` holds a non-retryable error for a person to fix.
    """

    attempts: int
    delays: tuple[timedelta, ...]
    jitter: float
    crashes: int
    non_retryable: tuple[type[BaseException], ...]
    on_fatal: Literal["fail", "block"]

    def __init__(
        self,
        attempts: int = 3,
        delays: Duration | Iterable[Duration] = ("1m", "5m", "15m"),
        jitter: float = 0.2,
        crashes: int = 3,
        non_retryable: type[BaseException] | Iterable[type[BaseException]] = (),
        on_fatal: Literal["fail", "block"] = "fail",
    ) -> None:
        waits: tuple[Duration, ...] = values.several(delays)
        if not waits:
            raise ValueError(f"delays={delays!r} is empty. Give at least one, such as ('1m', '5m').")
        fatal: tuple[type[BaseException], ...] = values.several(non_retryable)
        for kind in fatal:
            if not (isinstance(kind, type) and issubclass(kind, BaseException)):
                raise TypeError(f"non_retryable holds {kind!r}. Give exception classes, such as KeyError.")
        vars(self).update(
            attempts=values.count("attempts", attempts, least=1, most=MAX_ATTEMPTS),
            delays=tuple(values.duration("delays", wait, allow_zero=True) for wait in waits),
            jitter=values.number("jitter", jitter, least=0, most=1),
            crashes=values.count("crashes", crashes, least=0, most=MAX_ATTEMPTS),
            non_retryable=fatal,
            on_fatal=values.choice("on_fatal", on_fatal, "fail", "block"),
        )

    @classmethod
    def exponential(
        cls, initial: Duration = "10s", factor: float = 2, cap: Duration = "15m", **settings: Any
    ) -> Retry:
        """Delays that grow from ``initial`` by ``factor``, up to ``cap``. The rest is as for ``Retry``."""
        values.number("factor", factor, least=1, most=1000)
        delays, longest = [values.duration("initial", initial)], values.duration("cap", cap)
        if longest < delays[0]:
            raise ValueError(f"cap={cap!r} is shorter than initial={initial!r}. Raise the cap.")
        retries = cls(**settings).attempts - 1
        while len(delays) < retries and delays[-1] < longest:
            delays.append(min(delays[-1] * factor, longest))
        return cls(delays=delays, **settings)
