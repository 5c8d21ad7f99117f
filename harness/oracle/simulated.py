"""The back end with the real guard and the real ledger."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn, cast

from airflow.sdk import DAG, task
from airflow.sdk.execution_time import task_runner
from sqlalchemy import select

from airflow_blocked import Reason, Retry
from airflow_blocked.ledger.tables import Question
from airflow_blocked.ledger.transaction import Transaction
from airflow_blocked.provider.sandbox.worker import Line
from airflow_blocked.testing import Approve, simulate
from harness.oracle.backend import Ending, State

#: No program has this many questions, so a task that asks more would ask for ever.
_MOST_ANSWERS = 30
_PATIENCE = "3h"
_RETRY = Retry(attempts=10, delays="10s", crashes=5)


class _ApproveAll(Approve):
    def __init__(self) -> None:
        super().__init__()
        self.subjects: list[str] = []
        self._is_met = False

    def take(self, tx: Transaction, dag_id: str, run_id: str) -> bool:
        asked = tx.all(select(Question).where(Question.status == "open"))
        answered = bool(asked) and len(self.subjects) < _MOST_ANSWERS and super().take(tx, dag_id, run_id)
        self.subjects += [question.subject for question in asked if question.status != "open"]
        # `simulate` refuses a line that is never met, and most programs ask nothing.
        was_met, self._is_met = self._is_met, True
        return answered or not was_met


class Simulated:
    def run(self, body: Callable[[], Any]) -> Ending:
        def program() -> Any:
            return body()

        with DAG("oracle") as dag:
            cast("Any", task).blockable(retry=_RETRY)(program)()
        approver = _ApproveAll()
        run = simulate(dag, approver, stop_after=_PATIENCE)
        reason = run.reasons.get("program")
        state: State = "stuck"
        if run.state in ("success", "failed"):
            state = cast("State", run.state)
        elif reason and reason.needs_person and reason is not Reason.HUMAN_APPROVAL_REQUIRED:
            state = "needs_person"
        return Ending(state, run.results.get("program"), tuple(approver.subjects), run.timeline)

    def kill(self) -> NoReturn:
        cast("Line", task_runner.SUPERVISOR_COMMS).kill()
