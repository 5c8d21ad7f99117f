"""Airflow's Required Actions. A task has one row there, which each of our questions takes over in turn."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from airflow._shared.timezones.timezone import utcnow
from airflow.models.hitl import HITLDetail
from airflow.models.taskinstance import TaskInstance as TI
from airflow.utils.sqlalchemy import with_row_locks
from sqlalchemy import delete, insert, select, update

from airflow_blocked.core.address import Address
from airflow_blocked.provider.metadata.attempts import OF_ALL_TRIES
from airflow_blocked.provider.metadata.lookups import Lookups, any_try_at, at

_COMMENT = {
    "comment": {"value": None, "description": None, "schema": {"type": ["string", "null"]}, "source": "task"}
}


class Requests(Lookups):
    def _request(self, address: Address, options: Sequence[str], *, lock: bool = False) -> Any:
        """The task's row, if it shows these options. With ``lock``, only if nobody else holds it."""
        # From 3.4 the row stays with the try that asked, which Airflow may since have failed.
        tries = select(TI.id).where(any_try_at(address))
        query = select(HITLDetail.__table__).where(HITLDetail.ti_id.in_(tries))
        query = with_row_locks(query, self.session, skip_locked=True) if lock else query
        rows = self.session.execute(query.execution_options(**OF_ALL_TRIES)).all()
        return next((row for row in rows if row.options == list(options)), None)

    def show_request(
        self,
        address: Address,
        options: Sequence[str],
        subject: str,
        body: str | None,
        approvers: Sequence[tuple[str, str]],
    ) -> None:
        task_id = self.session.scalar(select(TI.id).where(at(address)))
        if shown := self._request(address, options):
            if shown.ti_id == task_id:
                return
            # Unless it has been answered, or is being answered, it moves to this try.
            shown = self._request(address, options, lock=True)
            if shown is None or shown.responded_at:
                return
            self.session.execute(delete(HITLDetail).where(HITLDetail.ti_id == shown.ti_id))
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
