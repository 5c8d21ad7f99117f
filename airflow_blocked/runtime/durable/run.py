"""One run of an author's code from its top: its record, its strands, and what its calls share."""

from __future__ import annotations

import os
import threading
from asyncio import CancelledError
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from functools import cached_property
from time import perf_counter
from typing import TYPE_CHECKING, Any

from airflow.sdk.exceptions import AirflowFailException

from airflow_blocked.core.errors import Blocked, ContinueAsNew, Waiting
from airflow_blocked.core.protocol import Receipt, Sync
from airflow_blocked.core.replay import journal, order
from airflow_blocked.core.replay.calls import Call, Scope, Strand
from airflow_blocked.core.replay.journal import Kind, Outcome, Status
from airflow_blocked.core.replay.order import Order
from airflow_blocked.core.replay.record import Record
from airflow_blocked.core.replay.replay import Replay
from airflow_blocked.core.replay.sites import Site
from airflow_blocked.core.replay.spending import Reservations
from airflow_blocked.provider import runner
from airflow_blocked.runtime import launches
from airflow_blocked.runtime.durable import strands
from airflow_blocked.runtime.durable.driving import Logic, Pause
from airflow_blocked.runtime.durable.flights import Flights
from airflow_blocked.runtime.durable.history import History
from airflow_blocked.runtime.durable.holds import Holds
from airflow_blocked.runtime.durable.stranded import Rescue
from airflow_blocked.runtime.durable.strands import Here

if TYPE_CHECKING:
    from airflow_blocked.runtime.durable.format1 import Format1
    from airflow_blocked.runtime.launch import Launch

_MAX_ERRORS = 2000
_starting = threading.RLock()


class RunOver(BaseException):
    """Unwinds code whose run has ended, or is to start over. Not an ``Exception``, so that it passes."""


def of(launch: Launch) -> Run:
    with _starting:
        if launch.durable is None:
            launch.durable = Run(launch)
        return launch.durable


def here_for(feature: str, *, in_predicate: bool = False) -> Here | None:
    """
    ``None`` makes it a plain call: Airflow is not running the code at all, as in a unit test.

    :param in_predicate: It may be called in a predicate, where it is plain too.
    """
    at = strands.here.get()
    if at is None or at.run.pid != os.getpid():
        if (launch := launches.active()) is None:
            if runner.in_airflow():
                launches.require(feature)
            return None
        at = None if launch.root is None else (launch.durable or of(launch)).top
    at = at and _outside_ended_calls(at)
    if at is None or at.inside == "predicate":
        if not in_predicate:
            raise AirflowFailException(f"{feature} goes in the task's body, not in a readiness predicate.")
        return None
    return at


def in_body() -> bool:
    """Whether a task's own code is running. Its threads are followed from now on."""
    launch = launches.active()
    return bool(launch and launch.root is not None and of(launch))


def _outside_ended_calls(at: Here) -> Here:
    """A thread may outlive the step that started it."""
    while at.outer and at.scope.call and at.scope.call.ended:
        at = at.outer
    return at


class Run:
    """``lock`` guards all of it. Nothing waits while it holds that."""

    def __init__(self, launch: Launch) -> None:
        self.launch, self.client, self.pid = launch, launch.client, os.getpid()
        self.lock, self.thread = threading.RLock(), threading.current_thread()
        page = self.client.read_journal()
        self.record = record = Record(entry for batch in page.batches for entry in journal.read(batch))
        self.replay = Replay(record, page.receipts, launch.root or "", self.client.buffer.write)
        self.order = Order(self.replay, perf_counter())
        self.top = Here(self, self.replay.root)
        self.cursors, self.carried = page.cursors, page.carried
        self.receipts: dict[str, list[Receipt]] = defaultdict(list)
        for receipt in page.receipts:
            self.receipts[receipt.effect].append(receipt)
        self.holds = Holds()
        self.history = History(
            self.client, is_resume=bool(page.batches or page.format1_batches or page.receipts)
        )
        self.flights = Flights()
        #: What each kind of call keeps for the length of the run.
        self.shared: dict[type, Any] = {}
        self.format1: Format1 | None = None
        if page.format1_input_hash:
            from airflow_blocked.runtime.durable import format1

            self.format1 = format1.Format1(self, page)

        self.is_open = True
        #: Something that the code has seen has been put back, so it must run again from its top.
        self.must_start_over = False
        #: By the id of each error, it and the calls that it came out of, the innermost first.
        self.errors: dict[int, tuple[BaseException, list[Call]]] = {}
        #: The calls whose own code is running.
        self.live: set[Call] = set()
        #: The effects of threads that have yet to get a receipt, each with the most seconds to wait for it.
        self.unreceipted: dict[Future[None], float | None] = {}
        #: By effect, the one call that is at the ledger with it.
        self.making: dict[str, Call] = {}
        #: How many calls and strands have ended with an error.
        self.failures = 0
        #: Attributes and closure variables that calls have changed in a way that a replay does not repeat.
        self.volatile: set[str] = set()
        self.has_put_off_cleanup = False
        self.active_at = perf_counter()
        self._running: set[Strand] = set()
        self._paused: Counter[Strand] = Counter()
        self._wakes: dict[str, Future[None]] = {}
        self._patches = ExitStack()
        self._patches.enter_context(strands.followed(self))
        self.rescue = Rescue(self)
        self._patches.enter_context(self.rescue.armed())
        runner.share_comms_with_threads()

    @cached_property
    def reservations(self) -> Reservations:
        return Reservations(self.record.outcomes.values())

    def here(self) -> Here | None:
        return _outside_ended_calls(strands.here.get() or self.top) if self.pid == os.getpid() else None

    def close(self) -> None:
        with self.lock:
            self.is_open = False
        self._patches.close()

    @property
    def is_stopping(self) -> bool:
        return bool(self.holds) or self.must_start_over or not self.is_open

    @staticmethod
    def is_orderly(error: BaseException) -> bool:
        """As opposed to a kill, a timeout or a lost ledger, which wait for nothing."""
        members = getattr(error, "exceptions", None)
        if isinstance(members, tuple) and not isinstance(error, Exception):
            return all(map(Run.is_orderly, members))
        return isinstance(error, (Exception, Blocked, RunOver, ContinueAsNew, *runner.PARKING_SIGNALS))

    def check_open(self) -> None:
        if self.must_start_over or not self.is_open:
            raise RunOver("This run of the task is over.")

    def start_over(self) -> RunOver:
        self.must_start_over = True
        return RunOver("The task runs again from its top.")

    def start_strand(self, scope: Scope, target: str, site: Site) -> Scope:
        with self.lock:
            child = self.replay.start_strand(scope, target, site)
            self.active_at = perf_counter()
            self.order.start(child.id, self.active_at)
            return child

    def strand_runs(self, scope: Scope) -> None:
        with self.lock:
            self._running.add(scope.strand)

    def end_strand(self, scope: Scope, error: BaseException | None) -> None:
        with self.lock:
            self._running.discard(scope.strand)
            self.failures += error is not None
            self._wake(self.order.end(scope.id, scope.strand, perf_counter()))

    def others_can_move(self, strand: Strand) -> bool:
        busy = self._running - {each for each, count in self._paused.items() if count}
        return bool(busy - set(strand.lineage()))

    def _wake(self, events: list[str]) -> None:
        for event in events:
            if wake := self._wakes.pop(event, None):
                wake.set_result(None)

    def begin(self, at: Here, kind: Kind, name: str, key: str, *, has_input: bool = False) -> Call:
        site, scope = strands.site(), at.scope
        with self.lock:
            self.check_open()
            lane = scope.id
            call = self.replay.begin(scope, kind, name, key, site, has_input=has_input)
            call.started = self.active_at = perf_counter()
            if not self.order.is_idle:
                if scope.id != lane:
                    self.order.switch(lane, scope.id)
                self._wake(self.order.move_on(call.id, call.strand))
                if kind == "effect":
                    self._happen(order.arrival(call.id), call)
            return call

    def _happen(self, event: str, call: Call) -> float:
        self.active_at = perf_counter()
        gap, following = self.order.happen(event, call, self.replay.tick(), self.active_at)
        self._wake(following)
        return gap

    def within(self, at: Here, call: Call, inside: Any = None) -> Here:
        return Here(self, Scope(call.id, call.strand, call), inside, at, at.loop, at.started_at)

    @contextmanager
    def running(self, call: Call) -> Iterator[None]:
        self.live.add(call)
        try:
            yield
        finally:
            self.live.discard(call)

    def pause(self, call: Call, seconds: float, wake: Future[None] | None = None) -> Logic[bool]:
        with self.lock:
            self._paused[call.strand] += 1
        try:
            return bool((yield Pause(seconds, wake)))
        finally:
            with self.lock:
                self._paused[call.strand] -= 1

    def await_turn(self, call: Call) -> Logic[None]:
        """Until the calls that it raced with, and that ended before it, have returned."""
        longest = 0.001
        while not self.order.is_idle and self.is_open:
            with self.lock:
                if not (left := self.order.wait(call, perf_counter())):
                    self._wakes.pop(call.id, None)
                    return
                wake = self._wakes[call.id] = Future()
            # A call with a place in the order is woken when its turn comes. Any other must look.
            longest = min(2 * longest, 0.25 if call.replayed else 0.02)
            if not (yield from self.pause(call, min(left, longest), wake)):
                return

    def end(
        self,
        call: Call,
        status: Status | None,
        error: BaseException | None = None,
        outcome: Outcome | None = None,
        note: str = "",
    ) -> None:
        """The call is over. ``outcome`` is what later runs are to be given."""
        with self.lock:
            took = perf_counter() - call.started
            is_racing = call.strand.parent is not None
            gap = self._happen(call.id, call) if is_racing or not self.order.is_idle else 0
            if outcome:
                outcome.at, outcome.cost, outcome.paid = self.client.now(), call.cost or {}, call.paid
                if is_racing:
                    outcome.took, outcome.gap = round(took, 3), round(gap, 5)
                self.replay.remember(call, outcome)
            if self.replay.end(call, status):
                self.client.buffer.note_progress()
            if error:
                self._note_error(error, call)
            self.history.note(call, took, error, note, is_in_doubt=call.effect in self.holds.doubts)

    def _note_error(self, error: BaseException, call: Call) -> None:
        self.failures += not isinstance(error, CancelledError)
        _, inner = self.errors.pop(id(error), (error, []))
        # One error object may be raised many times. Only its latest way up counts.
        self.errors[id(error)] = error, [*(each for each in inner if call in each.ancestors()), call]
        if len(self.errors) > _MAX_ERRORS:
            del self.errors[next(iter(self.errors))]

    def hold(self, call: Call, wait: Waiting, outcome: Outcome | None = None, rank: int = 0) -> Waiting:
        """End a call with one of our waits, which the task must then come to, whatever catches it."""
        with self.lock:
            self.holds.add(wait, call, rank)
            self.end(call, None, wait, outcome)
        return wait

    def sync(self) -> None:
        self.client.ask(Sync())
