"""A node that only waits for a person."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from airflow_blocked.core import values
from airflow_blocked.core.values import Duration
from airflow_blocked.operators.guard import Guard
from airflow_blocked.runtime.durable import answers
from airflow_blocked.runtime.durable.answers import Approver


class ApprovalGateOperator(Guard):
    """
    Succeeds when a person approves, and fails if they reject or ``timeout`` passes.

    Its arguments are those of ``approve``, whose key is the task id, and the node settings. Its result
    says who approved, when, and with what comment.
    """

    template_fields: Sequence[str] = ("subject", "body")
    ui_color = "#f5e6c8"

    def __init__(
        self,
        *,
        subject: str,
        body: str | None = None,
        approvers: Approver | Iterable[Approver] | None = None,
        timeout: Duration | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.subject = subject
        self.body = body
        self.approvers = [
            {"id": user_id, "name": name} for user_id, name in answers.parse_approvers(approvers)
        ]
        self.timeout = values.optional_duration("timeout", timeout)

    def execute(self, context: Any) -> dict[str, str | None]:
        given = answers.approve(self.task_id, self.subject, self.body, self.approvers or None, self.timeout)
        return {"by": given.by, "at": given.at.isoformat(), "comment": given.comment}
