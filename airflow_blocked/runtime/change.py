"""One call of an effect: its intent, and its receipt."""

from __future__ import annotations

import inspect
import time
from collections.abc import Sized
from typing import Any

from airflow_blocked.core.codec import Unstorable
from airflow_blocked.core.errors import Blocked, Waiting
from airflow_blocked.core.fingerprint import digest, fingerprint
from airflow_blocked.core.protocol import BeginEffect, EndEffect, Turn
from airflow_blocked.core.states import Reason
from airflow_blocked.provider.channel import LedgerRefused, LedgerUnreachable
from airflow_blocked.provider.redaction import safe_text
from airflow_blocked.runtime import calling, calls, doubt, failures, results
from airflow_blocked.runtime.activity import IN_EFFECT, within
from airflow_blocked.runtime.effect_spec import KEY_ARGUMENT, EffectSpec
from airflow_blocked.runtime.launch import Launch

#: The seconds between looks at an intent that another live try holds. After them the task blocks.
_PAUSES = (0.1, 0.2, 0.4, 0.8, 1.5, 2, 2, 3)


def is_result(found: object) -> bool:
    """Whether ``reconcile`` has found the change."""
    return found is not None and found is not False and not (isinstance(found, Sized) and len(found) == 0)


class Change:
    def __init__(
        self, launch: Launch, spec: EffectSpec, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        calls.check_not_in_predicate(spec.title)
        if within.get() == IN_EFFECT:
            raise RuntimeError(f"{spec.title} was called within another effect. Each must make one change.")
        if spec.undo and spec.made_in_body and launch.node.plan.rules.compensate:
            raise Unstorable(
                f"{spec.title} is defined inside a task, where its undo cannot be found. Move it out."
            )
        self._launch, self._spec = launch, spec
        self._arguments = spec.bind(*args, **kwargs)
        self._key = spec.key_of(self._arguments)
        self._what = f"The result of effect {spec.name}"
        self._turn = Turn("replay", "", "")

    @property
    def key_argument(self) -> dict[str, str]:
        return {KEY_ARGUMENT: self._turn.idempotency_key} if self._spec.takes_key else {}

    def begin(self) -> bool:
        """Write the intent. False if the change has been made before."""
        launch, spec = self._launch, self._spec
        memory = launch.client.memory()
        memory.keep_last()
        launch.client.checkpoint_has_changed()
        name = f"{spec.name}/{digest(self._key)}"
        # Within a plan, a namesake must not get this one's receipt. Across runs, code may move.
        input_hash = fingerprint(
            [calls.input_of(self._arguments), spec.scope == "plan" and [spec.origin, self._owner(name)]]
        )
        made_with, result = memory.receipts.get(name, (None, None))
        if made_with == input_hash:
            self._turn = Turn("replay", "", "", result)
            return False

        kept = (
            results.pack(
                launch.ti.dag_id, spec.kept_for_undo(self._arguments), f"The input of effect {spec.name}"
            )
            if spec.undo
            else None
        )
        command = BeginEffect(
            name=spec.name,
            key=digest(self._key),
            label=safe_text(self._key, 200),
            scope=spec.scope,
            input_hash=input_hash,
            origin=spec.origin,
            idempotent=spec.idempotent,
            can_reconcile=spec.reconcile is not None,
            undo_arguments=results.sealed(kept) if kept else None,
        )
        turn = self._take_turn(command)
        if turn.move in ("doubt", "conflict"):
            raise Waiting(Reason.POLICY_GUARDRAIL, turn.problem or "", ("effect", turn.effect))
        self._turn = turn
        return turn.move != "replay"

    def _owner(self, name: str) -> str | None:
        """Of a method. As it was in the first run, since it may have a name that is new in each launch."""
        if not (names := calls.names_of(self._arguments)):
            return None
        memory = self._launch.client.memory()
        if (owner := memory.pinned(within.get(), name)) is None:
            memory.pin(within.get(), name, owner := fingerprint(names))
        return str(owner)

    def _take_turn(self, command: BeginEffect) -> Turn:
        for pause in (0, *_PAUSES):
            time.sleep(pause)
            turn = self._launch.client.ask(command)
            if not isinstance(turn, Turn):
                calls.check_limits(self._launch)
            elif turn.move != "wait":
                return turn
        raise Blocked(
            Reason.RESOURCE_CAPACITY, f"Another task is making the change {self._spec.name}({command.label})."
        )

    def replay(self) -> Any:
        if self._turn.result is None:
            raise Unstorable(f"{self._spec.title} has been made, and is not repeated. {self._turn.problem}")
        return results.unpack(self._turn.result.encode(), self._what, self._spec.function)

    def reconcile(self) -> Any:
        if self._turn.move != "reconcile" or self._spec.reconcile is None:
            return None
        return calling.start(
            self._spec.reconcile, {**self._arguments, KEY_ARGUMENT: self._turn.idempotency_key}
        )

    def failed(self, error: BaseException) -> None:
        if not isinstance(error, LedgerRefused | LedgerUnreachable):
            refused, problem = doubt.is_refusal(error, self._launch.node), failures.message_of(error)
            self._launch.client.tell(
                EndEffect(self._turn.effect, "refused" if refused else "in_doubt", problem=problem)
            )

    def confirm(self, result: Any) -> Any:
        client = self._launch.client
        if inspect.iscoroutine(result):
            result.close()
            client.tell(EndEffect(self._turn.effect, "refused"))
            raise Unstorable(
                f"{self._spec.title} returned a coroutine, and did nothing. Make it `async def`, and await."
            )
        client.memory().note_progress()
        try:
            stored = results.sealed(results.pack(self._launch.ti.dag_id, result, self._what))
        except Exception as error:
            client.tell(EndEffect(self._turn.effect, "confirmed", problem=failures.message_of(error)))
            raise
        receipt = EndEffect(self._turn.effect, "confirmed", stored)
        if client.memory().is_urgent:
            client.ask(receipt)  # To hear whether what it spent was the last of a limit.
        else:
            client.tell(receipt)
        return result
