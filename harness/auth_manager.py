"""Airflow's simple auth manager, with permissions for single Dags as FAB's and Keycloak's have them."""

from __future__ import annotations

from typing import Any

from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager

from harness.users import OWN_DAG


class PerDagAuthManager(SimpleAuthManager):
    def is_authorized_dag(
        self, *, method: Any, user: Any, access_entity: Any = None, details: Any = None
    ) -> bool:
        own, dag_id = OWN_DAG.get(user.get_id()), details and details.id
        only_reads = method == "GET" and (dag_id is None or user.get_id() == "neighbour")
        return (own in (None, dag_id) or only_reads) and super().is_authorized_dag(
            method=method, user=user, access_entity=access_entity, details=details
        )
