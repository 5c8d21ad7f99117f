"""One call of an effect: its intent, and its receipt."""

from __future__ import annotations

import inspect
import logging
import sys
import threading
import time
from collections.abc import Sized
from concurrent.futures import Future
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

from msgspec.structs import replace

from airflow_blocked.core import effects
from airflow_blocked.core.codec import Unstorable
from airflow_blocked.core.errors import Waiting
from airflow_blocked.core.fingerprint import digest, fingerprint
from airflow_blocked.core.protocol import BeginEffect, EndEffect, Turn
from airflow_blocked.core.replay.calls import KEY_LENGTH, Call
from airflow_blocked.core.replay.journal import Outcome
from airflow_blocked.core.states import Reason
from airflow_blocked.provider.channel import LedgerRefused, LedgerUnreachable
from airflow_blocked.provider.redaction import safe_text
from airflow_blocked.runtime import calling, failures, observer
from airflow_blocked.runtime.durable import cleanup, divergence, doubt, ending, errors, limits, results
from airflow_blocked.runtime.durable.driving import Blocking, Drain, Ending, Invoke, Logic, NotStarted
from airflow_blocked.runtime.durable.effect_input import EffectInput
from airflow_blocked.runtime.durable.effect_spec import KEY_ARGUMENT, EffectSpec
from airflow_blocked.runtime.durable.flights import GRACE
from airflow_blocked.runtime.durable.holds import Doubt
from airflow_blocked.runtime.durable.strands import Here

log = logging.getLogger("airflow_blocked")

#: The seconds between looks at an intent that another live try holds. After them the task blocks.
_PAUSES = (0.1, 0.2, 0.4, 0.8, 1.5, 2, 2, 3)


def is_result(found: object) -> bool:
    """Whether ``reconcile`` has found the change."""
    return found is not None and found is not False and not (isinstance(found, Sized) and len(found) == 0)


class EffectCall:
    def __init__(self, at: Here, spec: EffectSpec, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if at.inside:
            raise RuntimeError(f"{spec.title} was called within another effect. Each must make one change.")
        if spec.undo and spec.is_local and at.run.launch.node.plan.rules.compensate:
            raise Unstorable(
                f"{spec.title} is defined inside a task, where its undo cannot be found. Move it out."
            )
        self._at, self._run, self._spec, self._args, self._kwargs = at, at.run, spec, args, kwargs
        self._bound = spec.arguments.bind(args, kwargs)
        self._key = spec.arguments.key_of(spec.key, self._bound)
        self._effect = f"{spec.name}/{digest(self._key)}"
        self._input = EffectInput(at.run, spec, self._effect, self._bound)
        self._what = f"The result of effect {spec.name}"
        self._after: tuple[str, ...] = ()

    @cached_property
    def _label(self) -> str:
        return safe_text(self._key, 200)

    @property
    def _title(self) -> str:
        return f"{self._spec.name}({self._label})"

    def logic(self) -> Logic[Ending]:
        run = self._run
        call = run.begin(
            self._at, "effect", self._spec.name, digest(self._effect)[:KEY_LENGTH], has_input=True
        )
        call.effect = self._effect
        run.client.checkpoint_has_changed()
        if run.format1:
            run.format1.reach_effect(call)
        divergence.check_results(run, call)
        if error := self._recorded_refusal(call):
            call.replayed = True
            yield from run.await_turn(call)
            run.end(call, "refused", error)
            return None, error
        if turn := self._own_receipt():
            return (yield from self._replay(call, turn))

        if not run.holds and (error := cleanup.put_off(run, call)):
            run.end(call, None)
            return None, error
        if cleanup.is_overdue(run, None):
            raise run.start_over()

        # Equal calls would otherwise each hold a thread while they wait at the ledger for the first.
        while run.making.setdefault(self._effect, call) is not call and (yield from run.pause(call, 0.005)):
            run.check_open()
        receipted: Future[None] = Future()
        returned = False
        try:
            turn_or_wait = yield from self._begin(call, receipted)
            if isinstance(turn_or_wait, Waiting):
                return None, run.hold(call, turn_or_wait)
            if turn_or_wait.move == "replay":
                return (yield from self._replay(call, turn_or_wait))
            result, error = yield from self._make(call, turn_or_wait)
            returned = error is None
            return result, error
        finally:
            limits.release(run, call, returned=returned)
            run.live.discard(call)
            run.unreceipted.pop(receipted, None)
            if run.making.get(self._effect) is call:
                del run.making[self._effect]
            receipted.set_result(None)

    def _recorded_refusal(self, call: Call) -> BaseException | None:
        recorded = call.recorded
        if recorded and recorded.status == "refused" and recorded.code == self._input_digest:
            try:
                return errors.unpack(recorded, self._spec.function)
            except Unstorable as error:
                log.warning("The error of effect %s cannot be raised again: %s", self._spec.name, error)
        return None

    @property
    def _input_digest(self) -> str:
        return fingerprint({name: each for name, each in self._input.digests.items() if name.isidentifier()})[
            :12
        ]

    def _own_receipt(self) -> Turn | None:
        for receipt in self._run.receipts.get(self._effect, ()):
            is_usable = receipt.status == "confirmed" and receipt.result is not None
            if is_usable and receipt.inputs and not effects.differences(receipt.inputs, self._input.compared):
                return Turn("replay", result=receipt.result, writes=receipt.writes)
        return None

    def _replay(self, call: Call, turn: Turn) -> Logic[Ending]:
        run, call.replayed = self._run, True
        with run.lock:
            run.replay.reach(call, is_made=True)
            run.replay.path.meet(self._effect)
            run.holds.doubts.pop(self._effect, None)
        yield from run.await_turn(call)
        try:
            if turn.result is None:
                raise Unstorable(f"{self._spec.title} has been made, and is not repeated. {turn.problem}")
            result = results.unpack(turn.result.encode(), self._what, self._spec.function)
            if turn.writes:
                self._input.replay_writes(turn.writes)
        except Unstorable as error:
            run.end(call, "returned", error)
            return None, error
        run.end(call, "returned")
        return result, None

    def _begin(self, call: Call, receipted: Future[None]) -> Logic[Turn | Waiting]:
        """Write the intent, unless the change has been made, or may not be."""
        run, command = self._run, self._command()
        if not divergence.is_clear(run, call):
            turn = yield Blocking(partial(self._ask, call, replace(command, dry=True, undo_arguments=None)))
            if turn.move == "replay":
                return turn  # type: ignore[no-any-return]
            with run.lock:
                if turn.move == "conflict" and run.replay.on_trial:
                    ending.put_back(run, "for_now" if self._effect in run.record.notices else "change")
                    raise run.start_over()
            if turn.move in ("run", "wait") and (
                wait := (yield from divergence.clear_the_way(run, call, self._title))
            ):
                return wait
        yield from limits.admit(run, call)  # The ledger refuses it, as it alone knows if there is a receipt.
        with run.lock:
            run.check_open()
            self._after = run.replay.reach(call, is_made=False)
            run.live.add(call)
            if threading.current_thread() is not run.thread:
                run.unreceipted[receipted] = GRACE if self._spec.is_async else None
        turn = yield Blocking(partial(self._take_turn, call, command), commits=True)
        if turn is None:
            return limits.refusal(run) or Waiting(Reason.POLICY_GUARDRAIL, "A limit is spent.", ("limit", ""))
        if turn.move in ("doubt", "conflict"):
            return Waiting(Reason.POLICY_GUARDRAIL, turn.problem or "", ("effect", turn.effect))
        if turn.move == "wait":
            return Waiting(Reason.RESOURCE_CAPACITY, f"Another task is making the change {self._title}.")
        return turn  # type: ignore[no-any-return]

    def _command(self) -> BeginEffect:
        spec, dag_id = self._spec, self._run.launch.ti.dag_id
        kept = spec.undo and results.pack(
            dag_id, spec.kept_for_undo(self._bound), f"The input of effect {spec.name}"
        )
        return BeginEffect(
            name=spec.name,
            key=digest(self._key),
            label=self._label,
            scope=spec.scope,
            inputs={**self._input.digests, **self._input.setups},
            origin=spec.origin,
            idempotent=spec.idempotent,
            can_reconcile=spec.reconcile is not None,
            undo_arguments=kept.decode() if kept else None,
            not_compared=tuple(self._input.digests.keys() - self._input.compared.keys()),
        )

    def _ask(self, call: Call, command: BeginEffect) -> Turn | None:
        """``None`` if a limit is spent."""
        turn = self._run.client.ask(command)
        if isinstance(turn, Turn) and turn.move == "format1":
            from airflow_blocked.runtime.durable import format1

            old_hash = format1.effect_hash(self._run, call, self._spec, self._bound, self._input.variant)
            turn = self._run.client.ask(replace(command, format1_hash=old_hash))
        return turn if isinstance(turn, Turn) else None

    def _take_turn(self, call: Call, command: BeginEffect) -> Turn | None:
        turn = self._ask(call, command)
        for pause in _PAUSES:
            if turn is None or turn.move != "wait":
                break
            time.sleep(pause)
            turn = self._ask(call, command)
        return turn

    def _make(self, call: Call, turn: Turn) -> Logic[Ending]:
        run, being_handled = self._run, sys.exc_info()[1]
        self._input.before_call()
        work = self._work_async if self._spec.is_async else self._work
        result, error = yield Invoke(partial(work, turn), run.within(self._at, call, "effect"), call.site)
        if error is None and inspect.iscoroutine(result):
            result.close()
            yield Blocking(partial(run.client.tell, EndEffect(turn.effect, "refused")))
            raise Unstorable(
                f"{self._spec.title} returned a coroutine, and did nothing. Make it `async def`, and await."
            )
        if error is None:
            error = yield Blocking(partial(self._confirm, call, turn, result))
            outcome = (
                Outcome(call.id, "effect", "returned", call.name) if call.strand.parent or call.cost else None
            )
            try:
                yield from run.await_turn(call)
            finally:
                run.end(call, "returned", error, outcome)
        elif not isinstance(error, LedgerRefused | LedgerUnreachable):
            outcome = yield Blocking(partial(self._fail, call, turn, error, being_handled))
            try:
                yield Drain(steps_too=True)
            finally:
                run.end(call, "refused" if outcome else None, error, outcome)
        return result, error

    def _reconcile(self, turn: Turn) -> Any:
        if turn.move != "reconcile" or self._spec.reconcile is None:
            return None
        return calling.start(self._spec.reconcile, {**self._bound, KEY_ARGUMENT: turn.idempotency_key})

    def _call_function(self, turn: Turn) -> Any:
        keyed = {KEY_ARGUMENT: turn.idempotency_key} if self._spec.takes_key else {}
        return self._spec.function(*self._args, **self._kwargs, **keyed)

    def _work(self, turn: Turn) -> Any:
        if is_result(found := calling.finished(self._reconcile(turn))):
            return found
        with observer.around_call(self._spec.function):
            return self._call_function(turn)

    async def _work_async(self, turn: Turn) -> Any:
        found = self._reconcile(turn)
        if is_result(found := await found if inspect.isawaitable(found) else found):
            return found
        with observer.around_call(self._spec.function):
            return await self._call_function(turn)

    def _confirm(self, call: Call, turn: Turn, result: Any) -> Exception | None:
        """Returns the error if the result cannot be stored. The receipt is written all the same."""
        run, error = self._run, None
        with run.lock:
            run.replay.path.bind(call, self._after)
            run.holds.doubts.pop(self._effect, None)
        receipt = EndEffect(turn.effect, "confirmed")
        try:
            receipt.inputs, receipt.writes = self._input.after_call()
            receipt.result = results.pack(run.launch.ti.dag_id, result, self._what).decode()
        except Exception as raised:
            error, receipt.problem = raised, failures.message_of(raised)
        # With a reply if it has spent, to hear whether that was the last of a limit.
        (run.client.ask if run.client.buffer.is_urgent else run.client.tell)(receipt)
        return error

    def _fail(
        self, call: Call, turn: Turn, error: BaseException, being_handled: BaseException | None
    ) -> Outcome | None:
        """Returns the outcome if it is a refusal that later runs can be given."""
        run, spec = self._run, self._spec
        with errors.alone(error, being_handled):
            is_refusal = isinstance(error, NotStarted) or doubt.is_refusal(error, run.launch.node)
            problem, outcome = failures.message_of(error), None
            if is_refusal and not turn.was_in_doubt and errors.is_outcome(error):
                outcome = Outcome(
                    call.id, "effect", "refused", call.name, errors.pack(error), code=self._input_digest
                )
        with run.lock:
            if turn.was_in_doubt or not is_refusal:
                run.replay.path.bind(call, self._after)
                text = f"{effects.in_doubt(self._title)} Its last error: {problem}"
                wait = Waiting(Reason.POLICY_GUARDRAIL, text, ("effect", turn.effect))
                run.holds.doubts[self._effect] = Doubt(
                    call, error, wait, bool(spec.idempotent or spec.reconcile)
                )
        counts = None
        with suppress(Exception):
            counts = None if is_refusal else self._input.after_call()[0]
        run.client.tell(
            EndEffect(turn.effect, "refused" if is_refusal else "in_doubt", problem=problem, inputs=counts)
        )
        return outcome
