"""The same Dags, against the same faults, end alike on a real Airflow and in a simulation."""

import runpy
from contextlib import closing
from pathlib import Path

import pytest

from airflow_blocked.core.text import task_label
from airflow_blocked.ledger import lookup
from airflow_blocked.provider import database
from airflow_blocked.testing import Approve
from harness.service import Service, throttled

SCENARIOS = {
    "saga": {"/pay": [200, throttled(2), 200], "/ship": [500], "/refund": [throttled(1), 200]},
    "approval": {"/quote": [500, 200]},
    "adoption": {"/load": [throttled(1), 500, 200]},
}


def requests_to(service):
    return [(call.path, call.query, call.status) for call in service.calls()]


@pytest.mark.parametrize("name", SCENARIOS)
def test_a_simulation_ends_as_airflow_does(name, airflow, start, service, simulate, monkeypatch):
    here = Path(__file__).parent
    monkeypatch.syspath_prepend(here.parent / "dag_helpers")
    dag = runpy.run_path(str(here / "dags" / "compared.py"))[name]
    answers = [Approve(after="1m")] if name == "approval" else []
    with closing(Service()) as twin:
        for path, script in SCENARIOS[name].items():
            service.script(path, *script)
            twin.script(path, *script)
        real = start(dag.dag_id)
        simulated = simulate(dag, *answers, conf={"url": twin.url}, notify=True)

    if answers:
        real.until(lambda: service.calls("/told") and real.blocks(), "the question")
        airflow.cli("approve", real.blocks()[0]["id"])
    assert real.wait() == simulated.state
    assert requests_to(service) == requests_to(twin)
    with database.begin() as tx:
        states = lookup.graph(tx, *real.ids).states
        retries = {node.label: node.retries for node in lookup.nodes_of(tx, *real.ids).values()}
    assert {task_label(*key): state for key, state in states.items()} == simulated.states
    assert retries == simulated.retries
