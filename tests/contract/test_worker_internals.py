"""What the guard relies on in the Task SDK, beyond its public API, so that an upgrade fails here."""

import inspect
from datetime import timedelta
from uuid import uuid4

import pytest
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, BaseOperator, Connection, TaskGroup, Variable, task
from airflow.sdk.api.datamodels._generated import TIRunContext
from airflow.sdk.exceptions import AirflowRuntimeError, ErrorType
from airflow.sdk.execution_time import comms, task_runner

from airflow_blocked.core.protocol import Enter
from airflow_blocked.core.verdict import Credential
from airflow_blocked.provider import channel, redaction, runner, secrets, tasks


def bash(**given):
    return BashOperator(task_id=uuid4().hex, bash_command="true", **given)


def test_an_operator_keeps_its_arguments_where_we_change_them():
    with DAG("fields"):
        every = [bash(), BashOperator.partial(task_id="mapped").expand(bash_command=["true"])]
    for operator in every:
        tasks.fields_of(operator).update(retries=9, retry_policy="ours", retry_delay=timedelta(1))
        assert (operator.retries, operator.retry_policy, operator.retry_delay) == (9, "ours", timedelta(1))


def test_unmapping_builds_the_operator_class_with_the_retry_policy():
    class Other(BashOperator):
        pass

    with DAG("unmap"):
        mapped = BashOperator.partial(task_id="mapped", retry_policy="ours").expand(bash_command=["true"])
    mapped.operator_class = Other
    operator = mapped.unmap({"bash_command": "true"})
    assert (type(operator), operator.retry_policy) == (Other, "ours")


def test_an_operator_remembers_whether_retries_were_given():
    assert tasks.retries_were_given(bash(retries=0))
    assert tasks.retries_were_given(bash(default_args={"retries": 0}))
    assert not tasks.retries_were_given(bash())


@pytest.mark.parametrize("others", [{}, {"owner": "ops", "pool": "small", "email": "ops@example.com"}])
@pytest.mark.parametrize("given", [{}, {"retries": 0}, {"default_args": {"retries": 0}}])
def test_a_mapped_operator_shows_whether_retries_were_given(given, others):
    with DAG("given"):
        mapped = BashOperator.partial(task_id="mapped", **others, **given).expand(bash_command=["true"])
    assert tasks.retries_were_given(mapped) == bool(given)


def test_the_defaults_we_compare_with_are_an_operators():
    assert (bash().retries, bash().retry_delay) == (tasks.DEFAULT_RETRIES, tasks.DEFAULT_RETRY_DELAY)


def test_default_args_merge_from_the_dag_inwards():
    with DAG("merge", default_args={"a": 1, "b": 1, "c": 1}) as dag:
        group = TaskGroup("group", default_args={"b": 2, "c": 2})
    assert tasks.default_args(dag, group, {"c": 3}) == {"a": 1, "b": 2, "c": 3}


def test_an_operator_class_lists_its_arguments():
    assert tasks.takes_argument(BashOperator, "bash_command")
    assert tasks.takes_argument(BashOperator, "retries")
    assert not tasks.takes_argument(BashOperator, "needs")


def test_only_an_empty_operator_never_runs():
    assert tasks.never_runs(EmptyOperator(task_id="empty"))
    assert not tasks.never_runs(bash())


@pytest.mark.parametrize("method", ["expand", "expand_kwargs"])
def test_a_decorator_maps_through_expand(monkeypatch, method):
    monkeypatch.setattr(tasks.TaskDecorator, "_expand", lambda self, expand_input, *, strict: "ours")
    decorated = task(lambda number: number)
    mapped = decorated.expand(number=[1]) if method == "expand" else decorated.expand_kwargs([{"number": 1}])
    assert mapped == "ours"


def test_templates_are_rendered_in_the_method_that_we_override(monkeypatch):
    seen = []
    monkeypatch.setattr(BashOperator, "_do_render_template_fields", lambda self, *args: seen.append(args[:3]))
    operator, context = bash(), {"ds": "today"}
    operator.render_template_fields(context)
    assert seen == [(operator, operator.template_fields, context)]


def test_the_pre_execute_hook_can_be_taken_and_run():
    seen = []
    operator = bash(pre_execute=seen.append)
    context = {"task": operator}
    runner.run_hook(runner.take_pre_execute_hook(operator), context)
    assert seen == [context]
    assert runner.take_pre_execute_hook(operator) is None


def test_resume_execution_takes_what_we_pass():
    parameters = inspect.signature(BaseOperator.resume_execution).parameters
    assert list(parameters) == ["self", "next_method", "next_kwargs", "context"]


def test_a_running_task_instance_says_where_it_resumes():
    operator = bash()
    start = TIRunContext.model_construct(next_method="collect", next_kwargs={"job": 1})
    ti = task_runner.RuntimeTaskInstance.model_construct(task=operator, _ti_context_from_server=start)
    assert runner.in_dag_processor(ti)
    ti.state = "running"
    assert runner.is_running(operator, {"ti": ti})
    assert runner.resumed_with(ti) == ("collect", {"job": 1})


def test_every_lookup_of_a_secret_asks_the_cache(monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_CRM", "http://crm")
    monkeypatch.setenv("AIRFLOW_VAR_REGION", "north")
    seen = {}
    with secrets.noting_reads(seen):
        assert (Connection.get("crm").host, Variable.get("region")) == ("crm", "north")
    assert list(seen) == [Credential("connection", "crm"), Credential("variable", "region")]


def test_the_masker_hides_what_it_was_told():
    from airflow.sdk._shared.secrets_masker import mask_secret

    mask_secret(secret := uuid4().hex)
    assert redaction.safe_text(f"Refused {secret}.") == "Refused ***."


def test_the_supervisor_relays_a_refusal_in_the_shape_that_we_read(monkeypatch):
    class Supervisor:
        def send(self, message):
            detail = {"status_code": 409, "detail": {"detail": {"blocked_refusal": "No."}}}
            raise AirflowRuntimeError(comms.ErrorResponse(error=ErrorType.API_SERVER_ERROR, detail=detail))

    monkeypatch.setattr(task_runner, "SUPERVISOR_COMMS", Supervisor(), raising=False)
    with pytest.raises(channel.LedgerRefused, match="No"):
        channel.Channel(uuid4()).ask(Enter(), None, ())
