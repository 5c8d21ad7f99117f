"""What Airflow 3.4 adds: loops, and a retry policy that reschedules."""

from datetime import timedelta

import pytest
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, ExceptionRetryPolicy, RetryAction, RetryRule, TaskGroup, task, task_group

from airflow_blocked import Plan, Retry, blockable
from airflow_blocked.provider.release import SINCE_3_4
from airflow_blocked.testing import NotSimulated

pytestmark = pytest.mark.skipif(not SINCE_3_4, reason="needs Airflow 3.4")


def looping(add_task):
    @task_group
    def again():
        with TaskGroup("inner"):
            add_task()

    with DAG("looping") as dag:
        again.loop(max_iterations=2)
    return dag


def plain():
    BashOperator(task_id="work", bash_command="true")


@pytest.mark.parametrize(
    "add_task",
    [
        lambda: task.blockable(lambda: None, task_id="work")(),
        lambda: task.blockable(lambda number: None, task_id="work").expand(number=[1]),
        lambda: blockable(BashOperator)(task_id="work", bash_command="true"),
        lambda: blockable(BashOperator).partial(task_id="work").expand(bash_command=["true"]),
    ],
)
def test_a_task_in_a_loop_cannot_be_guarded(add_task):
    with pytest.raises(ValueError, match=r"work' is in the loop 'again'"):
        looping(add_task)


def test_a_dag_with_a_loop_cannot_have_a_plan_or_be_simulated(simulate):
    with pytest.raises(ValueError, match="is in the loop 'again'"):
        Plan().apply(looping(plain))
    with pytest.raises(NotSimulated, match="the loop 'again'"):
        simulate(looping(plain))


@pytest.mark.parametrize("in_hook", [False, True])
@pytest.mark.parametrize(("errors", "state"), [(2, "success"), (3, "failed")])
@pytest.mark.parametrize("adopted", [False, True])
def test_a_policy_that_reschedules_spends_no_retry_up_to_its_limit(simulate, adopted, errors, state, in_hook):
    calls = []

    def flaky(*_):
        calls.append(None)
        if len(calls) <= errors:
            raise KeyError("Not yet.")

    class Hooked(BashOperator):
        def execute(self, context):
            return None if in_hook else flaky()

        def post_execute(self, context, result=None):
            return flaky() if in_hook else None

    rule = RetryRule(KeyError, RetryAction.RESCHEDULE, timedelta(hours=1), max_reschedules=2)
    given = {"task_id": "work", "bash_command": "", "retry_policy": ExceptionRetryPolicy([rule])}
    with DAG("rescheduling") as dag:
        Hooked(**given) if adopted else blockable(Hooked)(retry=Retry(attempts=1), **given)

    run = simulate(Plan().apply(dag))

    assert (run.state, len(calls), run.retries) == (state, 3, {"work": 0})
    assert run.elapsed // timedelta(hours=1) == 2
