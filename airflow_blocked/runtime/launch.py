"""One launch of a guarded task: ask to enter, run, report, and do what the reply says."""

from __future__ import annotations

import logging
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from airflow.sdk import RetryDecision, RetryPolicy
from airflow.sdk.exceptions import (
    AirflowFailException,
    AirflowSkipException,
    AirflowTaskTimeout,
)
from msgspec.structs import replace

from airflow_blocked.core.errors import Blocked, ContinueAsNew, find_blocked
from airflow_blocked.core.protocol import (
    Check,
    Continue,
    Declaration,
    Delivered,
    Done,
    Enter,
    Fail,
    Failure,
    Go,
    Letter,
    Order,
    Park,
    Report,
    RetryLater,
    Skip,
)
from airflow_blocked.core.states import Reason
from airflow_blocked.core.verdict import Verdict
from airflow_blocked.provider import runner, secrets
from airflow_blocked.provider.channel import LedgerRefused, LedgerUnreachable, is_server_down
from airflow_blocked.provider.marks import RESUME_METHOD
from airflow_blocked.runtime import calling, failures, inputs, inversion, observer, sensing
from airflow_blocked.runtime.client import Client
from airflow_blocked.runtime.diagnosis import Diagnosis, Outcome, outcome_of
from airflow_blocked.runtime.durable import body as durable
from airflow_blocked.runtime.node import Node

if TYPE_CHECKING:
    from airflow_blocked.runtime.durable.run import Run

log = logging.getLogger("airflow_blocked")

T = TypeVar("T")

#: The least that each counts as against the time that a launch may sleep, so that none loops hot.
_BODY_RUN, _QUESTION = timedelta(seconds=1), timedelta(milliseconds=50)


class TaskFailed(AirflowFailException):
    """The ledger has ended the task. The text says which budget or which person."""


class _Obeyed(BaseException):
    """Carries an order that the ledger gave in the middle of the body."""

    def __init__(self, order: Order) -> None:
        self.order = order


class Launch:
    def __init__(
        self, node: Node, own_policy: RetryPolicy | None, context: Any, others: Callable[[], list[Node]]
    ) -> None:
        self.node = node
        self.context = context
        self.ti = context["ti"]
        self.task = self.ti.task
        self.client = Client(self.ti, lambda: self._declare(others()), self._send)
        self.diagnosis = Diagnosis(node, own_policy, context)
        #: While the body or its hooks run: the id of their scope, and their run once it has a record to keep.
        self.root: str | None = None
        self.durable: Run | None = None
        #: The body has gone on after an error, so no cleanup of this launch may be put off.
        self.must_clean_up = False
        self.pid = os.getpid()
        self.go: Go | None = None
        #: The guard is on the stack, so the operator's methods are plain calls.
        self.busy = False
        self.render_error: BaseException | None = None
        self.pre_execute_hook: Callable[..., Any] | None = None
        self._own_timeout = self.task.execution_timeout
        #: What Airflow is to do about the error: as the ledger says, or the reschedule of the task's policy.
        self._decision: RetryDecision | None = None
        self._slept = timedelta(0)
        self._in_body = self._has_watched = False
        self._input_hash: str | None = None

    def _declare(self, others: list[Node]) -> Declaration:
        key = None
        if not self.render_error and not self.task.is_mapped:
            self._input_hash = inputs.hash_of(self.task)
            try:
                key = inputs.checkpoint_key(self.node, self.task, self.context) or self._input_hash
            except Exception as error:
                self.render_error = error
        return Declaration(
            node=self.node.rules(self.task, others),
            plan=self.node.plan.rules,
            native_retries=self.node.native_retries,
            plain_xcom=runner.has_plain_xcom(),
            input_hash=key,
        )

    def _send(self, letter: Letter) -> Delivered:
        from airflow_blocked.runtime import letters  # A healthy task never pays for this import.

        return letters.send(letter, self.node, self.diagnosis.escalation, self.context)

    def begin(self, pre_execute: Callable[[Any], object] | None = None) -> None:
        """Return when the body may run, having run the author's hooks. Otherwise raise."""
        method, _ = runner.resumed_with(self.ti)
        self._obey(self._enter(self._woken_by(), Enter(resumed=method not in (None, RESUME_METHOD))))

        def prepare() -> None:
            if self.render_error:
                raise self.render_error
            for hook in filter(None, (self.pre_execute_hook, pre_execute)):
                runner.run_hook(hook, self.context)

        self._guarded(lambda: durable.follow(self, prepare, durable.HOOKS, lambda: self.node.may_run_again))
        if self.go and (left := self.go.time_left):
            # Airflow reads this next, and ends the body when it runs out.
            self.task.execution_timeout = min(left, self._own_timeout or left)

    def run(self, resumed_with: runner.Continuation | None) -> Any:
        if self.go is None:
            self.begin()
        attributes = dict(vars(self.task))

        def start_over() -> bool:
            vars(self.task).update(attributes)
            return self.node.may_run_again and inputs.hash_of(self.task) == self._input_hash

        def body() -> Any:
            entry = self.go.entry if self.go else "start"
            continuation = runner.load_continuation(self.context) if entry == "saved" else resumed_with
            method = "execute" if entry == "start" or continuation is None else continuation[0]

            def work() -> Any:
                with observer.around_body():
                    if entry == "start" or continuation is None:
                        with sensing.one_timeout(self.task, self.context):
                            return self.task.execute(context=self.context)
                    return self.task.resume_execution(*continuation, self.context)

            try:
                return durable.follow(self, work, durable.root_of(method), start_over)
            except ContinueAsNew as ending:
                return self._continue(ending.state)

        self._in_body = True
        result = self._guarded(body, restore=attributes)
        self._done("succeeded")
        return result

    def _continue(self, state: dict[str, Any]) -> Any:
        from airflow_blocked.runtime.durable import results

        packed = results.pack(self.ti.dag_id, state, "The state for continue_as_new")
        order = self.client.ask(Continue(packed.decode()))
        if isinstance(order, Park):
            raise _Obeyed(order)
        if isinstance(order, Fail):
            raise TaskFailed(self.client.last_line)
        # Airflow fails a task that gives its mapped dependants nothing to map.
        return [] if next(self.task.iter_mapped_dependants(), None) else None

    @contextmanager
    def watching_inputs(self, *, polls: bool = False) -> Iterator[None]:
        """Note which credentials, and which other tasks' results, the author's code reads."""
        with (
            secrets.noting_reads(self.diagnosis.credentials),
            inversion.watch(self.ti, adopted=self.node.adopted, polls=polls),
        ):
            yield

    def _guarded(self, work: Callable[[], T], restore: Mapping[str, Any] | None = None) -> T:
        while True:
            try:
                self.busy = True
                with self.watching_inputs():
                    return work()
            except (LedgerRefused, LedgerUnreachable, AirflowTaskTimeout):
                raise  # Airflow must see a timeout, to kill the job. The retry policy then reports it.
            except _Obeyed as given:
                self._obey(given.order)
            except BaseException as error:
                if outcome := outcome_of(error):
                    self._done(outcome)
                    raise
                self._obey(self._report(error, restore), error)
            finally:
                self.busy = False

    def _done(self, outcome: Outcome) -> None:
        # One of a crowd that a dependency has released also frees its slot for the next.
        if outcome in ("deferred", "rescheduled", "put_off") or self.node.settings.needs:
            runner.have_exit_noticed()
        # The work is done whether or not the ledger hears of it. The watchdog would find it.
        try:
            self.client.done(Done(outcome=outcome))
            if self.go and self.go.entry == "saved":
                runner.forget_continuation(self.context)
        except (Exception, LedgerUnreachable) as error:
            log.warning("The ledger was not told that the task has %s: %s", outcome, error)

    def _woken_by(self) -> Mapping[str, Any] | None:
        """The event of the trigger that we parked the task on."""
        method, arguments = runner.resumed_with(self.ti)
        return arguments.get("event") if method == RESUME_METHOD else None

    def _enter(self, event: Mapping[str, Any] | None = None, command: Enter | None = None) -> Order:
        event = event or {}
        can_sleep = not (self._in_body and self._own_timeout)
        return self.client.ask(
            replace(
                command or Enter(),
                slept=self._slept if can_sleep else None,
                fired=bool(event.get("fired")),
                probe_error=event.get("error"),
            )
        )

    def _report(self, error: BaseException, restore: Mapping[str, Any] | None = None) -> Order:
        if is_server_down(error):
            raise LedgerUnreachable(f"Airflow's API server cannot be reached: {error}") from error
        failure, reschedule = self.diagnosis.of(error, self.client.attempt)
        if reschedule:
            self._put_off(reschedule)
            raise error
        entry = self.go.entry if self.go else "start"
        in_continuation = entry != "start" and failure.verdict.reason is not None
        if in_continuation and entry == "resumed":
            runner.save_continuation(self.context)
        if restore and failure.verdict.reason:
            vars(self.task).update(restore)  # A run after a short wait starts as the first did.
        # A sleep counts against execution_timeout, and a body that changed its input needs a fresh one.
        can_sleep = (
            failure.verdict.reason is not None
            and not self.render_error
            and not (self._in_body and (self._own_timeout or inputs.hash_of(self.task) != self._input_hash))
        )
        slept = self._slept if can_sleep else None
        try:
            return self.client.ask(Report(failure=failure, slept=slept, in_continuation=in_continuation))
        except LedgerUnreachable as unreachable:
            raise unreachable from error

    def _obey(self, order: Order, error: BaseException | None = None) -> None:
        """Follow the ledger's orders until one lets the body run."""
        while not isinstance(order, Go):
            if isinstance(order, Check):
                order, error = self._check(order)
            elif isinstance(order, Skip):
                raise AirflowSkipException(self.client.last_line)
            elif isinstance(order, Park) and self.client.needs_body:
                order, error = self._enter(), None
            elif isinstance(order, Park):
                order, error = self._park(order, after_body=error is not None), None
            else:
                self._end(order, error)
        self.go = order
        if order.wait:
            time.sleep(order.wait.total_seconds())

    def _check(self, order: Check) -> tuple[Order, BaseException | None]:
        ready = self.node.settings.ready
        if not order.ready or ready is None:
            command = Enter(credential_hash=failures.hash_of(order.credentials))
            return self._enter(self._woken_by(), command), None
        try:
            if self.render_error:
                raise self.render_error
            with self.watching_inputs(polls=True), self._in_predicate():
                if not calling.call(ready, calling.names_in_scope(self.task, self.context)):
                    raise Blocked(Reason.MISSING_INPUT, f"{calling.name_of(ready)} is not true yet.")
        except AirflowSkipException:
            self._done("skipped")
            raise
        except (Exception, Blocked) as error:
            return self._report(error), error
        return self._enter(command=Enter(ready=True)), None

    @contextmanager
    def _in_predicate(self) -> Iterator[None]:
        was_busy, self.busy = self.busy, True
        try:
            yield
        finally:
            self.busy = was_busy

    def _park(self, order: Park, *, after_body: bool) -> Order:
        if order.mode == "sleep":
            self._slept += max(order.wait, _BODY_RUN if after_body else _QUESTION)
            started = time.monotonic()
            self.client.push_checkpoint()
            time.sleep(max(order.wait.total_seconds() - (time.monotonic() - started), 0))
            return self._enter()

        from airflow_blocked.runtime import parking  # A healthy task never pays for this import.

        blocked = self.diagnosis.blocked
        try:
            probe = parking.probe_for(order, self.node, blocked and blocked.until)
        except Exception as error:
            return self._enter({"error": f"It cannot be serialized. {failures.message_of(error)}"})
        # Once a launch, or a trigger that fires while the body still blocks would have it loop hot.
        if probe and order.mode == "reschedule" and not self._has_watched:
            self._has_watched = True
            if event := parking.watch_inline(probe):
                return self._enter(event)
        self.client.push_checkpoint()
        runner.have_exit_noticed()
        raise parking.signal_for(order, probe, RESUME_METHOD)

    def _end(self, order: Order, error: BaseException | None) -> NoReturn:
        self._note_decision(order)
        last_line = self.client.last_line
        if error is None or (isinstance(order, Fail) and find_blocked(error)):
            raise TaskFailed(last_line) from error
        with suppress(AttributeError):  # Python 3.10 has no notes.
            error.add_note(last_line)
        raise error

    def _put_off(self, reschedule: RetryDecision) -> RetryDecision:
        self._decision = reschedule
        self._done("put_off")
        return reschedule

    def _note_decision(self, order: Order) -> RetryDecision:
        self.client.push_checkpoint()
        line = self.client.last_line
        self._decision = (
            RetryDecision.retry(order.delay, line)
            if isinstance(order, RetryLater)
            else RetryDecision.fail(line)
        )
        return self._decision

    def decide(self, error: BaseException) -> RetryDecision:
        """For Airflow's retry policy, which also sees the errors of hooks, timeouts and XCom pushes."""
        if self._decision:
            return self._decision
        if isinstance(error, LedgerUnreachable) or is_server_down(error):
            return RetryDecision.retry(reason=str(error))  # The next try settles this one, as a crash.
        failure, reschedule = self.diagnosis.of(error, self.client.attempt)
        if reschedule:
            return self._put_off(reschedule)
        if failure.verdict.reason is not Reason.NON_RETRYABLE_ERROR:
            # The body may have run to its end, so another run is never free.
            failure = Failure(failure.message, Verdict(), final=failure.final, delay=failure.delay)
        try:
            return self._note_decision(self.client.ask(Report(failure=failure, too_late_to_park=True)))
        except LedgerRefused as refusal:
            return RetryDecision.fail(str(refusal))
        except LedgerUnreachable as unreachable:
            return RetryDecision.retry(reason=str(unreachable))
