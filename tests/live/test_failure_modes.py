"""
What this package exists to end. Each test gives the same trouble to an ordinary Dag and to a guarded one,
both in dags/failure_modes.py, and counts what reaches the service of each.
"""

import json
from contextlib import closing
from datetime import datetime, timedelta

import pytest

from harness.service import Answer, Service, throttled


class Side:
    """A run, and a fake service of its own."""

    def __init__(self, run, service):
        self.run, self.service = run, service

    def sent(self, path, name):
        return [call.query[name] for call in self.service.calls(path)]

    def pages(self):
        return [json.loads(call.body) for call in self.service.calls("/pager")]

    def in_airflow(self, task_id):
        return self.run.airflow.rest("GET", f"{self.run.path}/taskInstances/{task_id}")


@pytest.fixture
def both(airflow, start, service):
    """Start the two Dags of a name, against services that give the same answers."""
    runs = []

    def start_both(name, answers):
        for path, script in answers.items():
            twin.script(path, *script)
            service.script(path, *script)
        runs.append(airflow.trigger(f"{name}_stock", url=twin.url))
        return Side(runs[-1], twin), Side(start(f"{name}_ours"), service)

    with closing(Service()) as twin:
        yield start_both
        for run in runs:
            if run.state in ("queued", "running"):
                airflow.rest("PATCH", run.path, {"state": "failed"})


def test_endless_block(both):
    """The input never comes. A deferral has no limit by default. A block has 24 hours, here cut to 15 s."""
    stock, ours = both("endless", {"/export": [404]})

    assert ours.run.wait() == "failed"
    assert ours.run.show("load")["ending"] == "max_blocked"
    (page,) = ours.run.until(ours.pages, "the page")
    assert (page["kind"], page["owner"]) == ("failed", "data")

    polls = len(stock.service.calls("/export"))
    stock.run.until(lambda: len(stock.service.calls("/export")) > polls, "yet another poll")
    assert stock.run.select("state, trigger_timeout", "task_instance") == [("deferred", None)]


def test_retry_storm(both):
    """Four tasks with two retries each meet a broken service. Ours has a budget of two for the run."""
    stock, ours = both("storm", {"/sync": [500]})

    assert stock.run.wait() == "failed"
    assert len(stock.service.calls("/sync")) == 4 + 4 * 2

    assert ours.run.wait() == "failed"
    assert len(ours.service.calls("/sync")) == 4 + 2


def test_false_failure(both):
    """An outage outlasts the task's three attempts, and then ends."""
    down = Answer(503, "down", {"Retry-After": "1"})
    stock, ours = both("outage", {"/rates": [down, down, down, Answer(body=1.08)]})

    assert stock.run.wait() == "failed"
    assert [call.status for call in stock.service.calls()] == [503, 503, 503]

    assert ours.run.wait() == "success"
    assert [call.status for call in ours.service.calls()] == [503, 503, 503, 200]
    assert (ours.run.xcom("fetch"), ours.run.show("fetch")["retries"]) == (1.08, 0)


def test_lost_progress(both):
    """The fourth of five pages fails once."""
    stock, ours = both("progress", {"/page": [200, 200, 200, 500, 200]})

    assert stock.run.wait() == "success"
    assert stock.sent("/page", "number") == list("1234" + "12345")

    assert ours.run.wait() == "success"
    assert ours.sent("/page", "number") == list("1234" + "45")
    assert ours.run.xcom("crawl") == stock.run.xcom("crawl")


def test_duplicate_side_effect(both):
    """The payment goes through, and the mail after it fails once."""
    stock, ours = both("duplicate", {"/mail": [500, 200]})

    assert stock.run.wait() == "success"
    assert stock.sent("/pay", "order") == ["7", "7"]

    assert ours.run.wait() == "success"
    assert ours.sent("/pay", "order") == ["7"]
    assert len(ours.service.calls("/mail", 200)) == 1


def test_dependency_inversion(both):
    """A task reads the result of one that runs after it."""
    stock, ours = both("inversion", {})

    assert stock.run.wait() == "success"
    assert stock.sent("/publish", "total") == ["None"]

    assert ours.run.wait() == "failed"
    assert ours.sent("/publish", "total") == []
    assert "'total', which runs only after it. Reverse the edge" in ours.run.show("publish")["note"]


def test_block_with_no_reason_owner_or_next_check(both):
    """One service has throttled us for an hour. The other refuses our key, which no wait will mend."""
    stock, ours = both("opaque", {"/crm": [throttled(3600)], "/bank": [401]})

    stock.run.until(lambda: stock.service.calls("/crm", 429) and stock.service.calls("/bank", 401), "calls")
    for seen in map(stock.in_airflow, ("crm", "bank")):
        assert (seen["state"], seen["trigger"]["classpath"], seen["note"]) == (
            "deferred",
            "custom.UrlTrigger",
            None,
        )

    def both_rows():
        rows = {row["task_id"]: row for row in ours.run.blocks()}
        return len(rows) == 2 and rows

    rows = ours.run.until(both_rows, "both blocks")
    crm, bank = rows["crm"], rows["bank"]
    assert (crm["reason"], crm["owner"]) == ("external_rate_limit", "sales")
    (call,) = ours.service.calls("/crm")
    next_check = datetime.fromisoformat(crm["next_check_at"].replace("Z", "+00:00"))
    assert next_check.timestamp() - call.at >= timedelta(hours=1).total_seconds() - 1
    assert (bank["reason"], bank["owner"]) == ("credential_or_permission_missing", "payments")
    assert bank["resume_condition"] == "a person resumes it"
    assert {page["owner"] for page in ours.run.until(ours.pages, "the page")} == {"payments"}
