"""The one loop that keeps the ledger and Airflow in step. It runs in whichever API server has the lease."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import datetime, timedelta
from functools import partial
from typing import Any, TypeVar
from uuid import uuid4

from sqlalchemy import delete, select, update

from airflow_blocked.core import pacing
from airflow_blocked.core.protocol import Refusal
from airflow_blocked.ledger import (
    cleaning,
    escalations,
    holding,
    layouts,
    mail,
    nodes,
    plans,
    questions,
    reconcile,
    signals,
    stalls,
    steering,
    waking,
)
from airflow_blocked.ledger.tables import (
    Block,
    Cause,
    Lease,
    Node,
    Plan,
    Question,
)
from airflow_blocked.ledger.transaction import Transaction, wall_clock

log = logging.getLogger(__name__)

T = TypeVar("T")
Begin = Callable[[], AbstractContextManager[Transaction]]

TICK = timedelta(milliseconds=500)
FALLBACK_PAUSE = timedelta(seconds=30)
LEASE = timedelta(seconds=8)
#: The record of a run is kept for this long after it has ended, even if Airflow has deleted it.
KEPT_AFTER_END = timedelta(days=1)
_FORGOTTEN_AT_ONCE = 50
_AN_OPEN_CAUSE = select(Cause.id).where(Cause.closed_at.is_(None)).limit(1)


class Watchdog:
    def __init__(
        self,
        begin: Begin,
        clock: Callable[[], datetime] = wall_clock,
        fallback: Callable[[dict[str, Any]], str | None] | None = None,
        measure: Callable[[Transaction], None] | None = None,
    ) -> None:
        self._clock = clock
        self._begin = begin
        self._name = uuid4().hex
        self._stopping = threading.Event()
        self._last_refusal: tuple[object, ...] = ()
        self._due: dict[Callable[[], object], datetime] = {}
        self._leading = False
        self._measure = measure
        self._fallback = fallback
        self._fallback_thread: threading.Thread | None = None

    def run(self) -> None:
        while not self._stopping.wait(TICK.total_seconds()):
            self.tick()
        self._do(lambda tx: tx.session.execute(delete(Lease).where(Lease.holder == self._name)))

    def stop(self) -> None:
        self._stopping.set()

    def tick(self) -> None:
        self._do_due((2, self._renew_lease))
        if not self._leading:
            return
        self._do_due(
            (2, self.put_back_stuck_tasks),
            (1, self.reconcile),
            (0, self.tend_blocks),
            (2, self.use_fallback),
            (2, self.tend_plans),
            (5, self.report_stalls),
            (10, self.measure),
            (3600, self.prune),
        )

    def tend_blocks(self) -> None:
        """Most of the time nothing is blocked, and one query says so."""
        if self._do(lambda tx: tx.session.scalar(_AN_OPEN_CAUSE)):
            self._do_due(
                (60, self.spare_paused),
                (1, self.tend_causes),
                (0, self.hold_back),
                (0, self.escalate),
                (0, self.wake),
            )

    def _do_due(self, *chores: tuple[int, Callable[[], bool | None]]) -> None:
        """Each comes with the seconds between its turns. One that returns true has more to do."""
        now = self._clock()
        for seconds, chore in chores:
            if self._due.get(chore, now) <= now:
                self._due[chore] = now if chore() else now + timedelta(seconds=seconds)

    def _do(self, work: Callable[[Transaction], T]) -> T | None:
        """In a transaction of its own, so that locks are short and one bad row stops nothing else."""
        try:
            with self._begin() as tx:
                return work(tx)
        except Refusal as refusal:
            if refusal.args != self._last_refusal:
                log.error("The watchdog cannot work. %s", refusal)
            self._last_refusal = refusal.args
        except Exception:
            log.exception("The watchdog could not finish a piece of work, and will try again.")
        return None

    def _each(self, find: Callable[[Transaction], list[T]], work: Callable[[T, Transaction], object]) -> None:
        for item in self._do(find) or ():
            self._do(partial(work, item))

    def _renew_lease(self) -> None:
        def renew(tx: Transaction) -> bool:
            lease = tx.lock_or_add(select(Lease), lambda: Lease(id=1, holder=self._name, expires_at=tx.now))
            if lease.holder == self._name or lease.expires_at <= tx.now:
                lease.holder, lease.expires_at = self._name, tx.now + LEASE
            return lease.holder == self._name

        self._leading = bool(self._do(renew))

    def put_back_stuck_tasks(self) -> None:
        self._each(lambda tx: tx.airflow.stuck_tasks(tx.now), stalls.put_back)

    def reconcile(self) -> None:
        def follow(node_id: int, tx: Transaction) -> None:
            reconcile.node_with_task(tx, reconcile.lock(tx, tx.session.get_one(Node, node_id)))

        self._do(reconcile.settle_successes)
        self._each(lambda tx: tx.airflow.nodes_out_of_step(), follow)

    def tend_causes(self) -> None:
        def proven(tx: Transaction) -> list[int]:
            long_run = (Node.in_body, Node.went_at < tx.now - pacing.PROVEN_AFTER)
            return tx.all(
                select(Node.id).join(Block).where(Block.ended_at.is_(None), ~Block.waiting, *long_run)
            )

        def let_pass(node_id: int, tx: Transaction) -> None:
            node = reconcile.lock(tx, tx.session.get_one(Node, node_id))
            progress_at = node.progress_at
            nodes.note_progress(tx, node)
            node.progress_at = progress_at  # To run for long and block again is no progress.

        def steered(tx: Transaction) -> list[int]:
            shared = (Cause.kind.in_(steering.STEERED), ~Cause.is_test)
            return tx.all(select(Cause.id).where(Cause.closed_at.is_(None), *shared))

        def steer(cause_id: int, tx: Transaction) -> None:
            cause = tx.lock_cause(tx.session.get_one(Cause, cause_id))
            leader = tx.session.get(Block, cause.leader_id) if cause.leader_id else None
            if leader and leader.watching and not tx.airflow.is_running("triggerer"):
                leader.watching = leader.can_watch = False
            steering.steer(tx, cause)

        self._each(proven, let_pass)
        self._each(steered, steer)
        self._do(lambda tx: tx.airflow.free_triggerer_slots())
        self._do(waking.put_off_timers)

    def spare_paused(self) -> bool | None:
        return self._do(waking.spare_paused)

    def hold_back(self) -> None:
        self._each(holding.models, holding.hold_siblings)

    def escalate(self) -> None:
        def undecided(tx: Transaction) -> list[int]:
            due = (Question.expires_at <= tx.now) | (Cause.escalate_at <= tx.now)
            query = select(Question.id).join(Block, Block.node_id == Question.node_id).join(Cause)
            asked = (Question.status == "open", ~Question.withdrawn, Block.ended_at.is_(None), ~Cause.is_test)
            return tx.all(query.where(*asked, due))

        def absorb(question_id: int, tx: Transaction) -> None:
            question = tx.session.get_one(Question, question_id)
            reconcile.lock(tx, question.node)
            questions.absorb(tx, tx.lock(question))

        def due(tx: Transaction) -> list[int]:
            waited_for = select(Block.id).where(Block.cause_id == Cause.id, Block.waiting).exists()
            return tx.all(select(Cause.id).where(Cause.escalate_at <= tx.now, ~Cause.is_test, waited_for))

        def with_cause(work: Callable[[Transaction, Cause], None]) -> Callable[[int, Transaction], None]:
            return lambda cause_id, tx: work(tx, tx.lock_cause(tx.session.get_one(Cause, cause_id)))

        self._each(undecided, absorb)
        self._each(due, with_cause(escalations.advance))
        self._each(mail.causes_with_mail, with_cause(mail.call_courier))

    def use_fallback(self) -> None:
        """In a thread of its own, so that a slow notifier holds up no wake."""
        if self._fallback is None or (self._fallback_thread and self._fallback_thread.is_alive()):
            return
        letters = self._do(lambda tx: mail.take_for_fallback(tx) if tx.settings.fallback_notifier else [])
        if letters:
            self._fallback_thread = threading.Thread(
                target=self._send, args=(self._fallback, letters), daemon=True
            )
            self._fallback_thread.start()

    def _send(
        self, fallback: Callable[[dict[str, Any]], str | None], letters: list[tuple[int, dict[str, Any]]]
    ) -> None:
        errors = []
        for message_id, event in letters:
            errors.append(fallback(event))
            self._do(partial(mail.fallback_delivered, message_id=message_id, error=errors[-1]))
        if any(errors):
            self._stopping.wait(FALLBACK_PAUSE.total_seconds())

    def wake(self) -> None:
        self._do(waking.wake_due)

    def tend_plans(self) -> None:
        def stopped(tx: Transaction) -> list[int]:
            return tx.all(
                select(Plan.id).where(Plan.ended_at.is_(None), Plan.stop.is_not(None), ~Plan.is_test)
            )

        def enforce_stop(plan_id: int, tx: Transaction) -> None:
            plan = tx.session.get_one(Plan, plan_id)
            run = tx.airflow.run(plan.dag_id, plan.run_id)
            if run and plans.key_of(run) == plan.key and plans.lock(tx, run).stop:
                plans.stop_tasks(tx, plan)

        def note_ended(tx: Transaction) -> None:
            if ids := tx.airflow.ended_plans():
                tx.session.execute(update(Plan).where(Plan.id.in_(ids)).values(ended_at=tx.now))

        self._each(stopped, enforce_stop)
        self._each(layouts.unfinished, layouts.tend)
        self._do(waking.end_late_waits)
        self._do(signals.fire_triggers)
        self._do(note_ended)

    def report_stalls(self) -> None:
        self._do(stalls.report)

    def prune(self) -> bool:
        """Forget deleted runs. One that Airflow still has could be cleared, and needs its record."""
        before = self._clock() - KEPT_AFTER_END

        def forget_some(tx: Transaction) -> int:
            cleaning.forget(tx, plan_ids := tx.airflow.deleted_plans(before)[:_FORGOTTEN_AT_ONCE])
            return len(plan_ids) or cleaning.forget_causes(tx, before)

        self._do(mail.give_up_on_old)
        return bool(self._do(forget_some))

    def measure(self) -> None:
        if self._measure:
            self._do(self._measure)
