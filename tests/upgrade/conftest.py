"""
One Airflow and one upgrade serve all the tests. So each test is a story that runs in a thread of its own:
it begins on the release, waits in `story.upgrade()` for the others, and ends on the checkout.
"""

import inspect
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.client import PARKED, Run
from harness.service import Answer, Service
from harness.upgrade import Upgrade
from harness.waiting import until

#: Release 0.1.0, which wrote format version 1.
RELEASE = "bc6d1e0303fec6ca164f56c5ae965e06b9062fbb"
HERE = Path(__file__).parent
NEEDS_A_PERSON = ("policy_guardrail", "human_approval_required", "non_retryable_error")
PATIENCE = 240


class Story:
    """What one test sees: a fake service of its own, its runs, and the person on call."""

    def __init__(self, site, upgraded):
        self.site, self.airflow, self._upgraded = site, site.airflow, upgraded
        self.is_ready = threading.Event()
        self.is_abandoned = False
        self.service = Service()
        self.service.script("/do", self._answer)
        #: The service gives these answers to these calls, and serves all others.
        self.refusals = {}
        self._served = []
        self._heard = 0
        self._reported = 0
        self._expected_blocks = set()

    def _answer(self, call):
        what = call.query["what"]
        if refusal := self.refusals.get(what):
            return refusal
        self._served.append(what)
        # A call that is made again gets another result.
        return Answer(body=f"{what}#{self._served.count(what)}")

    def served(self):
        """The calls that the service has served since this was last asked."""
        new = self._served[self._reported :]
        self._reported += len(new)
        return new

    def calls(self, what):
        return [call for call in self.service.calls("/do") if call.query["what"] == what]

    def check_callers(self):
        calls = self.service.calls("/do")[self._heard :]
        self._heard += len(calls)
        assert {call.query["package"] for call in calls} <= {self.site.package}

    def upgrade(self):
        self.check_callers()
        self.is_ready.set()
        self._upgraded.wait()
        assert not self.is_abandoned

    def start(self, dag_id, **conf):
        return self.airflow.trigger(dag_id, url=self.service.url, **conf)

    def ledger(self, method, path, body=None):
        response = self.airflow.request(method, f"/blocked/api{path}", body)
        assert response.is_success, f"{method} {path}: {response.text}"
        return response.json()

    def plan(self, run, more=""):
        return self.ledger("GET", f"/dags/{run.dag_id}/runs/{run.run_id}{more}")

    def effects(self, run):
        return self.ledger("GET", f"/effects?dag_id={run.dag_id}&run_id={run.run_id}")["effects"]

    def resume(self, block):
        self.ledger("POST", f"/blocks/{block['id']}/resume")

    def approve(self, block, comment):
        self.ledger("POST", f"/blocks/{block['id']}/approve", {"comment": comment})

    def signal(self, run, name, payload):
        self.ledger(
            "POST", f"/dags/{run.dag_id}/runs/{run.run_id}/signals", {"name": name, "payload": payload}
        )

    def until(self, condition, what):
        def holds():
            assert not self.is_abandoned
            return condition()

        return until(holds, what, PATIENCE, every=0.5)

    def _new_blocks(self, run):
        """Those that the story has not met yet, once their tasks have left the worker."""

        def is_parked():
            states = set(run.states().values())
            return states & set(PARKED) and not states & {"scheduled", "queued", "running"}

        if not is_parked():
            return []
        blocks = self.ledger("GET", f"/blocks?dag_id={run.dag_id}&run_id={run.run_id}")["blocks"]
        return [block for block in blocks if block["id"] not in self._expected_blocks] if is_parked() else []

    def _refuse_to_help(self, blocks):
        asked = [block["message"] for block in blocks if block["reason"] in NEEDS_A_PERSON]
        assert not asked, f"A person is needed: {asked}. The service has served {self._served}."

    def _notes(self, run):
        return f"{[node['note'] for node in self.plan(run)['nodes']]}. The service has served {self._served}."

    def parks(self, run, reason, saying="", when=lambda: True):
        """Wait for this block, and return it. Fail at once if the run ends or needs other help."""

        def block():
            assert run.state in ("queued", "running"), f"The run has ended: {self._notes(run)}"
            is_time, blocks = when(), self._new_blocks(run)
            wanted = [each for each in blocks if each["reason"] == reason and saying in each["message"]]
            self._refuse_to_help([each for each in blocks if each not in wanted])
            return is_time and wanted and wanted[0]

        found = self.until(block, f"{run.dag_id} to block on {reason}")
        if reason in NEEDS_A_PERSON:
            self._expected_blocks.add(found["id"])
        return found

    def parks_at(self, run, what):
        """Wait until the service has throttled this call, and the task has parked."""
        return self.parks(run, "external_rate_limit", when=lambda: self.calls(what))

    def ends(self, run, state="success"):
        """Wait for the end, which must come with no help but what the story has given."""

        def has_ended():
            self._refuse_to_help(self._new_blocks(run))
            return run.state in ("success", "failed")

        self.until(has_ended, f"{run.dag_id} to end")
        assert run.state == state, self._notes(run)
        assert not [effect for effect in self.effects(run) if effect["needs_person"]]

    def generation(self, run, number):
        successor = Run(self.airflow, run.dag_id, f"gen{number}__{run.run_id}")
        self.until(lambda: successor.select("id", "dag_run"), f"generation {number}")
        return successor


def tell(item, story):
    try:
        item.function(story, **getattr(getattr(item, "callspec", None), "params", {}))
        story.check_callers()
    finally:
        # One that has failed must not hold up the others.
        story.is_ready.set()
        story.service.close()


def is_story(item):
    return HERE in item.path.parents and "story" in inspect.signature(item.function).parameters


@pytest.fixture(scope="session")
def outcomes(request, tmp_path_factory):
    """Of the stories that were selected, by test."""
    home = tmp_path_factory.mktemp("upgrade")
    site = Upgrade(RELEASE, home, HERE / "dags", helpers=[HERE.parent / "dag_helpers"])
    upgraded = threading.Event()
    with site.stack.running():
        site.check_imports()
        stories = {item: Story(site, upgraded) for item in request.session.items if is_story(item)}
        with ThreadPoolExecutor(len(stories)) as threads:
            try:
                futures = {item: threads.submit(tell, item, story) for item, story in stories.items()}
                for story in stories.values():
                    story.is_ready.wait()
                site.to_checkout()
                upgraded.set()
                for future in futures.values():
                    future.exception()
            finally:
                # After an error or an interrupt, no thread may go on waiting.
                for story in stories.values():
                    story.is_abandoned = True
                upgraded.set()
    print(f"Airflow's logs are in {home}")
    return futures


@pytest.fixture
def story(request, outcomes):
    return outcomes[request.node]


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """A story has run already, so its test only reports how it went."""
    if is_story(pyfuncitem):
        pyfuncitem.funcargs["story"].result()
        return True
    return None
