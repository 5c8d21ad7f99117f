import io
import os
from contextlib import redirect_stdout

import pytest

from harness.client import Client
from harness.stack import Stack
from harness.waiting import until


def run_cli(*arguments):
    """Airflow's own parser and commands, without the seconds that a new process takes."""
    from airflow.cli.cli_parser import get_parser

    args = get_parser().parse_args(["blocked", *arguments])
    with redirect_stdout(io.StringIO()) as printed:
        args.func(args)
    return printed.getvalue()


@pytest.fixture(scope="session")
def airflow():
    stack = Stack({name: value for name, value in os.environ.items() if name.startswith("AIRFLOW")})
    (stack.home / "wanted").touch()
    until((stack.home / "started").exists, "the shared Airflow", timeout=600)
    assert not (problem := (stack.home / "started").read_text()), problem
    client = Client(stack)
    client.cli = run_cli
    return client


@pytest.fixture
def start(airflow, service):
    """Trigger a Dag whose tasks call this test's fake service."""
    runs = []

    def trigger(dag_id, **conf):
        runs.append(airflow.trigger(dag_id, url=service.url, **conf))
        return runs[-1]

    yield trigger
    for run in runs:
        if run.select("id", "dag_run", "and state in ('queued', 'running')"):
            airflow.rest("PATCH", run.path, {"state": "failed"})


@pytest.fixture
def fail_falsely(airflow):
    """Do to a run's only task what the scheduler does on a state mismatch, with or without our listener."""
    from airflow.listeners.listener import get_listener_manager
    from airflow.models.dagbag import DBDagBag
    from airflow.models.taskinstance import TaskInstance
    from airflow.utils.session import create_session
    from sqlalchemy import select

    from airflow_blocked.provider.listener import Listener

    def fail(run, heard=False):
        listener = Listener() if heard else object()
        get_listener_manager().add_listener(listener)
        try:
            with create_session() as session:
                ti = session.scalar(select(TaskInstance).where(TaskInstance.run_id == run.run_id))
                ti.task = DBDagBag().get_dag_for_run(ti.dag_run, session=session).get_task(ti.task_id)
                ti.handle_failure(error="state mismatch", session=session)
        finally:
            get_listener_manager().pm.unregister(listener)

    return fail
