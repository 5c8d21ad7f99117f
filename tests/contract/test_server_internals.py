"""What the ledger relies on in Airflow's core, beyond its public API, so that an upgrade fails here."""

import inspect
from datetime import datetime, timedelta, timezone

import pytest
from airflow.configuration import conf
from airflow.jobs.job import Job
from airflow.models.taskinstance import TaskInstance
from airflow.models.taskreschedule import TaskReschedule
from airflow.models.trigger import Trigger
from sqlalchemy import select, text
from sqlalchemy.orm import Session

from airflow_blocked import Plan, SignalTrigger
from airflow_blocked.provider import bootstrap, marks
from airflow_blocked.provider.metadata import Metadata, sweeps

pytestmark = pytest.mark.xdist_group("contract")

ADDRESS = ("dag", "run", "work", -1)
LATER = datetime(2100, 1, 1, tzinfo=timezone.utc)


@pytest.fixture
def metadata(engine):
    with Session(engine) as session:
        yield Metadata(session)


def test_our_backend_is_chosen_by_the_policy_entry_point():
    from airflow.settings import get_policy_plugin_manager

    assert get_policy_plugin_manager().is_registered(bootstrap)
    assert conf.get("state_store", "backend") == bootstrap.BACKEND


def test_the_listeners_hooks_are_airflows():
    from airflow.listeners.listener import get_listener_manager

    from airflow_blocked.provider.listener import Listener

    for name, hook in inspect.getmembers(Listener(), inspect.ismethod):
        spec = getattr(get_listener_manager().hook, name).spec
        assert set(inspect.signature(hook).parameters) <= set(spec.argnames)


def test_the_scheduler_is_known_by_its_commands_module():
    from importlib.util import find_spec

    assert find_spec("airflow.cli.commands.scheduler_command")


def test_the_scheduler_logs_a_stuck_task_under_the_event_that_we_search_for():
    from airflow.jobs import scheduler_job_runner

    assert f'"{sweeps.STUCK_EVENT}"' in inspect.getsource(scheduler_job_runner)


def test_the_guards_mark_survives_serialization():
    from airflow.providers.standard.operators.bash import BashOperator
    from airflow.sdk import DAG
    from airflow.serialization.serialized_objects import DagSerialization

    with DAG("marked") as dag:
        BashOperator(task_id="plain", bash_command="true")
        BashOperator.partial(task_id="mapped").expand(bash_command=["true"])
    tasks = DagSerialization.from_dict(DagSerialization.to_dict(Plan().apply(dag))).tasks
    assert [marks.GUARD_MARK in task.template_fields_renderers for task in tasks] == [True, True]


@pytest.mark.parametrize("part", ["scheduler", "triggerer"])
def test_a_part_of_airflow_is_known_by_its_heartbeat(metadata, part):
    from airflow.jobs.scheduler_job_runner import SchedulerJobRunner
    from airflow.jobs.triggerer_job_runner import TriggererJobRunner

    assert not Metadata(metadata.session).is_running(part)
    runner = {"scheduler": SchedulerJobRunner, "triggerer": TriggererJobRunner}[part]
    job = Job.__table__.insert().values(job_type=runner.job_type, state="running", latest_heartbeat=LATER)
    metadata.session.execute(job)
    assert metadata.is_running(part)


def test_a_deferred_task_has_a_timer_and_can_be_woken(metadata, add_task):
    add_task(state="deferred", trigger_id=1)
    assert metadata.set_timer(ADDRESS, LATER)
    assert metadata.wake(ADDRESS)
    columns = (
        TaskInstance.state,
        TaskInstance.try_number,
        TaskInstance.trigger_id,
        TaskInstance.trigger_timeout,
    )
    assert metadata.session.execute(select(*columns)).one() == ("scheduled", 1, None, LATER)


def test_airflow_reads_the_reschedule_date_that_we_move(metadata, add_task):
    ti_id = add_task(state="up_for_reschedule")
    metadata.session.add_all(TaskReschedule(ti_id, LATER, LATER, LATER) for _ in range(2))
    assert metadata.set_timer(ADDRESS, LATER - timedelta(1))
    latest = metadata.session.scalar(
        TaskReschedule.stmt_for_task_instance(metadata.session.get(TaskInstance, ti_id), descending=True)
    )
    assert latest.reschedule_date == LATER - timedelta(1)


def test_airflow_obeys_the_retry_delay_that_we_override(metadata, add_task):
    from airflow.serialization.definitions.baseoperator import SerializedBaseOperator

    ti_id = add_task(state="up_for_retry", end_date=datetime.now(timezone.utc))
    metadata.retry_now(metadata.task(ADDRESS))
    ti = metadata.session.get(TaskInstance, ti_id)
    ti.task = SerializedBaseOperator(task_id="work")
    assert ti.next_retry_datetime() <= datetime.now(timezone.utc)


def test_an_event_submitted_for_a_trigger_resumes_its_task(metadata, add_task):
    add_task(state="deferred", trigger_id=1, next_method="go_on")
    metadata.session.add(Trigger.from_object(SignalTrigger("go")))
    assert [each[:4] for each in metadata.signal_triggers()] == [(1, "dag", "run", "go")]
    metadata.fire_trigger(1, {"payload": 7})
    ti = metadata.session.scalar(select(TaskInstance))
    assert (ti.state, ti.next_kwargs) == ("scheduled", {"event": {"payload": 7}})


def test_a_failed_task_can_be_put_back(metadata, add_task):
    add_task(state="failed")
    failed = metadata.task(ADDRESS)
    assert metadata.put_back(failed)
    again = metadata.task(ADDRESS)
    assert (again.state, again.try_number) == ("up_for_retry", failed.try_number)
    assert again.id != failed.id
    assert metadata.tasks("dag", "run") == [again]


def test_a_cleared_task_is_one_task_that_has_not_begun_its_next_try(metadata, add_task):
    add_task(state="success")
    assert metadata.clear_if_ended(ADDRESS)
    assert [(task.state, task.try_number) for task in metadata.tasks("dag", "run")] == [(None, 1)]


def test_an_answer_outlives_the_try_that_asked(metadata, add_task):
    add_task(state="failed")
    metadata.session.execute(text("pragma foreign_keys = on"))  # As Airflow has it.
    options = ("Yes", "No")
    metadata.show_request(ADDRESS, options, "Ship?", None, ())
    assert metadata.give_answer(ADDRESS, options, "Yes", "admin", None)
    assert metadata.put_back(metadata.task(ADDRESS))
    assert metadata.answer_to(ADDRESS, options) == ("Yes", "admin", None)


def test_a_queued_callback_names_its_try_where_we_look(metadata, add_task):
    from airflow.api_fastapi.execution_api.datamodels.taskinstance import TaskInstance as Named
    from airflow.callbacks.callback_requests import TaskCallbackRequest
    from airflow.models.db_callback_request import DbCallbackRequest

    ti_id = add_task()
    for try_number in (1, 2):
        ti = Named(
            id=ti_id, dag_id="dag", run_id="run", task_id="work", try_number=try_number, dag_version_id=ti_id
        )
        request = TaskCallbackRequest(filepath="dag.py", bundle_name="dags", bundle_version=None, ti=ti)
        metadata.session.add(DbCallbackRequest(priority_weight=1, callback=request))
    metadata.drop_alerts(metadata.task(ADDRESS))
    left = metadata.session.scalars(select(DbCallbackRequest))
    assert [each.get_callback_request().ti.try_number for each in left] == [2]
