"""Airflow's auth manager, asked as Airflow's own routes ask it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.base_auth_manager import BaseAuthManager
from airflow.api_fastapi.auth.managers.models.base_user import BaseUser
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity, DagDetails
from airflow.api_fastapi.core_api.security import GetUserDep

from airflow_blocked.ledger.transaction import Transaction

__all__ = ["GetUserDep", "Permissions", "Thing"]

Thing = Literal["task instances", "runs", "required actions"]
_ENTITIES = {
    "task instances": DagAccessEntity.TASK_INSTANCE,
    "runs": DagAccessEntity.RUN,
    "required actions": DagAccessEntity.HITL_DETAIL,
}


class Permissions:
    """Of one user, for one request. An auth manager may ask a remote service, so each answer is kept."""

    def __init__(self, user: BaseUser, tx: Transaction) -> None:
        self.user_name: str = user.get_name()
        self._user = user
        self._tx = tx
        self._manager: BaseAuthManager[BaseUser] = get_auth_manager()
        self._answers: dict[object, bool] = {}

    def readable_dags(self) -> frozenset[str]:
        return frozenset(self._manager.get_authorized_dag_ids(user=self._user, session=self._tx.session))

    def allow(self, method: Literal["GET", "PUT"], thing: Thing, dag_id: str | None) -> bool:
        question = (method, thing, dag_id)
        if question not in self._answers:
            details = DagDetails(id=dag_id, team_name=self._tx.airflow.team(dag_id) if dag_id else None)
            self._answers[question] = self._manager.is_authorized_dag(
                method=method, access_entity=_ENTITIES[thing], details=details, user=self._user
            )
        return self._answers[question]

    def is_among(self, approvers: Sequence[tuple[str, str]]) -> bool:
        # One who is given by name alone has it as their id too. FAB's ids are numbers.
        ids = {self._user.get_id() if each == (self.user_name,) * 2 else each[0] for each in approvers}
        return self._manager.is_authorized_hitl_task(assigned_users=ids, user=self._user)
