from datetime import timedelta

import pytest
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, BaseOperator, TaskGroup, task

from airflow_blocked import Plan, Retry, blockable
from airflow_blocked.operators.policy import policy_of


def function(number):
    return number


def forms(operator, decorator):
    return {
        "classic": lambda **given: operator(task_id="t", bash_command="true", **given),
        "mapped": lambda **given: operator.partial(task_id="t", **given).expand(bash_command=["true"]),
        "decorated": lambda **given: decorator(function, **given)(1).operator,
        "decorated_mapped": lambda **given: decorator(function, **given).expand(number=[1]).operator,
    }


@pytest.fixture(params=forms(None, None))
def guarded(request):
    return forms(blockable(BashOperator), task.blockable)[request.param]


@pytest.fixture(params=forms(None, None))
def stock(request):
    return forms(BashOperator, task)[request.param]


def node(operator):
    return policy_of(operator).node


@pytest.mark.parametrize(
    ("defaults", "given", "attempts"),
    [
        ({}, {}, 3),
        ({}, {"retries": 0}, 1),
        ({}, {"retries": 4}, 5),
        ({}, {"retry": Retry(attempts=7)}, 7),
        ({"retries": 4}, {}, 5),
        ({"retry": Retry(attempts=7)}, {}, 7),
        ({"retries": 4}, {"retry": Retry(attempts=7)}, 7),
        ({"retry": Retry(attempts=7)}, {"retries": 4}, 5),
        ({"retry": Retry(attempts=7), "retries": 4}, {}, 7),
    ],
)
def test_the_nearest_setting_gives_the_attempts(guarded, defaults, given, attempts):
    with DAG("retries", default_args=defaults):
        operator = guarded(**given)
    assert node(operator).attempts == attempts
    assert operator.retries >= attempts


def test_node_settings_come_from_the_default_args_of_dag_and_group(guarded):
    with DAG("defaults", default_args={"needs": "crm", "park": "defer"}):
        group = TaskGroup("group", default_args={"park": "reschedule", "max_blocked": "1h"})
        with group:
            settings = node(guarded(max_blocked="2h")).settings
    assert [need.name for need in settings.needs] == ["crm"]
    assert (settings.park, settings.max_blocked) == ("reschedule", timedelta(hours=2))


@pytest.mark.parametrize(
    ("default_retry", "given", "attempts"),
    [
        (None, {}, 1),
        (None, {"retries": 2}, 3),
        (Retry(attempts=7), {}, 7),
        (Retry(attempts=7), {"retries": 2}, 3),
        (Retry(attempts=7), {"retries": 0}, 1),
    ],
)
def test_an_adopted_task_keeps_its_own_retries(stock, default_retry, given, attempts):
    with DAG("adopted") as dag:
        operator = stock(**given)
    Plan(default_retry=default_retry).apply(dag)
    assert node(operator).attempts == attempts


class Upload(BaseOperator):
    """Like many of Google's operators."""

    def __init__(self, *, retry=None, name="", **kwargs):
        super().__init__(**kwargs)
        self.retry = retry


def test_an_operator_keeps_a_retry_argument_of_its_own():
    operator = blockable(Upload)(task_id="upload", retry="theirs", retries=4)
    assert (operator.retry, node(operator).attempts) == ("theirs", 5)


def test_a_mapped_operator_keeps_a_retry_argument_of_its_own():
    with DAG("own_retry"):
        mapped = blockable(Upload).partial(task_id="upload", retry="theirs").expand(name=["a"])
    assert mapped.unmap({"name": "a"}).retry == "theirs"


@pytest.mark.parametrize("where", ["argument", "default_args"])
def test_our_retry_never_reaches_the_operators_own_argument(where):
    ours = {"retry": Retry(attempts=7)}
    with DAG("our_retry", default_args=ours if where == "default_args" else {}):
        given = ours if where == "argument" else {}
        plain = blockable(Upload)(task_id="plain", **given)
        mapped = blockable(Upload).partial(task_id="mapped", **given).expand(name=["a"])
    for operator in (plain, mapped.unmap({"name": "a"})):
        assert (operator.retry, node(operator).attempts) == (None, 7)
