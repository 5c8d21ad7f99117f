"""Signals, and the waits for them."""

from __future__ import annotations

import json
from typing import Any

from sqlalchemy import select

from airflow_blocked.core.fingerprint import digest
from airflow_blocked.core.protocol import Answer, AwaitSignal, Failure, Sealed
from airflow_blocked.core.states import Reason
from airflow_blocked.ledger import blocks, plans
from airflow_blocked.ledger.blocks import Obstruction
from airflow_blocked.ledger.tables import Node, Plan, Signal, Wait
from airflow_blocked.ledger.transaction import Transaction


def find(tx: Transaction, plan: Plan, name: str) -> Signal | None:
    return tx.session.scalar(select(Signal).where(Signal.plan_id == plan.id, Signal.key == digest(name)))


def _payload(tx: Transaction, signal: Signal) -> Any:
    return json.loads(tx.airflow.unseal(signal.payload) or "null")


def _wait(tx: Transaction, node: Node, name: str) -> Wait | None:
    return tx.session.scalar(select(Wait).where(Wait.node_id == node.id, Wait.key == digest(name)))


def answer(tx: Transaction, node: Node, command: AwaitSignal) -> Answer:
    wait = _wait(tx, node, command.name) or tx.add(
        Wait(
            node_id=node.id,
            key=digest(command.name),
            expires_at=tx.now + command.timeout if command.timeout else None,
        )
    )
    if command.scripted and node.plan.is_test and not find(tx, node.plan, command.name):
        send(tx, node.plan, command.name, command.scripted[0])
    signal = find(tx, node.plan, command.name)
    if not signal and wait.expires_at and wait.expires_at <= tx.now:
        wait.timed_out = True
    if not signal and not wait.timed_out:
        return Answer(status="waiting")
    block = blocks.current(tx, node)
    if block and block.cause.key == blocks.cause_key(node.plan, "signal", command.name):
        blocks.end(tx, block, "timed_out" if wait.timed_out else "passed")
        node.progress_at = tx.now
    if wait.timed_out or not signal:
        return Answer(status="timed_out")
    return Answer(status="given", payload=_payload(tx, signal))


def obstruction(tx: Transaction, node: Node, name: str, failure: Failure) -> Obstruction:
    wait = _wait(tx, node, name)
    return Obstruction(
        kind="signal",
        identity=name,
        subject=f"signal {name!r}",
        reason=failure.verdict.reason or Reason.MISSING_INPUT,
        message=failure.message,
        condition=f"the signal {name!r} is sent to this run",
        # It may have come since the task asked.
        next_check_at=tx.now if find(tx, node.plan, name) else wait.expires_at if wait else None,
    )


def send(tx: Transaction, plan: Plan, name: str, payload: Any) -> None:
    # Here nobody knows which values are secrets.
    sealed = tx.airflow.seal(Sealed(json.dumps(payload), secret=True))
    tx.add(Signal(plan_id=plan.id, key=digest(name), payload=sealed))
    if cause := blocks.open_cause(tx, plan, "signal", name):
        blocks.clear(tx, cause)


def fire_triggers(tx: Transaction) -> None:
    """Deliver signals to tasks that have deferred on a ``SignalTrigger`` by themselves."""
    for trigger_id, dag_id, run_id, name, since in tx.airflow.signal_triggers():
        if tx.now < since + tx.settings.min_park:
            continue  # Airflow may fail a task that is queued again too soon after it parked.
        run = tx.airflow.run(dag_id, run_id)
        plan = plans.find(tx, run) if run else None
        if plan and (signal := find(tx, plan, name)):
            tx.airflow.fire_trigger(trigger_id, {"name": name, "payload": _payload(tx, signal)})
