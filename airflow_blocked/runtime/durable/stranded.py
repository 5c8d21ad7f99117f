"""
A body that waits for a worker which one of our waits has ended.

A queue's worker, or one of a ``multiprocessing`` thread pool, hands on only an ``Exception``. So the wait
is raised in the body too, by the one means that interrupts a lock: a signal.
"""

from __future__ import annotations

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter
from types import FrameType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from airflow_blocked.runtime.durable.run import Run

#: The seconds with no call after which a body that only waits is taken to wait for that worker.
_QUIET = 3.0
#: It is ignored by default, so one that comes late does no harm.
_SIGNAL = signal.SIGURG


class Rescue:
    def __init__(self, run: Run) -> None:
        self._run, self._over = run, threading.Event()
        self._error: BaseException | None = None
        self._is_armed = False

    @contextmanager
    def armed(self) -> Iterator[None]:
        is_main = threading.current_thread() is threading.main_thread()
        self._is_armed = is_main and signal.getsignal(_SIGNAL) is signal.SIG_DFL
        if self._is_armed:
            signal.signal(_SIGNAL, self._interrupt)
        try:
            yield
        finally:
            self._over.set()
            if self._is_armed:
                signal.signal(_SIGNAL, signal.SIG_DFL)

    def worker_has_ended(self, error: BaseException | None) -> None:
        is_ours = error is not None and not isinstance(error, Exception) and self._run.is_orderly(error)
        if is_ours and self._is_armed and self._error is None:
            self._error = error
            threading.Thread(target=self._watch, name="blocked-rescue", daemon=True).start()

    def _watch(self) -> None:
        while not self._over.wait(0.25):
            if self._run.is_stopping and not self._run.live and perf_counter() - self._run.active_at > _QUIET:
                signal.pthread_kill(threading.main_thread().ident or 0, _SIGNAL)

    def _interrupt(self, number: int, frame: FrameType | None) -> None:
        frames = (frame, frame and frame.f_back)
        inner, outer = (each.f_globals.get("__name__") if each else None for each in frames)
        is_waiting = inner == "threading" or (inner, outer) == ("selectors", "asyncio.base_events")
        if is_waiting and self._error and not self._over.is_set():
            self._run.active_at = perf_counter()
            raise self._error
