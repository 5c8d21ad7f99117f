"""What people do in a script, through the same actions as the page and the CLI."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from sqlalchemy import select

from airflow_blocked.core import values
from airflow_blocked.core.values import Duration
from airflow_blocked.ledger import actions, blocks, effects, questions, settling
from airflow_blocked.ledger.tables import Block, Cause, Effect
from airflow_blocked.ledger.transaction import Transaction

ACTOR = "tester"


def _waiting(tx: Transaction, *conditions: Any) -> list[Block]:
    query = select(Block).join(Cause).where(Block.ended_at.is_(None), Block.waiting, *conditions)
    return tx.all(query.order_by(Block.id))


class Action(ABC):
    """It is taken as soon as it can be, once ``after`` has passed since the start of the simulation."""

    #: It stands for the rest of the simulation, and is not used up.
    repeats: ClassVar[bool] = False

    def __init__(self, about: str | None, after: Duration) -> None:
        self.about = about
        self.after = values.duration("after", after, allow_zero=True)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({repr(self.about) if self.about else ''})"

    @abstractmethod
    def take(self, tx: Transaction, dag_id: str, run_id: str) -> bool:
        """False if there is nothing to act on yet."""


class _Answer(Action):
    repeats = True
    approved: ClassVar[bool]

    def __init__(
        self, key: str | None = None, *, after: Duration = 0, by: str = ACTOR, comment: str | None = None
    ) -> None:
        super().__init__(key, after)
        self.by, self.comment = values.name("by", by), comment

    def take(self, tx: Transaction, dag_id: str, run_id: str) -> bool:
        answered = False
        for block in _waiting(tx, Cause.kind == "question"):
            question = questions.last_of(tx, block)
            is_late = question.expires_at and question.expires_at <= tx.now
            if question.status == "open" and self.about in (None, question.label) and not is_late:
                settling.answer(
                    tx,
                    block,
                    approved=self.approved,
                    actor=self.by,
                    is_among=lambda approvers: self.by == ACTOR or any(self.by in each for each in approvers),
                    comment=self.comment,
                )
                answered = True
        return answered


class Approve(_Answer):
    """Approve each question with this key, or with any. ``by``, if given, must be among its approvers."""

    approved = True


class Reject(_Answer):
    """Reject each question with this key, or with any."""

    approved = False


class Signal(Action):
    """Send a signal to the newest run."""

    def __init__(self, name: str, payload: Any = None, *, after: Duration = 0) -> None:
        super().__init__(values.name("name", name), after)
        self.name, self.payload = name, actions.checked_payload(payload)

    def take(self, tx: Transaction, dag_id: str, run_id: str) -> bool:
        return bool(actions.signal(tx, dag_id, run_id, self.name, self.payload, ACTOR))


class Resume(Action):
    """Resume this task, or all that are blocked, once."""

    def __init__(self, task: str | None = None, *, after: Duration = 0) -> None:
        super().__init__(task, after)

    def take(self, tx: Transaction, dag_id: str, run_id: str) -> bool:
        resumable = Cause.kind.not_in(blocks.NOT_RESUMABLE)
        chosen = [b for b in _waiting(tx, resumable) if self.about in (None, b.node.task_id, b.node.label)]
        for block in chosen:
            actions.resume_block(tx, block, ACTOR)
        return bool(chosen)


class Settle(Action):
    """Say of each call of this effect that is in doubt whether it happened."""

    repeats = True

    def __init__(self, effect: Any, *, happened: bool, result: Any = None, after: Duration = 0) -> None:
        super().__init__(values.name("effect", getattr(effect, "__name__", effect)), after)
        self.happened, self.result = happened, result

    def take(self, tx: Transaction, dag_id: str, run_id: str) -> bool:
        named = tx.all(select(Effect).where(Effect.name == self.about))
        in_doubt = [effect for effect in named if effects.needs_person(effect)]
        for effect in in_doubt:
            settling.settle_effect(tx, effect, happened=self.happened, actor=ACTOR, result=self.result)
        return bool(in_doubt)


class Cancel(Action):
    """Cancel the plan."""

    def __init__(self, *, after: Duration) -> None:
        super().__init__(None, after)

    def take(self, tx: Transaction, dag_id: str, run_id: str) -> bool:
        return bool(actions.cancel(tx, dag_id, run_id, ACTOR))
