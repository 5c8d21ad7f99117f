"""Which errors leave an effect in doubt, when the author has a say."""

from urllib.error import HTTPError

import pytest
from airflow.sdk import DAG, task

from airflow_blocked import Blocked, Retry, effect
from airflow_blocked.testing import Resume


class VendorSaysNo(Exception):
    pass


class VendorTimeout(Exception):
    pass


def blocked(reason, behind=None):
    error = Blocked(reason, "Not now.")
    error.__cause__ = behind
    return error


def is_throttle(error):
    return "external_rate_limit" if isinstance(error, VendorSaysNo) else None


@pytest.mark.parametrize(
    ("error", "is_made_again"),
    [
        (blocked("external_rate_limit"), True),
        (blocked("external_rate_limit", ValueError("slow down")), True),
        (VendorSaysNo(), True),
        (blocked("missing_input", HTTPError("http://vendor", 404, "", {}, None)), True),
        (blocked("missing_input"), False),
        (blocked("external_service_unavailable"), False),
        (blocked("external_rate_limit", VendorTimeout()), False),
        (blocked("external_rate_limit", HTTPError("http://vendor", 500, "", {}, None)), False),
        (ValueError("unknown"), False),
    ],
)
def test_only_a_refusal_lets_the_change_be_made_again(simulate, error, is_made_again):
    errors = [error]

    @effect(key="job")
    def submit():
        if errors:
            raise errors.pop()

    with DAG("doubt") as dag:
        task.blockable(lambda: submit(), task_id="work", classify=is_throttle, retry=Retry(delays=1))()
    run = simulate(dag, stop_after="10m")
    expected = (2, {}) if is_made_again else (1, {"work": "policy_guardrail"})
    assert (run.calls["submit"], run.reasons) == expected


def test_to_call_an_error_non_retryable_does_not_say_that_nothing_happened(simulate):
    pay = effect(key="order")(lambda: {}["id"])
    with DAG("doubt") as dag:
        settings = {"classify": lambda error: "non_retryable_error", "retry": Retry(on_fatal="block")}
        task.blockable(lambda: pay(), task_id="work", **settings)()
    run = simulate(dag, Resume(after="1m"), stop_after="10m")
    assert (run.calls["<lambda>"], run.reasons) == (1, {"work": "policy_guardrail"})
