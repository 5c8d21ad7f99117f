"""Airflow's Required Actions. A task has one row there, which each of our questions takes over in turn."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from airflow._shared.timezones.timezone import utcnow
from airflow.models.hitl import HITLDetail
from airflow.models.taskinstance import TaskInstance as TI
from airflow.utils.sqlalchemy import with_row_locks
from sqlalchemy import delete, insert, select, update

from airflow_blocked.provider.metadata.lookups import Lookups, at
from airflow_blocked.provider.metadata.views import Address

_COMMENT = {
    "comment": {"value": None, "description": None, "schema": {"type": ["string", "null"]}, "source": "task"}
}


class Requests(Lookups):
    def _request(self, address: Address, options: Sequence[str], *, lock: bool = False) -> Any:
        """The task's row, if it shows these options. With ``lock``, only if nobody else holds it."""
        task_id = select(TI.id).where(at(address)).scalar_subquery()
        query = select(HITLDetail.__table__).where(HITLDetail.ti_id == task_id)
        row = self.session.execute(
            with_row_locks(query, self.session, skip_locked=True) if lock else query
        ).first()
        return row if row and row.options == list(options) else None

    def show_request(
        self,
        address: Address,
        options: Sequence[str],
        subject: str,
        body: str | None,
        approvers: Sequence[tuple[str, str]],
    ) -> None:
        if self._request(address, options):
            return
        task_id = self.session.scalar(select(TI.id).where(at(address)))
        self.session.execute(delete(HITLDetail).where(HITLDetail.ti_id == task_id))
        assignees = [{"id": user_id, "name": name} for user_id, name in approvers]
        row = {"options": list(options), "subject": subject, "body": body, "assignees": assignees}
        self.session.execute(insert(HITLDetail).values(ti_id=task_id, params=_COMMENT, multiple=False, **row))

    def answer_to(self, address: Address, options: Sequence[str]) -> tuple[str, str, str | None] | None:
        """The option that a person has chosen, their name and their comment."""
        row = self._request(address, options)
        if not (row and row.responded_by and row.chosen_options):
            return None
        comment = (row.params_input or {}).get("comment")
        return row.chosen_options[0], row.responded_by["name"], None if comment is None else str(comment)

    def give_answer(
        self, address: Address, options: Sequence[str], choice: str, by: str | None, comment: str | None
    ) -> bool:
        """False if someone else has answered, or is answering."""
        row = self._request(address, options, lock=True)
        if row is None or row.responded_at:
            return False
        answer = update(HITLDetail).where(HITLDetail.ti_id == row.ti_id)
        who = {"responded_by": {"id": by, "name": by}} if by else {}
        self.session.execute(
            answer.values(
                responded_at=utcnow(), chosen_options=[choice], params_input={"comment": comment}, **who
            )
        )
        return True

    def close_request(self, address: Address, options: Sequence[str]) -> bool:
        """Have Airflow refuse any further answer. False if one is on its way."""
        row = self._request(address, options)
        return (
            row is None
            or bool(row.responded_at)
            or self.give_answer(address, options, options[-1], None, None)
        )
