"""Signals, and the waits for them."""

from __future__ import annotations

import json
from bisect import bisect_left
from typing import Any

from sqlalchemy import select

from airflow_blocked.core.fingerprint import digest, fingerprint
from airflow_blocked.core.protocol import Answer, AwaitSignal, Failure
from airflow_blocked.core.states import Reason
from airflow_blocked.ledger import blocks, plans
from airflow_blocked.ledger.blocks import Obstruction
from airflow_blocked.ledger.tables import Cause, Node, Plan, Signal, Wait
from airflow_blocked.ledger.transaction import Transaction


def _numbered(name: str, number: int) -> str:
    return digest(name) if number == 1 else fingerprint([name, number])


def find(tx: Transaction, plan: Plan, name: str, number: int = 1) -> Signal | None:
    its_own = (Signal.plan_id == plan.id, Signal.key == _numbered(name, number))
    return tx.session.scalar(select(Signal).where(*its_own))


def _count(tx: Transaction, plan: Plan, name: str) -> int:
    """They are numbered with no gap, so a binary search finds the last."""
    beyond = 1
    while find(tx, plan, name, beyond):
        beyond *= 2
    return bisect_left(range(1, beyond), True, key=lambda number: not find(tx, plan, name, number))


def _identity(name: str, number: int) -> object:
    return name if number == 1 else [name, number]


def open_cause(tx: Transaction, plan: Plan, name: str, number: int) -> Cause | None:
    return blocks.open_cause(tx, plan, "signal", _identity(name, number))


def _payload(tx: Transaction, signal: Signal) -> Any:
    return json.loads(tx.airflow.unseal(signal.payload) or "null")


def _wait(tx: Transaction, node: Node, name: str, round: int) -> Wait | None:
    return tx.session.scalar(select(Wait).where(Wait.node_id == node.id, Wait.key == _numbered(name, round)))


def answer(tx: Transaction, node: Node, command: AwaitSignal) -> Answer:
    name, number = command.name, command.number
    wait = _wait(tx, node, name, command.round) or tx.add(
        Wait(
            node_id=node.id,
            key=_numbered(name, command.round),
            expires_at=tx.now + command.timeout if command.timeout else None,
        )
    )
    wait.number = number
    if command.scripted and node.plan.is_test and not find(tx, node.plan, name):
        send(tx, node.plan, name, command.scripted[0])
    signal = find(tx, node.plan, name, number)
    if not signal and wait.expires_at and wait.expires_at <= tx.now:
        wait.timed_out = True
    if not signal and not wait.timed_out:
        return Answer(status="waiting")
    block = blocks.current(tx, node)
    if block and block.cause.key == blocks.cause_key(node.plan, "signal", _identity(name, number)):
        blocks.end(tx, block, "timed_out" if wait.timed_out else "passed")
        node.progress_at = tx.now
    if wait.timed_out or not signal:
        return Answer(status="timed_out")
    return Answer(status="given", payload=_payload(tx, signal))


def obstruction(tx: Transaction, node: Node, name: str, failure: Failure) -> Obstruction:
    wait = _wait(tx, node, name, int(failure.on[1])) if failure.on else None
    number = wait.number if wait else 1
    return Obstruction(
        kind="signal",
        identity=_identity(name, number),
        subject=f"signal {name!r}",
        reason=failure.verdict.reason or Reason.MISSING_INPUT,
        message=failure.message,
        condition=f"the signal {name!r} is sent to this run" + " again" * (number > 1),
        # It may have come since the task asked.
        next_check_at=tx.now if find(tx, node.plan, name, number) else wait.expires_at if wait else None,
    )


def send(tx: Transaction, plan: Plan, name: str, payload: Any) -> int:
    """Returns its number among the run's signals of that name."""
    number = _count(tx, plan, name) + 1
    tx.add(Signal(plan_id=plan.id, key=_numbered(name, number), payload=tx.airflow.seal(json.dumps(payload))))
    if cause := open_cause(tx, plan, name, number):
        blocks.clear(tx, cause)
    return number


def fire_triggers(tx: Transaction) -> None:
    """Deliver signals to tasks that have deferred on a ``SignalTrigger`` by themselves."""
    for trigger_id, dag_id, run_id, name, since in tx.airflow.signal_triggers():
        if tx.now < since + tx.settings.min_park:
            continue  # Airflow may fail a task that is queued again too soon after it parked.
        run = tx.airflow.run(dag_id, run_id)
        plan = plans.find(tx, run) if run else None
        if plan and (signal := find(tx, plan, name)):
            tx.airflow.fire_trigger(trigger_id, {"name": name, "payload": _payload(tx, signal)})
