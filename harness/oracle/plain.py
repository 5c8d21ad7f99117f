"""
What a program imports, as the model sees it: plain functions, and parallel calls made one at a time.

A parallel call runs when its result is asked for, so a race's loser need not have had an outcome.
"""

from __future__ import annotations

import builtins
from collections.abc import Callable, Coroutine, Generator, Iterable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace
from typing import Any, Protocol

Work = Coroutine[Any, Any, Any]


class Chooser(Protocol):
    def choose(self, among: int) -> int: ...

    def approve(self, subject: str) -> None: ...

    def restore(self, key: str, default: object) -> object: ...


class Blocked(BaseException):
    def __init__(self, *args: object, **options: object) -> None:
        super().__init__(*args)


class _Future:
    def __init__(self, call: Callable[[], Any]) -> None:
        self._call: Callable[[], Any] | None = call
        self._value: Any = None

    def result(self) -> Any:
        if self._call:
            self._value, self._call = self._call(), None
        return self._value

    def cancel(self) -> None:
        pass

    def __await__(self) -> Generator[None, None, Any]:
        yield from ()
        return self.result()


def _finish(work: Work) -> Any:
    try:
        work.send(None)
    except StopIteration as stop:
        return stop.value
    raise AssertionError("Nothing in the model suspends.")


def _effect(key: object, *, idempotent: bool = False, reconcile: object = None) -> Callable[[Any], Any]:
    def decorate(function: Any) -> Any:
        return (lambda *args: function(*args, idempotency_key="")) if idempotent else function

    return decorate


async def _sleep(seconds: float) -> None:
    pass


class Library:
    def __init__(self, chooser: Chooser) -> None:
        self._chooser = chooser
        self._started: list[Work] = []
        pool = SimpleNamespace(submit=lambda *call: _Future(partial(*call)), map=map)
        self._modules = {
            "airflow_blocked": SimpleNamespace(
                Blocked=Blocked,
                step=lambda function: function,
                effect=_effect,
                approve=lambda key, subject: chooser.approve(subject),
                restore=chooser.restore,
                save=lambda key, value: None,
            ),
            "asyncio": SimpleNamespace(
                run=_finish,
                sleep=_sleep,
                create_task=self._task,
                gather=self._gather,
                as_completed=self._as_completed,
                wait=self._async_wait,
                FIRST_COMPLETED=None,
            ),
            "concurrent.futures": SimpleNamespace(
                ThreadPoolExecutor=lambda workers: nullcontext(pool),
                as_completed=self._as_completed,
                wait=self._wait,
                FIRST_COMPLETED=None,
            ),
        }

    @property
    def builtins(self) -> dict[str, Any]:
        def importing(name: str, *args: Any) -> Any:
            return self._modules.get(name) or __import__(name, *args)

        return {**vars(builtins), "__import__": importing}

    def tidy(self) -> None:
        """Python warns of a coroutine that is neither finished nor closed."""
        while self._started:
            self._started.pop().close()

    def _task(self, work: Work | _Future) -> _Future:
        if isinstance(work, _Future):
            return work
        self._started.append(work)
        return _Future(partial(_finish, work))

    async def _gather(self, *works: Work | _Future, return_exceptions: bool = False) -> list[Any]:
        results = []
        for task in [self._task(work) for work in works]:
            try:
                results.append(task.result())
            except Exception as error:
                if not return_exceptions:
                    raise
                results.append(error)
        return results

    def _as_completed(self, futures: Iterable[_Future]) -> Iterator[_Future]:
        left = list(futures)
        while left:
            yield left.pop(self._chooser.choose(len(left)))

    def _wait(self, futures: Sequence[_Future], return_when: None) -> tuple[set[_Future], set[_Future]]:
        done = {next(self._as_completed(futures))}
        return done, set(futures) - done

    async def _async_wait(self, futures: Sequence[_Future], return_when: None) -> object:
        return self._wait(futures, return_when)
