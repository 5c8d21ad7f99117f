"""The quick back end: the real decorators and rules, with no Airflow, on a ledger that is a few dicts."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from types import SimpleNamespace
from typing import Any, NoReturn, cast
from unittest.mock import patch

from airflow_blocked.core import effects, protocol
from airflow_blocked.core.errors import Blocked, Waiting, find_blocked
from airflow_blocked.core.protocol import Batch, Command, JournalPage, Order, Receipt, Reply, Turn
from airflow_blocked.core.retry import Retry
from airflow_blocked.core.states import Reason
from airflow_blocked.runtime import client, failures, launches
from airflow_blocked.runtime.durable import body as durable
from airflow_blocked.runtime.node import Node, NodeSettings, PlanSettings
from harness.oracle.backend import Ending

_ATTEMPTS, _CRASHES, _LAUNCHES = 10, 5, 80
_NODE = Node(NodeSettings(retry=Retry()), PlanSettings(), False, 0, False, False)
_PERSON = {"approved": True, "by": "tester", "at": datetime(2027, 1, 1, tzinfo=timezone.utc)}


class Killed(BaseException):
    pass


@dataclass
class _Effect:
    title: str
    inputs: effects.Inputs
    status: effects.Status = "started"
    was_in_doubt: bool = False
    result: str | None = None
    writes: str | None = None


@dataclass
class _Ledger:
    """Stands in for a launch's channel."""

    batches: dict[str, str] = field(default_factory=dict)
    cursors: dict[str, str] = field(default_factory=dict)
    effects: dict[str, _Effect] = field(default_factory=dict)
    asked: dict[str, protocol.Ask] = field(default_factory=dict)
    approved: set[tuple[str, str]] = field(default_factory=set)
    is_dead: bool = False

    def tell(self, command: Command, *, batches: tuple[Batch, ...]) -> None:
        self.ask(command, None, batches)

    def ask(self, command: Command, declaration: object, batches: tuple[Batch, ...]) -> Reply:
        if self.is_dead:
            raise Killed
        for batch in batches:
            self.batches[batch.id] = batch.entries or "[]"
            self.cursors.update(batch.cursors)
        return Reply(self._order(command), 1, 0, checkpoint={})

    def _order(self, command: Command) -> Order:
        match command:
            case protocol.Enter():
                for effect in self.effects.values():
                    effect.status = effects.IN_DOUBT.get(effect.status, effect.status)
                now = datetime.now(timezone.utc)
                return protocol.Go(now, now, has_journal=bool(self.batches))
            case protocol.Ask() if (command.key, command.shown) in self.approved:
                return protocol.Answer("given", _PERSON)
            case protocol.Ask():
                self.asked[command.key] = command
                return protocol.Answer("waiting")
            case protocol.BeginEffect():
                return self._begin(command)
            case protocol.EndEffect():
                effect = self.effects[command.effect]
                is_absent = command.outcome == "refused" and not effect.was_in_doubt
                effect.status = (
                    "confirmed" if command.outcome == "confirmed" else "absent" if is_absent else "in_doubt"
                )
                effect.result, effect.writes = command.result, command.writes
                effect.inputs = command.inputs or effect.inputs
        return protocol.Noted()

    def _begin(self, command: protocol.BeginEffect) -> Turn:
        key = f"{command.name}/{command.key}"
        fresh = _Effect(
            f"{command.name}({command.label})", {name: [each] for name, each in command.inputs.items()}
        )
        effect = self.effects.get(key, fresh)
        move = effects.next_move(
            "absent" if effect is fresh else effect.status,
            same_input=not effects.differences(effect.inputs, command.inputs),
            idempotent=command.idempotent,
            can_reconcile=command.can_reconcile,
            age=timedelta(0),
        )
        if move in ("run", "reconcile") and not command.dry:
            is_in_doubt = effect.status == "in_doubt"
            effect = self.effects[key] = effect if is_in_doubt else fresh
            effect.status, effect.was_in_doubt = "started", is_in_doubt
        return Turn(
            move, key, key, effect.was_in_doubt, effect.result, effect.writes, f"{effect.title}: {move}"
        )

    def read_journal(self, after: int) -> JournalPage:
        receipts = [
            Receipt(key, key, each.title, each.status, False, each.inputs, each.result, each.writes)
            for key, each in self.effects.items()
        ]
        return JournalPage(list(self.batches.values()), cursors=dict(self.cursors), receipts=receipts)


class Modelled:
    def __init__(self) -> None:
        self._runs = 0

    def run(self, body: Callable[[], Any]) -> Ending:
        self._ledger = ledger = _Ledger()
        self._runs += 1
        questions: list[str] = []
        errors = crashes = 0
        story: list[str] = []
        for _ in range(_LAUNCHES):
            try:
                return Ending("success", self._launch(body), tuple(questions), "\n".join(story))
            except BaseException as error:
                if isinstance(error, KeyboardInterrupt):
                    raise
                story.append("Killed." if ledger.is_dead else f"{error!r}")
                blocked, reason = find_blocked(error), failures.describe(error, _NODE)[0].verdict.reason
            if ledger.is_dead:
                crashes += 1
            elif isinstance(blocked, Waiting) and blocked.on and blocked.on[0] == "question":
                question = ledger.asked[blocked.on[1]]
                ledger.approved.add((question.key, question.shown))
                questions.append(question.subject)
            elif reason is Reason.POLICY_GUARDRAIL:
                return Ending("needs_person", None, tuple(questions), "\n".join(story))
            elif reason is None:
                errors += 1
            if errors >= _ATTEMPTS or crashes > _CRASHES or reason is Reason.NON_RETRYABLE_ERROR:
                return Ending("failed", None, tuple(questions), "\n".join(story))
        return Ending("stuck", None, tuple(questions), "\n".join(story))

    def _launch(self, body: Callable[[], Any]) -> Any:
        ledger, ti = self._ledger, SimpleNamespace(id=None, dag_id="oracle", try_number=1)
        ledger.is_dead = False
        # In every other run, a kill loses the steps that have not been sent yet.
        with (
            patch.object(client, "Channel", lambda ti_id: ledger),
            patch.object(client, "FLUSH_EVERY", self._runs % 2 * 60),
        ):
            talker = client.Client(ti, lambda: cast("Any", None), lambda letter: cast("Any", None))
            launch: Any = SimpleNamespace(
                node=_NODE,
                ti=ti,
                task=None,
                client=talker,
                go=talker.ask(protocol.Enter()),
                pid=os.getpid(),
                diagnosis=SimpleNamespace(),
                busy=True,
                must_clean_up=False,
                root=None,
                durable=None,
            )
            launches.start(launch)
            try:
                result = durable.follow(launch, body, durable.BODY, lambda: True)
            except (Exception, Blocked):
                talker.tell(protocol.Sync())
                raise
            finally:
                launch.busy = False
            talker.tell(protocol.Sync())
            return result

    def kill(self) -> NoReturn:
        self._ledger.is_dead = True
        raise Killed
