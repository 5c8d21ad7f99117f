"""
The board's lists against Airflow's own list of task instances, over HTTP, 50 rows a page.

One real blocked run is copied until 10,000 are open. Each has a cause of its own, which is the most that
there can be to sort. Airflow has only those 10,000 task instances to list, and no history.
"""

from __future__ import annotations

import os
from functools import partial
from unittest.mock import patch

import sqlalchemy

from benchmarks.results import Row
from benchmarks.rig import airflow_with
from benchmarks.turns import in_turns
from harness.client import Client

OPEN_BLOCKS, ENDED_BLOCKS_EACH, HISTORY_EACH = 10_000, 10, 100
ROUNDS = 40
OURS = {"REST, blocks": "/blocked/api/blocks", "REST, causes": "/blocked/api/causes", "The page": "/blocked/"}
THEIRS = (
    "/api/v2/dags/~/dagRuns/~/taskInstances?limit=50",
    "/api/v2/dags/~/dagRuns/~/taskInstances?limit=50&state=deferred",
)


def copy(airflow: Client, table: str, first: int, last: int, times: int = 1, **changes: str) -> None:
    """Copy the table's oldest row for each number ``n``. ``changes`` are SQL."""
    names = [column["name"] for column in sqlalchemy.inspect(airflow.engine).get_columns(table)]
    names = [name for name in names if name != "id" or "id" in changes]
    values = ", ".join(changes.get(name, f'model."{name}"') for name in names)
    oldest = "run_id" if table == "task_instance" else "id"
    airflow.sql(
        f"""insert into {table} ("{'", "'.join(names)}") select {values} """
        f"from (select * from {table} order by {oldest} limit 1) model, "
        f"generate_series({first}, {last}) n, generate_series(1, {times}) k"
    )


def grow(airflow: Client, first: int, last: int) -> None:
    run_id, key, older = "'seeded_' || n", "md5(n::text)", "- n * interval '1 second'"
    shuffled = f"- mod(n * 7919, {OPEN_BLOCKS}) * interval '1 second'"
    copy(airflow, "dag_run", first, last, run_id=run_id)
    copy(airflow, "task_instance", first, last, id="gen_random_uuid()", run_id=run_id, trigger_id="null")
    copy(airflow, "blocked_plan", first, last, id="n", key=key, lineage=key, run_id=run_id)
    copy(airflow, "blocked_node", first, last, id="n", plan_id="n", launch=key)
    cause = {"id": "n", "plan_id": "n", "key": key, "open_key": key, "sla_at": f"model.sla_at {shuffled}"}
    copy(airflow, "blocked_cause", first, last, **cause)
    ended = {"ended_at": "model.since", "since": f"model.since {older}", "parked_at": "null"}
    copy(airflow, "blocked_block", first, last, ENDED_BLOCKS_EACH, node_id="n", cause_id="n", **ended)
    copy(airflow, "blocked_block", first, last, node_id="n", cause_id="n")
    copy(airflow, "blocked_event", first, last, HISTORY_EACH, plan_id="n", node_id="n", cause_id="n")
    with airflow.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        connection.exec_driver_sql("vacuum analyze")


def count_queries(airflow: Client) -> int:
    """Of both lists together."""
    with patch.dict(os.environ, airflow.stack.env):
        from sqlalchemy.orm import Session

        from airflow_blocked.ledger import queries
        from airflow_blocked.provider import database

        statements: list[object] = []
        with airflow.engine.connect() as connection, Session(connection) as session:
            tx = database.within(session)
            sqlalchemy.event.listen(
                connection, "before_cursor_execute", lambda *each: statements.append(each)
            )
            for query in (queries.open_causes, queries.blocked_tasks):
                query(tx, queries.Reach(frozenset({"board"})), queries.Filter(), queries.Window())
    return len(statements)


def get(airflow: Client, path: str) -> None:
    airflow.http.get(path).raise_for_status()


def run() -> list[Row]:
    with airflow_with("board.py") as (airflow, _):
        airflow.trigger("board").wait_parked()
        airflow.stack.stop(["scheduler", "dag-processor"], kill=True)
        # As if another API server ran the watchdog, so that only the lists are timed.
        airflow.sql("update blocked_lease set holder = 'other', expires_at = expires_at + interval '1 day'")
        grow(airflow, 2, 10)
        with_few = count_queries(airflow)
        grow(airflow, 11, OPEN_BLOCKS)
        for path in (OURS["REST, causes"], OURS["REST, blocks"], *THEIRS):
            if (total := airflow.http.get(path).json()["total_entries"]) != OPEN_BLOCKS:
                raise RuntimeError(f"{path} lists {total}.")
        times = in_turns({path: partial(get, airflow, path) for path in (*OURS.values(), *THEIRS)}, ROUNDS)
        theirs = min((times[path] for path in THEIRS), key=sum)
        return [
            *(
                Row(f"{name}: 50 of 10,000", "Airflow's task list", times[path], theirs, "ms", 0.5)
                for name, path in OURS.items()
            ),
            Row(
                "Both lists, of 10,000 blocks",
                "those of 10",
                [count_queries(airflow)],
                [with_few],
                "queries",
                1,
            ),
        ]
