"""What a simulation has shown."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import select

from airflow_blocked.core.event import BlockEvent
from airflow_blocked.core.states import NodeState, Reason
from airflow_blocked.core.text import one_line, task_label
from airflow_blocked.ledger import lookup
from airflow_blocked.ledger.tables import Cause, Event, Node
from airflow_blocked.ledger.transaction import Transaction
from airflow_blocked.provider.sandbox import api
from airflow_blocked.testing.script import Script
from airflow_blocked.testing.stage import Stage

#: When, about whom, and what.
Entry = tuple[datetime, str, str]


@dataclass(frozen=True)
class Simulation:
    """
    What ``simulate`` returns.

    Its tasks are those of the last generation, by id: ``"load"``, or ``"load[2]"`` if mapped.
    """

    #: The run's: ``"success"``, ``"failed"``, or ``"running"`` if the simulation was stopped first.
    state: str
    states: dict[str, NodeState]
    #: Why each task that is still blocked is.
    reasons: dict[str, Reason]
    #: Why each task that the ledger has failed or cancelled was.
    notes: dict[str, str] = field(repr=False)
    #: The retries that each guarded task has spent.
    retries: dict[str, int] = field(repr=False)
    #: What each task has returned.
    results: dict[str, Any] = field(repr=False)
    #: How often each guarded body (by task id), step, effect and undo was called, and how often it returned.
    calls: Counter[str] = field(repr=False)
    completed: Counter[str] = field(repr=False)
    messages: list[BlockEvent] = field(repr=False)
    generations: int
    elapsed: timedelta
    timeline: str = field(repr=False)


def _history(tx: Transaction) -> list[Entry]:
    query = (
        select(Event, Node, Cause.subject)
        .outerjoin(Node, Node.id == Event.node_id)
        .outerjoin(Cause, Cause.id == Event.cause_id)
    )
    return [
        (event.at, node.label if node else subject or "plan", event.text)
        for event, node, subject in tx.session.execute(query.order_by(Event.id))
    ]


def _timeline(entries: list[Entry], start: datetime) -> str:
    width = max((len(who) for _, who, _ in entries), default=0)
    lines = []
    for at, who, text in sorted(entries, key=lambda entry: entry[0]):
        minutes, seconds = divmod(int((at - start).total_seconds()), 60)
        lines.append(f"{minutes // 60:3}:{minutes % 60:02}:{seconds:02}  {who:{width}}  {one_line(text)}")
    return "\n".join(lines)


def read(stage: Stage, script: Script, messages: list[BlockEvent], entries: list[Entry]) -> Simulation:
    runs = stage.scheduler.runs()
    run_id, state = list(runs.items())[-1]
    with stage.begin() as tx:
        nodes = lookup.nodes_of(tx, stage.dag.dag_id, run_id)
        states = lookup.graph(tx, stage.dag.dag_id, run_id).states
        history = _history(tx)
    labels = {key: nodes[key].label if key in nodes else task_label(*key) for key in states}
    ending = (
        stage.clock.now,
        "run",
        f"Ended: {state}." if state in ("success", "failed") else "Still running.",
    )
    return Simulation(
        state=state,
        states={labels[key]: each for key, each in states.items()},
        reasons={n.label: n.reason for n in nodes.values() if n.state is NodeState.BLOCKED and n.reason},
        notes={node.label: node.note for node in nodes.values() if node.note},
        retries={node.label: node.retries for node in nodes.values()},
        results={labels[key]: value for key, value in api.return_values(run_id).items()},
        calls=script.calls,
        completed=script.completed,
        messages=messages,
        generations=len(runs),
        elapsed=stage.clock.elapsed,
        timeline=_timeline([*history, *entries, ending], stage.clock.start),
    )
