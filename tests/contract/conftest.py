import os
from pathlib import Path
from uuid import uuid4

import pytest
import sqlalchemy

from harness.template import copy_migrated


@pytest.fixture
def engine(tmp_path):
    """A migrated database that only this test uses."""
    engine = sqlalchemy.create_engine(
        f"sqlite:///{copy_migrated(Path(os.environ['AIRFLOW_HOME']), tmp_path)}"
    )
    yield engine
    engine.dispose()


@pytest.fixture
def add_task(engine):
    """Add a task instance, in a run of its own, and return its id."""
    from airflow.models.dagrun import DagRun
    from airflow.models.taskinstance import TaskInstance
    from airflow.sdk.timezone import utcnow
    from airflow.utils.types import DagRunTriggeredByType

    def add(run_id="run", state="running", triggered_by=DagRunTriggeredByType.CLI, **columns):
        ids, ti_id = {"dag_id": "dag", "run_id": run_id}, uuid4()
        run = {"run_type": "manual", "state": "running", "triggered_by": triggered_by, "run_after": utcnow()}
        task = {"task_id": "work", "state": state, "try_number": 1, "max_tries": 10, "pool": "default_pool"}
        with engine.begin() as connection:
            connection.execute(DagRun.__table__.insert().values(**ids, **run))
            connection.execute(TaskInstance.__table__.insert().values(id=ti_id, **ids, **task, **columns))
        return ti_id

    return add
