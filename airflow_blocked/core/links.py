"""Where things are in Airflow's UI."""

from __future__ import annotations

from urllib.parse import quote, urlsplit


def run_path(dag_id: str, run_id: str) -> str:
    return f"/dags/{quote(dag_id, safe='')}/runs/{quote(run_id, safe='')}"


class Links:
    def __init__(self, base: str) -> None:
        """``base`` is Airflow's address, or only the path of that."""
        self.base = base.rstrip("/")
        #: The path of the page itself, without Airflow's frame around it.
        self.root = f"{urlsplit(self.base).path}/blocked"

    def board(self, path: str = "/") -> str:
        # Airflow gives its frame all that follows the view's name, as a path from the host's root.
        return f"{self.base}/plugin/blocked{self.root}{path}"

    def cause(self, cause_id: str) -> str:
        return self.board(f"/causes/{cause_id}")

    def dag(self, dag_id: str) -> str:
        return f"{self.base}/dags/{quote(dag_id, safe='')}/plugin/blocked-dag"

    def run(self, dag_id: str, run_id: str) -> str:
        return f"{self.base}{run_path(dag_id, run_id)}/plugin/blocked-run"

    def log(self, dag_id: str, run_id: str, task_id: str, map_index: int) -> str:
        mapped = f"/mapped/{map_index}" if map_index >= 0 else ""
        return f"{self.base}{run_path(dag_id, run_id)}/tasks/{quote(task_id, safe='')}{mapped}"

    def task(self, dag_id: str, run_id: str, task_id: str, map_index: int) -> str:
        return f"{self.log(dag_id, run_id, task_id, map_index)}/plugin/blocked-task"
