import re
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

from harness.service import Answer, throttled
from harness.vendor import Vendor, completion

pytestmark = pytest.mark.xdist_group("dagtest")

EXAMPLES = Path(__file__).parents[2] / "dags"


@pytest.fixture
def vendor():
    with closing(Vendor()) as fake:
        yield fake


@pytest.fixture
def example(tester, vendor):
    def run(name, **conf):
        env = {"AIRFLOW_CONN_VENDOR": vendor.url, "AIRFLOW__BLOCKED__SKIP_TIME": "True"}
        return tester.test((EXAMPLES / f"{name}.py").read_text(), name, env=env, **conf)

    return run


@pytest.mark.parametrize("name", sorted(path.stem for path in EXAMPLES.glob("*.py")))
def test_example_succeeds(example, name):
    tested = example(name, blocked_answers={"*": "approve"})
    assert tested.exit_code == 0, tested.output


def test_the_saga_undoes_itself(example, vendor):
    vendor.sold_out.add("car")
    assert example("booking_saga").exit_code == 1
    assert [call.query["booking"] for call in vendor.calls("/cancel")] == ["hotel-1", "flight-1"]


def test_the_agent_pays_for_no_completion_twice(example, vendor):
    def answer(call):
        return Answer(body=completion(call))

    vendor.script("/v1/chat/completions", answer, answer, throttled(600), answer)
    run = example("agent_loop").run
    assert run.state == "success"
    assert [call.status for call in vendor.calls("/v1/chat/completions")] == [200, 200, 429, 200, 200]
    assert len(vendor.calls("/price")) == 3
    assert run.airflow.blocked("budget", *run.ids)["spent"] == {"usd": "0.04", "tokens": "4000"}


def test_the_agent_stops_at_its_cost_cap(example, vendor):
    def never_done(call):
        return Answer(body=completion(replace(call, body=b'{"messages": []}')))

    vendor.script("/v1/chat/completions", never_done)
    tested = example("agent_loop")
    assert "The plan has spent 0.1 usd of its limit of 0.1" in tested.output
    assert len(vendor.calls("/v1/chat/completions")) == 10


@pytest.mark.parametrize(
    ("answers", "refunded", "said"),
    [
        ({"large": "approve"}, ["1", "2"], "Succeeded|success"),
        ({"large": "reject"}, ["1"], "rejected: Refund 800"),
        ({"large": "timeout"}, ["1"], "Nobody answered"),
        ({}, ["1"], "Script the answer.*blocked_answers"),
    ],
)
def test_a_large_refund_needs_a_scripted_approval(example, vendor, answers, refunded, said):
    assert re.search(said, example("refund_approval", blocked_answers=answers).output)
    assert sorted(call.query["order"] for call in vendor.calls("/refund")) == refunded
