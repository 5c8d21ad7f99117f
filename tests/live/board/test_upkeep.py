"""`clean`, `doctor` and the metrics."""

import json
import socket
from datetime import datetime, timedelta

import pytest

from harness.client import Run
from harness.service import Answer
from harness.waiting import until


@pytest.mark.everywhere
def test_clean_prunes_history_and_nothing_that_keeps_an_effect_from_repeating(airflow, start, service, admin):
    def clean(*options):
        return airflow.blocked("clean", "-d", "board_cleaned", "--older-than", "0s", *options)

    def ended(run):
        assert run.wait() == "success"
        run.until(lambda: run.select("id", "blocked_plan", "and ended_at is not null"), "the plan's end")
        return run

    def calls():
        return len(service.calls("/pay")), len(service.calls("/enrol"))

    old = ended(start("board_cleaned"))
    first = ended(start("board_cleaned", continues=True))
    second = Run(airflow, "board_cleaned", f"gen2__{first.run_id}")
    second.wait_parked()
    assert calls() == (2, 1)
    assert "Generations" in admin.page("/run", dag_id=second.dag_id, run_id=second.run_id)

    assert not any(airflow.blocked("clean", "-d", "board_cleaned", "--yes").values())
    foreseen = clean("--dry-run")
    with pytest.raises(SystemExit, match="add --yes"):
        clean()
    assert len(old.show("turn")["history"]) == foreseen["history_lines"] > 0
    assert clean("--yes") == foreseen
    assert (foreseen["plans_that_lose_history"], old.show("turn")["history"]) == (1, [])
    assert first.show("turn")["history"], "A later generation is alive."

    old.clear("turn")
    old.until(lambda: old.show("turn")["history"], "the cleared task to run")
    ended(old)
    assert calls() == (2, 1)

    for run in (old, first):
        airflow.rest("DELETE", run.path)
    assert clean("--yes")["plans_of_deleted_runs"] == 1
    assert [effect["scope"] for effect in airflow.blocked("effects", "-r", old.run_id)] == ["dag"]
    service.script("/input", Answer(body="there"))
    airflow.cli("resume", *second.ids, "turn")
    ended(second)
    assert calls() == (2, 1)


def test_doctor_finds_nothing_wrong_with_a_running_airflow(airflow):
    def is_well():
        try:
            found = {each["check"]: each["status"] for each in airflow.blocked("doctor")}
        except SystemExit:  # On a busy machine a heartbeat can be late.
            return False
        checks = ("migration", "backend", "plugin", "watchdog", "listener", "scheduler", "triggerer")
        return {found[check] for check in checks} == {"ok"}

    assert until(is_well, "a clean bill of health")


@pytest.fixture
def report(airflow):
    """Report through Airflow's metrics, as the watchdog does."""
    from airflow._shared.observability.metrics import stats
    from airflow._shared.observability.metrics.base_stats_logger import NoStatsLogger

    from airflow_blocked.ledger.metrics import Meter
    from airflow_blocked.provider import database
    from airflow_blocked.provider.stats import Stats

    meter = Meter(Stats())

    def report_to(factory, at=None):
        stats.initialize(factory=factory, export_legacy_names=True)
        with database.begin() as tx:
            tx.now = at or tx.now
            meter.report(tx)

    yield report_to
    stats.initialize(factory=NoStatsLogger, export_legacy_names=True)


def test_metrics_reach_statsd_by_name_and_opentelemetry_by_tag(airflow, start, admin, report, monkeypatch):
    from airflow._shared.observability.metrics.otel_logger import SafeOtelLogger
    from airflow.observability.metrics.statsd_logger import get_statsd_logger
    from opentelemetry.sdk.metrics import MeterProvider
    from opentelemetry.sdk.metrics.export import InMemoryMetricReader

    run = start("board_metered")
    run.wait_parked()
    with socket.socket(type=socket.SOCK_DGRAM) as collector:
        collector.bind(("127.0.0.1", 0))
        collector.settimeout(60)
        collector.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
        monkeypatch.setenv("AIRFLOW__METRICS__STATSD_HOST", "127.0.0.1")
        monkeypatch.setenv("AIRFLOW__METRICS__STATSD_PORT", str(collector.getsockname()[1]))
        report(get_statsd_logger)
        collector.sendto(b"end", collector.getsockname())
        sent = dict(line.decode().split(":") for line in iter(lambda: collector.recv(1000), b"end"))
    assert sent["airflow.blocked.breaker.board_metered_api"] == "2|g"
    assert sent["airflow.blocked.budget_spent.board_metered.usd"] == "0.25|g"
    assert int(sent["airflow.blocked.open.external_service_unavailable"].removesuffix("|g")) >= 1
    assert "airflow.blocked.overdue" in sent

    block = admin.causes(run)["dependency"]["oldest"]["id"]
    airflow.cli("cancel", *run.ids)
    run.until(lambda: run.select("id", "blocked_plan", "and ended_at is not null"), "the plan's end")
    ended_at = datetime.fromisoformat(
        admin.get(f"/blocks/{block}")["waits"][0]["ended_at"].replace("Z", "+00:00")
    )
    reader = InMemoryMetricReader()
    otel = SafeOtelLogger(MeterProvider(metric_readers=[reader]))
    monkeypatch.setenv("AIRFLOW__METRICS__OTEL_ON", "True")
    for seconds in (0, 10):
        report(lambda: otel, ended_at + timedelta(seconds=seconds))
    (resource,) = json.loads(reader.get_metrics_data().to_json())["resource_metrics"]
    points = {
        (metric["name"], *point["attributes"].values()): point
        for metric in resource["scope_metrics"][0]["metrics"]
        for point in metric["data"]["data_points"]
    }
    assert points["airflow.blocked.breaker", "board_metered_api"]["value"] == 2
    assert ("airflow.blocked.duration", "external_service_unavailable") in points
    spent = [point["value"] for key, point in points.items() if "board_metered" in key]
    assert spent == [0, 0], "The gauges of a plan that has ended go back to zero."
