"""One call of a step: it is replayed, or it runs and its outcome is remembered."""

from __future__ import annotations

import logging
import math
import sys
import zlib
from asyncio import CancelledError
from collections.abc import Iterable
from datetime import datetime, timedelta, timezone
from functools import partial
from time import perf_counter
from typing import Any

from msgspec import Raw

from airflow_blocked.core.codec import Unstorable
from airflow_blocked.core.errors import Waiting
from airflow_blocked.core.fingerprint import digest
from airflow_blocked.core.protocol import Granted, PayRetry
from airflow_blocked.core.replay.calls import KEY_LENGTH, Call, scope_of
from airflow_blocked.core.replay.inputs import Reading
from airflow_blocked.core.replay.journal import Outcome, Status
from airflow_blocked.core.states import Reason
from airflow_blocked.runtime import failures, observer
from airflow_blocked.runtime.diagnosis import is_obstacle
from airflow_blocked.runtime.durable import arguments, errors, limits, results
from airflow_blocked.runtime.durable.driving import Blocking, Drain, Ending, Invoke, Logic
from airflow_blocked.runtime.durable.step_spec import StepSpec
from airflow_blocked.runtime.durable.strands import Here

log = logging.getLogger("airflow_blocked")

#: The seconds by which a cancellation may come later than it first did.
_LATE_CANCEL = 2.0


class StepCall:
    def __init__(self, at: Here, spec: StepSpec, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._at, self._run, self._spec, self._args, self._kwargs = at, at.run, spec, args, kwargs
        self._bound = bound = spec.arguments.bind(args, kwargs)
        if spec.key is None:
            self._parts = spec.arguments.parts(bound)
            self._readings = spec.arguments.read(self._parts, bound.get("self"))
        else:
            self._parts, self._readings = {}, {"key": Reading(spec.arguments.key_of(spec.key, bound))}
        texts, private, self._problem = [spec.identity], "", ""
        for name, reading in self._readings.items():
            texts.append(reading.text)
            private += reading.secrets + reading.access
            if reading.unreadable:
                kind = type(reading.unreadable[0]).__name__
                self._problem = (
                    f"{arguments.describe(name)} holds a value of type {kind}, which cannot be read. "
                    f"Pass plain data, or give the step key= or {arguments.option_for(name)}."
                )
        self._private = private and digest(private)[:12]
        self._key = digest("\0".join(texts))[:KEY_LENGTH]

    def logic(self) -> Logic[Ending]:
        run, spec = self._run, self._spec
        self._call = call = run.begin(self._at, "step", spec.name, self._key, has_input=bool(self._readings))
        if run.format1 and not self._problem:
            run.format1.adopt_step(call, spec, self._bound, self._private)
        if call.recorded and (ending := self._recall(call, call.recorded)):
            call.replayed = True
            if not run.order.is_idle:
                yield from run.await_turn(call)
            run.end(call, call.recorded.status, ending[1])
            return ending
        return (yield from self._live(call))

    def _recall(self, call: Call, recorded: Outcome) -> Ending | None:
        run, spec = self._run, self._spec
        oldest = 0 if spec.ttl == math.inf else run.client.now() - spec.ttl
        if self._problem or not run.replay.is_good(call, spec.code, self._private, oldest):
            return None
        try:
            if recorded.status != "returned":
                return None, errors.unpack(recorded, spec.function)
            return results.unpack(bytes(recorded.value), spec.result_title, spec.function), None
        except Unstorable as error:
            log.warning("%s It runs again.", error)
            call.recorded = None
            return None

    def _live(self, call: Call) -> Logic[Ending]:
        run, spec, recorded = self._run, self._spec, call.recorded
        if recorded and recorded.status == "pending" and recorded.due > run.client.now() + 0.001:
            return None, run.hold(call, self._wait_until(recorded.due))
        if recorded and recorded.was_cancelled and run.replay.path.has_changes_after(call.id):
            # The body went on without it, as after a timeout. So it gets the time to do that again.
            yield from run.pause(call, recorded.took + _LATE_CANCEL)
        if recorded is None and run.history.first_difference is None and run.replay.path.made:
            run.history.first_difference = self._difference()
        if run.client.has_limits and (refusal := (yield from limits.admit(run, call))):
            return None, run.hold(call, refusal)
        being_handled, result = sys.exc_info()[1], None
        error: BaseException | None = RuntimeError()
        run.live.add(call)
        try:
            work = self._work_async if spec.is_async else self._work
            result, error = yield Invoke(work, run.within(self._at, call), call.site)
        finally:
            run.live.discard(call)
            limits.release(run, call, returned=error is None)
        if error and not errors.is_outcome(error):
            run.end(call, None, error, self._cancellation(error))
            return None, error

        status: Status = "returned"
        failed = 0
        try:
            if error:
                with errors.alone(error, being_handled):
                    status, failed, wait = yield from self._judge(error)
                    if wait:
                        return None, wait
                    value = (
                        (yield Blocking(partial(errors.pack, error))) if spec.is_async else errors.pack(error)
                    )
            else:
                value = Raw(results.pack(run.launch.ti.dag_id, result, spec.result_title))
            problem = self._problem or self._changes()
        except Unstorable as unstorable:
            run.end(call, None, unstorable)
            return None, unstorable
        outcome = None if problem else self._outcome(status, value, number=failed)
        try:
            if error:
                yield Drain(steps_too=status == "refused")
            if outcome and not run.order.is_idle:
                yield from run.await_turn(call)
        finally:
            run.end(call, status, error, outcome, problem)
        if run.client.buffer.is_urgent and run.is_open:
            yield Blocking(run.sync)
        elif run.is_open:
            run.client.flush_soon()
        return result, error

    def _work(self) -> Any:
        with observer.around_call(self._spec.function):
            return self._spec.function(*self._args, **self._kwargs)

    async def _work_async(self) -> Any:
        with observer.around_call(self._spec.function):
            return await self._spec.function(*self._args, **self._kwargs)

    def _outcome(self, status: Status, value: Raw, number: int = 0, due: float = 0) -> Outcome:
        spec = self._spec
        outcome = Outcome(self._call.id, "step", status, spec.name, value, 0, spec.code, self._private)
        outcome.parts, outcome.number, outcome.due = self._checksums(), number, due
        return outcome

    def _cancellation(self, error: BaseException) -> Outcome | None:
        old, run = self._call.recorded, self._run
        if not isinstance(error, CancelledError) or run.is_stopping or (old and old.status != "pending"):
            return None
        outcome = self._outcome("pending", Raw(b"null"), old.number if old else 0)
        outcome.was_cancelled, outcome.took = True, perf_counter() - self._call.started
        return outcome

    def _checksums(self) -> str:
        texts = (each.text.encode(errors="surrogatepass") for each in self._readings.values())
        return "".join([f"{zlib.crc32(text) & 0xFFF:03x}" for text in texts])

    def _changes(self) -> str:
        if self._spec.key is not None:
            return ""
        after = self._spec.arguments.reread(self._bound, self._parts, self._readings)
        changed = arguments.changed(self._readings, after)
        self._run.volatile.update(name for name in changed if not name.isidentifier())
        for name in changed:
            return (
                f"it changes {arguments.describe(name)}, which a replay would not do. "
                f"Return the new value instead, or give the step {arguments.option_for(name)}."
            )
        return ""

    def _unclaimed(self) -> Iterable[Outcome]:
        """Those of this function that earlier runs made here, and this one has not."""
        places, here = self._run.replay.places, self._call.scope.id
        return (
            each
            for each in self._run.record.outcomes.values()
            if each.name == self._spec.name and scope_of(each.id) == here
            if places.is_unclaimed(each.id)
        )

    def _difference(self) -> str:
        earlier, ours = next(iter(self._unclaimed()), None), self._checksums()
        if earlier is None or len(earlier.parts) != len(ours):
            return f"step {self._spec.name}, which " + (
                "is not remembered" if self._problem else "had not been called"
            )
        names = [
            n
            for i, n in enumerate(self._readings)
            if earlier.parts[3 * i : 3 * i + 3] != ours[3 * i : 3 * i + 3]
        ]
        return f"step {self._spec.name}, with another {', '.join(map(arguments.describe, names)) or 'input'}"

    def _judge(self, error: BaseException) -> Logic[tuple[Status, int, Waiting | None]]:
        """Whether the error may pass, how many attempts have failed, and the wait for the next."""
        run, call, retry = self._run, self._call, self._spec.retry
        failure, _ = failures.describe(error, run.launch.node)
        status: Status = "refused" if is_obstacle(failure) else "raised"
        if retry is None or (call.recorded and call.recorded.status == "returned"):
            return status, 0, None
        # A step whose input is new in each run must still run out of attempts.
        earlier = (
            [call.recorded] if call.recorded else [e for e in self._unclaimed() if e.status == "pending"]
        )
        failed = max((each.number for each in earlier), default=0)
        if status == "refused" and not isinstance(error, retry.non_retryable):
            return status, failed, None
        can_mend = failure.verdict.reason is None and not (
            failure.final or isinstance(error, retry.non_retryable)
        )
        if not can_mend or failed + 1 >= retry.attempts:
            failures.mark_final(error, retry.on_fatal)
            return "raised", 0, None
        if not run.launch.node.may_run_again:
            return status, 0, None
        text = f"Attempt {failed + 1} of {retry.attempts} of step {self._spec.name} failed: {failure.message}"
        delay = max(
            retry.delays[min(failed, len(retry.delays) - 1)],
            failure.verdict.retry_after or timedelta(0),
        )
        granted = yield Blocking(partial(run.client.ask, PayRetry(text, delay, retry.jitter)))
        assert isinstance(granted, Granted)
        if granted.delay is None:
            return status, failed, None
        due = run.client.now() + granted.delay.total_seconds()
        return (
            status,
            0,
            run.hold(call, self._wait_until(due), self._outcome("pending", Raw(b"null"), failed + 1, due)),
        )

    def _wait_until(self, due: float) -> Waiting:
        text, at = (
            f"{self._spec.title} waits for its next attempt.",
            datetime.fromtimestamp(due, timezone.utc),
        )
        return Waiting(Reason.MISSING_INPUT, text, by_design=True, until=at)
