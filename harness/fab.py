"""The users of ``harness.users``, in FAB's auth manager."""

from __future__ import annotations

from harness.client import Client
from harness.stack import PASSWORD
from harness.users import OWN_DAG, USERS


def add_users(airflow: Client) -> None:
    def post(path: str, **body: object) -> None:
        response = airflow.http.post(f"/auth/fab/v1/{path}", json=body)
        if response.is_error:
            raise RuntimeError(f"{path}: {response.status_code} {response.text}")

    for name, role in USERS.items():
        roles = [name if name in OWN_DAG else role.capitalize(), *["Viewer"] * (name == "neighbour")]
        if dag_id := OWN_DAG.get(name):
            airflow.wait_until_parsed(dag_id)  # That makes the Dag a resource.
            resources = (f"DAG:{dag_id}", "DAG Runs", "Task Instances", "HITL Detail")
            actions = [
                {"action": {"name": action}, "resource": {"name": resource}}
                for resource in resources
                for action in ("can_read", "can_edit")
            ]
            post("roles", name=name, actions=actions)
        if name != "admin":
            person = {"username": name, "first_name": name, "last_name": "-", "email": f"{name}@example.org"}
            post("users", **person, password=PASSWORD, roles=[{"name": each} for each in roles])
