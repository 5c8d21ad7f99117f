"""When something next happens."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from datetime import datetime

from sqlalchemy import select

from airflow_blocked.ledger.tables import Block, Cause, Message, Node, Question
from airflow_blocked.provider.sandbox.triggerer import Triggerer
from airflow_blocked.testing.stage import Stage

#: Given when a wait began and when its check is due, when that check is made.
Thinning = Callable[[datetime, datetime], datetime]


def moments(stage: Stage, triggerer: Triggerer, thinned: Thinning) -> Iterator[datetime | None]:
    """Deadlines, retries and messages are on time. Only checks that repeat are thinned."""
    parked = set()
    with stage.begin() as tx:
        yield from tx.all(select(Cause.escalate_at).where(Cause.closed_at.is_(None)))
        yield from tx.all(select(Message.due_at))
        yield from tx.all(select(Node.deadline).where(~Node.settled))
        yield from tx.all(select(Question.expires_at).where(Question.status == "open"))
        yield from (since + stage.settings.min_park for *_, since in tx.airflow.signal_triggers())
        blocks = tx.all(select(Block).where(Block.parked_at.is_not(None)).order_by(Block.parked_at))
        # Waiters take turns to check on their cause, so its last check was that of the last to park.
        checked_at = {block.cause_id: block.parked_at for block in blocks}
        for block in blocks:
            parked.add(block.node.address)
            rested = block.parked_at + stage.settings.min_park
            yield block.wake_by and max(block.wake_by, rested)
            if block.next_check_at and block.next_check_at <= tx.now:
                yield rested
            elif due := block.next_check_at:
                yield thinned(checked_at[block.cause_id], max(due, rested))
    # The watchdog wakes the tasks that the ledger has parked, and keeps putting their own timers off.
    yield from (at for address, at in stage.scheduler.timers().items() if address not in parked)
    yield from (
        thinned(*wait) for address, wait in stage.scheduler.reschedules().items() if address not in parked
    )
    yield from stage.scheduler.run_deadlines()
    yield from (thinned(*sleep) for sleep in triggerer.sleeps())
    yield from triggerer.moments()
