"""Driving a running Airflow as its users do, and reading its own tables."""

from __future__ import annotations

import fcntl
import json
from collections.abc import Callable
from functools import cached_property
from typing import Any
from uuid import uuid4

import httpx
import sqlalchemy

from harness.stack import PASSWORD, Stack
from harness.waiting import until

PARKED = ("deferred", "up_for_reschedule", "awaiting_input")
_CURRENT_TRIES = "(select *, region_index as map_index from task_instance where working_set)"
#: Queries name tables as Airflow 3.3 has them. These stand in for them where each try has its own rows.
_SINCE_3_4 = {
    "task_instance": f"{_CURRENT_TRIES} t",
    "xcom": f"xcom_v2 x join {_CURRENT_TRIES} t on t.id = x.task_instance_id",
}


class Client:
    def __init__(self, stack: Stack) -> None:
        self.stack = stack
        self.engine = sqlalchemy.create_engine(
            stack.env["AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"], pool_pre_ping=True
        )
        #: Runs ``airflow blocked`` and returns what it prints.
        self.cli: Callable[..., str] = lambda *arguments: stack.airflow("blocked", *arguments).stdout

    def login(self, user: str) -> httpx.Client:
        # The server closes idle connections, at times just as one is reused.
        limits = httpx.Limits(max_keepalive_connections=0)
        http = httpx.Client(base_url=self.stack.url, timeout=120, trust_env=False, limits=limits)
        token = http.post("/auth/token", json={"username": user, "password": PASSWORD}).json()["access_token"]
        http.headers["Authorization"] = f"Bearer {token}"
        return http

    @cached_property
    def http(self) -> httpx.Client:
        return self.login("admin")

    def request(self, method: str, path: str, body: Any = None) -> httpx.Response:
        if self.engine.name != "sqlite" or method == "GET":
            return self.http.request(method, path, json=body)
        # Airflow writes its audit log on its event loop, which on SQLite stands still, and then fails the
        # request, while another one has yet to commit.
        with (self.stack.home / "rest.lock").open("w") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            answers = (self.http.request(method, path, json=body) for _ in range(20))
            return next(answer for answer in answers if answer.status_code != 500)

    def rest(self, method: str, path: str, body: Any = None) -> Any:
        response = self.request(method, f"/api/v2{path}", body)
        if response.is_error:
            raise RuntimeError(f"{method} {path}: {response.status_code} {response.text}")
        return response.json() if response.content else None

    def sql(self, query: str, **parameters: Any) -> list[Any]:
        with self.engine.begin() as connection:
            result = connection.execute(sqlalchemy.text(query), parameters)
            return list(result) if result.returns_rows else []

    @cached_property
    def stand_ins(self) -> dict[str, str]:
        return _SINCE_3_4 if sqlalchemy.inspect(self.engine).has_table("xcom_v2") else {}

    def blocked(self, *arguments: str) -> Any:
        return json.loads(self.cli(*arguments, "-o", "json"))

    def connect(self, conn_id: str, port: int, **fields: Any) -> None:
        """Make or replace an HTTP Connection to a loopback port."""
        body = {"connection_id": conn_id, "conn_type": "http", "host": "127.0.0.1", "port": port, **fields}
        action = {"action": "create", "action_on_existence": "overwrite", "entities": [body]}
        self.rest("PATCH", "/connections", {"actions": [action]})

    def pause(self, dag_id: str, paused: bool = True) -> None:
        self.rest("PATCH", f"/dags/{dag_id}", {"is_paused": paused})

    def _is_parsed(self, dag_id: str) -> bool:
        if found := self.sql("select 1 from serialized_dag where dag_id = :dag_id", dag_id=dag_id):
            return bool(found)
        if errors := self.sql("select stacktrace from import_error"):
            raise RuntimeError(errors[0][0])
        return False

    def wait_until_parsed(self, dag_id: str) -> None:
        until(lambda: self._is_parsed(dag_id), f"{dag_id} to be parsed")

    def trigger(self, dag_id: str, **conf: Any) -> Run:
        self.wait_until_parsed(dag_id)
        self.pause(dag_id, False)
        run_id = f"run_{uuid4().hex[:8]}"
        self.rest(
            "POST", f"/dags/{dag_id}/dagRuns", {"dag_run_id": run_id, "logical_date": None, "conf": conf}
        )
        return Run(self, dag_id, run_id)


class Run:
    def __init__(self, airflow: Client, dag_id: str, run_id: str) -> None:
        self.airflow = airflow
        self.dag_id = dag_id
        self.run_id = run_id
        self.ids = (dag_id, run_id)
        self.path = f"/dags/{dag_id}/dagRuns/{run_id}"

    def select(self, columns: str, table: str, more: str = "") -> list[Any]:
        table = self.airflow.stand_ins.get(table, table)
        query = f"select {columns} from {table} where dag_id = :dag_id and run_id = :run_id {more}"
        return self.airflow.sql(query, dag_id=self.dag_id, run_id=self.run_id)

    @property
    def state(self) -> str:
        return str(self.select("state", "dag_run")[0].state)

    def tasks(self) -> dict[str, Any]:
        """By task id, with the map index in brackets."""
        rows = self.select("task_id, map_index, state, try_number, trigger_id, end_date", "task_instance")
        return {row.task_id if row.map_index < 0 else f"{row.task_id}[{row.map_index}]": row for row in rows}

    def states(self) -> dict[str, str | None]:
        return {label: row.state for label, row in self.tasks().items()}

    def tries(self, task_id: str | None = None) -> set[int]:
        """Their try numbers, less the tries that Airflow failed while they were parked, as a slow one may."""
        query = (
            "select n.task_id, n.try_number - (select count(*) from blocked_event e "
            "where e.node_id = n.id and e.kind = 'false_failure') as tries "
            "from blocked_node n join blocked_plan p on p.id = n.plan_id where p.run_id = :run_id"
        )
        return {
            row.tries for row in self.airflow.sql(query, run_id=self.run_id) if task_id in (None, row.task_id)
        }

    def launches(self) -> int:
        return len(self.select("id", "log", "and event = 'running'"))

    def until(self, condition: Callable[[], Any], what: str, timeout: float = 420) -> Any:
        try:
            return until(condition, what, timeout, every=0.4)
        except TimeoutError as error:
            raise TimeoutError(f"{error} in {self.ids}: {self.states()}") from None

    def wait(self, timeout: float = 420) -> str:
        """Until the run ends. Returns its state."""
        self.until(lambda: self.state in ("success", "failed"), "the end", timeout)
        return self.state

    def wait_for(self, label: str, *states: str) -> None:
        self.until(lambda: self.states().get(label) in states, f"{label} to be {states}")

    def wait_parked(self, count: int = 1) -> None:
        self.until(
            lambda: sum(state in PARKED for state in self.states().values()) >= count, f"{count} to park"
        )

    def blocks(self) -> list[dict[str, Any]]:
        return list(self.airflow.blocked("list", "-d", self.dag_id, "-r", self.run_id))

    def show(self, task_id: str | None = None, map_index: int = -1) -> dict[str, Any]:
        task = (task_id, f"--map-index={map_index}") if task_id else ()
        return dict(self.airflow.blocked("show", *self.ids, *task))

    def xcom(self, task_id: str, key: str = "return_value", map_index: int = -1) -> Any:
        path = f"{self.path}/taskInstances/{task_id}/xcomEntries/{key}?map_index={map_index}"
        return self.airflow.rest("GET", path)["value"]

    def log(self, task_id: str = "*") -> str:
        folder = self.airflow.stack.home / "logs" / f"dag_id={self.dag_id}" / f"run_id={self.run_id}"
        return "".join(path.read_text() for path in sorted(folder.glob(f"task_id={task_id}/**/*.log")))

    def clear(self, *task_ids: str, downstream: bool = False) -> None:
        body = {"dry_run": False, "only_failed": False, "dag_run_id": self.run_id, "task_ids": task_ids}
        self.airflow.rest(
            "POST", f"/dags/{self.dag_id}/clearTaskInstances", {**body, "include_downstream": downstream}
        )

    def mark(self, task_id: str, state: str) -> None:
        self.airflow.rest("PATCH", f"{self.path}/taskInstances/{task_id}", {"new_state": state})
