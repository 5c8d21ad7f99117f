"""Where the running code is: within which step, on which thread or asyncio task, and at which lines."""

from __future__ import annotations

import asyncio
import inspect
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from types import FrameType
from typing import TYPE_CHECKING, Any, Literal

from airflow_blocked.core.replay.calls import Scope
from airflow_blocked.core.replay.sites import Frame, Site
from airflow_blocked.runtime.durable.flights import Level

if TYPE_CHECKING:
    from airflow_blocked.runtime.durable.run import Run

_NOT_THE_AUTHORS = ("airflow_blocked.", "airflow.", "asyncio.", "concurrent.", "threading", "contextlib")
_INLINE = frozenset({"<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>"})
_TASK_STEP = asyncio.Handle._run.__code__


@dataclass(frozen=True, slots=True)
class Here:
    run: Run
    scope: Scope
    #: Within an effect the receipt is the memory, and a predicate must look anew, so steps are plain calls.
    inside: Literal["effect", "predicate"] | None = None
    #: Where the innermost step or effect was called.
    outer: Here | None = None
    #: The loop of the asyncio task that this is, and where that task was started.
    loop: asyncio.AbstractEventLoop | None = None
    started_at: Site = ()


here: ContextVar[Here | None] = ContextVar("blocked_here", default=None)
_is_ours: ContextVar[bool] = ContextVar("blocked_is_ours", default=False)
_thread = threading.local()


@contextmanager
def setting(variable: ContextVar[Any], value: object) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def untracked() -> Any:
    """For threads and tasks that are our own machinery, and no strand of the author's."""
    return setting(_is_ours, True)


@lru_cache(4096)
def _owner(module: str) -> Literal["author", "library", "top"]:
    if module == f"{__package__}.body":
        return "top"
    return "library" if module.startswith(_NOT_THE_AUTHORS) else "author"


def site() -> Site:
    frames: list[Frame] = []
    frame: FrameType | None = sys._getframe(1)
    started_at: Site = ()
    while frame:
        code, owner = frame.f_code, _owner(frame.f_globals.get("__name__") or "")
        if owner == "author":
            if code.co_name not in _INLINE:
                frames.append((id(frame), code, frame.f_lineno))
        elif owner == "top":
            break
        elif code is _in_thread.__code__:
            started_at = _thread.started_at
            break
        elif code is _TASK_STEP and (at := here.get()) and at.loop is asyncio._get_running_loop():
            started_at = at.started_at
            break
        frame = frame.f_back
    return (*started_at, *reversed(frames))


def site_of(error: BaseException) -> Site:
    frames, entry = [], error.__traceback__
    while entry:
        frame = entry.tb_frame
        if _owner(frame.f_globals.get("__name__") or "") == "author" and frame.f_code.co_name not in _INLINE:
            frames.append((id(frame), frame.f_code, entry.tb_lineno))
        entry = entry.tb_next
    return tuple(frames)


def _name_of(target: Any) -> str:
    while isinstance(target, partial):
        target = target.func
    return str(getattr(target, "__name__", type(target).__name__)).replace("/", "")


def _in_thread(at: Here, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    _thread.started_at = at.scope.strand.site
    at.run.strand_runs(at.scope)
    with setting(here, at), setting(_is_ours, False):
        return work(*args, **kwargs)


@contextmanager
def followed(run: Run) -> Iterator[None]:
    """
    Make each thread, pool job and asyncio task that the author's code starts a strand of ``run``.

    Python hands a thread none of its parent's context, and tells nobody that a task has begun.
    """
    loop_class = asyncio.BaseEventLoop
    start, submit = threading.Thread.start, ThreadPoolExecutor.submit
    create_task, run_until_complete = loop_class.create_task, loop_class.run_until_complete

    def branch(target: object) -> Here | None:
        at = None if _is_ours.get() else run.here()
        if at is None or at.run is not run or not run.is_open:
            return None
        return replace(at, scope=run.start_strand(at.scope, _name_of(target), site()), loop=None)

    def end(at: Here, job: Future[Any] | asyncio.Future[Any]) -> None:
        # Not `exception()`, which would keep asyncio from logging an error that nobody has retrieved.
        run.end_strand(at.scope, error := getattr(job, "_exception", None))
        if at.scope.strand.is_task:
            run.rescue.worker_has_ended(error)

    def start_thread(thread: threading.Thread) -> None:
        if not thread.name.startswith("blocked") and (
            at := branch(getattr(thread, "_target", None) or thread)
        ):
            work = thread.run

            def run_thread() -> None:
                try:
                    _in_thread(at, work)
                except BaseException as error:
                    run.rescue.worker_has_ended(error)
                    raise
                finally:
                    run.end_strand(at.scope, None)

            thread.run = run_thread  # type: ignore[method-assign]
        start(thread)

    def submit_job(pool: ThreadPoolExecutor, work: Any, /, *args: Any, **kwargs: Any) -> Future[Any]:
        if (at := branch(work)) is None:
            return submit(pool, work, *args, **kwargs)
        with untracked():
            job = submit(pool, _in_thread, at, work, *args, **kwargs)
        job.add_done_callback(partial(end, at))
        return job

    def start_task(loop: Any, coro: Any, **options: Any) -> Any:
        # One that is given a context, as `asyncio.run` gives its own, goes on with that context's strand.
        if options.get("context") is not None or (at := branch(coro)) is None:
            return create_task(loop, coro, **options)
        at.scope.strand.is_task = True
        run.strand_runs(at.scope)
        with setting(here, replace(at, loop=loop, started_at=at.scope.strand.site)):
            task = create_task(loop, coro, **options)
        task.add_done_callback(partial(end, at))
        return task

    def run_loop(loop: Any, awaitable: Any) -> Any:
        has_failed = True
        try:
            is_new = inspect.iscoroutine(awaitable) and not (loop.is_running() or loop.is_closed())
            result = run_until_complete(loop, create_task(loop, awaitable) if is_new else awaitable)
            has_failed = False
            return result
        except Exception:
            raise
        except BaseException as error:
            has_failed = run.is_orderly(error)
            raise
        finally:
            # The loop is about to be closed, or its tasks cancelled, which would leave effects in doubt.
            level = Level(loop, (run.here() or run.top).scope.call)
            drain = partial(run.flights.drain, level, steps_too=has_failed, whole_loop=True)
            if not loop.is_running() and (calls := drain()):
                with untracked():
                    run_until_complete(loop, calls)

    patches: list[tuple[type, str, Any, Any]] = [
        (threading.Thread, "start", start, start_thread),
        (ThreadPoolExecutor, "submit", submit, submit_job),
        (loop_class, "create_task", create_task, start_task),
        (loop_class, "run_until_complete", run_until_complete, run_loop),
    ]
    for owner, name, _, ours in patches:
        setattr(owner, name, ours)
    try:
        yield
    finally:
        for owner, name, original, ours in patches:
            if getattr(owner, name) is ours:  # If it has been wrapped since, ours stays, and does nothing.
                setattr(owner, name, original)
