"""
The table of docs/operators.md. Every operator runs once under `blockable` and once under a plan. On the way
it first lacks its credential, then finds its service down, and then does its work.
"""

import json
import re
import socket
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from harness.service import Answer, Service
from harness.waiting import until

pytestmark = pytest.mark.xdist_group("operator_table")

WAYS = ("blockable", "plan")
NO_CREDENTIAL, OUTAGE = "credential_or_permission_missing", "external_service_unavailable"
DOWN = Answer(503, "down", {"Retry-After": "1"})
DONE = Answer(body="done")
#: `(7,)`, as XCom stores it.
ROW = {"__classname__": "builtins.tuple", "__version__": 1, "__data__": [7]}


@dataclass
class Case:
    dag: str
    task: str
    down: str = ""
    credential: str = ""
    #: What the fake service answers at the path of the task's name.
    script: tuple = ()
    result: object = None
    #: The states that other tasks end in.
    others: dict = field(default_factory=dict)


def standard(task, *args, **kwargs):
    return Case("standard", task, *args, **kwargs)


def http(task, script, result="done"):
    return Case("http", task, "blocks", "blocks", script, result)


CASES = {
    "`BashOperator`": standard("bash", "retries", "blocks", (DOWN, DONE), '"done"'),
    "`PythonOperator`": standard("python", "blocks", "blocks", (DOWN, DONE), "done"),
    "`PythonVirtualenvOperator`": Case(
        "virtualenv", "virtualenv", "retries", "", (DOWN, DONE), ['"done"', True]
    ),
    "`BranchPythonOperator`": standard(
        "branch",
        "blocks",
        script=(DOWN, Answer(body="taken")),
        others={"taken": "success", "not_taken": "skipped"},
    ),
    "`ShortCircuitOperator`": standard(
        "circuit",
        "blocks",
        script=(DOWN, Answer(body=False)),
        others={"cut_off": "skipped", "cut_off_too": "skipped"},
    ),
    "`HttpSensor`, poke": http("poke", (DOWN, 404, DONE)),
    "`HttpSensor`, reschedule": http("reschedule", (DOWN, 404, DONE)),
    "`HttpSensor`, deferrable": http("sensor_defer", (DOWN, 404, DONE), None),
    "`HttpOperator`": http("http", (DOWN, DONE)),
    # Its trigger tries three times by itself.
    "`HttpOperator`, deferrable": http("http_defer", (DOWN, DOWN, DOWN, DONE)),
    "`SQLExecuteQueryOperator`": Case("sql", "sql", "blocks", "blocks", result=[None, None, [ROW]]),
    "`S3CreateObjectOperator`": Case("s3", "s3", "blocks", "blocks"),
    "`TriggerDagRunOperator`": standard("trigger"),
    "`TriggerDagRunOperator`, waiting": standard("trigger_wait"),
    "`TriggerDagRunOperator`, deferrable": standard("trigger_defer"),
    "`HITLEntryOperator`": standard("entry"),
    "`ApprovalOperator`": standard("approval", others={"ship": "skipped"}),
    "Setup": standard("setup", "blocks", script=(DOWN, Answer(body="cluster-7")), result="cluster-7"),
    "Teardown": standard("teardown", "blocks", script=(DOWN, DONE), result="done", others={"work": "failed"}),
}


def test_the_table_says_what_the_cases_show():
    page = (Path(__file__).parents[2] / "docs" / "operators.md").read_text()
    _head, _rule, *rows = (line.split("|")[1:-1] for line in re.findall(r"^\|.*", page, re.MULTILINE))
    told = [(name.strip(), down.strip(), credential.strip()) for name, _, down, credential in rows]
    assert told == [(name, case.down, case.credential) for name, case in CASES.items()]


class Scene:
    """The runs of one way of guarding, and the people and services around them."""

    def __init__(self, airflow, way, service, *, closed_port, moto_url, database):
        self.airflow, self.way, self.service = airflow, way, service
        for case in CASES.values():
            service.script(f"/{case.task}", *case.script)
        service.script(f"/reports/{way}", 403)

        def aws(url):
            keys = {"login": "team", "password": "fake-key", "extra": json.dumps({"endpoint_url": url})}
            return {"conn_type": "aws", "host": None, "port": None, **keys}

        #: The Connection that a task is given when it blocks. Two of them lead to a dead server at first.
        self.remedies = {
            **{(c.task, NO_CREDENTIAL): {"port": service.port} for c in CASES.values() if c.credential},
            ("sql", NO_CREDENTIAL): {"port": closed_port, "conn_type": "postgres"},
            ("sql", OUTAGE): {"port": None, "conn_type": "sqlite", "host": str(database)},
            ("s3", NO_CREDENTIAL): aws(f"http://127.0.0.1:{closed_port}"),
            ("s3", OUTAGE): aws(moto_url),
        }
        self.answers = {"entry": ("OK", {"count": 3}), "approval": ("Reject", {})}
        #: How the runs that a task triggers are to end.
        self.endings = {"trigger_wait": ["failed", "success"], "trigger_defer": ["success"]}
        #: What each blocked task said that it waited for.
        self.conditions = {}
        dags = dict.fromkeys(case.dag for case in CASES.values())
        self.runs = {dag: airflow.trigger(f"table_{dag}_{way}", url=service.url) for dag in dags}
        self.standard = self.runs["standard"]

    def under_way(self):
        return [run for run in self.runs.values() if run.state in ("queued", "running")]

    def play(self):
        """Give the tasks what they now wait for. True when all runs have ended."""
        wanted = {task for task, _ in self.remedies}
        for run in self.under_way():
            if wanted & run.states().keys():
                for block in run.blocks():
                    self.mend(run, block)
        states = self.standard.states()
        for task in [task for task in self.answers if states[task] == "awaiting_input"]:
            # As often as it asks: a slow Airflow may fail a task that is answered at once, and ask again.
            option, params = self.answers[task]
            path = f"/api/v2{self.standard.path}/taskInstances/{task}/-1/hitlDetails"
            self.airflow.request("PATCH", path, {"chosen_options": [option], "params_input": params})
        for task, waiting in {"trigger_wait": "running", "trigger_defer": "deferred"}.items():
            if self.endings[task] and states[task] == waiting:
                self.end_child(task)
        return not self.under_way()

    def mend(self, run, block):
        cue, name = (block["task_id"], block["reason"]), f"{block['task_id']}_{self.way}"
        if connection := self.remedies.pop(cue, None):
            self.conditions[cue] = block["resume_condition"]
            if run is self.standard:
                self.airflow.rest("POST", "/variables", {"key": name, "value": "t-1"})
            else:
                self.airflow.connect(name, **connection)

    def children(self, task):
        runs = self.airflow.rest("GET", "/dags/table_child/dagRuns?order_by=id")["dag_runs"]
        return [run for run in runs if run["conf"] == {"parent": f"{self.standard.run_id}/{task}"}]

    def end_child(self, task):
        for child in self.children(task):
            if child["state"] == "queued" and self.endings[task]:
                path = f"/dags/table_child/dagRuns/{child['dag_run_id']}"
                self.airflow.rest("PATCH", path, {"state": self.endings[task].pop(0)})

    def stop(self):
        for run in self.under_way():
            self.airflow.rest("PATCH", run.path, {"state": "failed"})


@pytest.fixture(scope="module")
def s3():
    import boto3
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        server.start()
        client = boto3.client(
            "s3",
            region_name="us-east-1",
            endpoint_url=f"http://127.0.0.1:{server.get_host_and_port()[1]}",
            aws_access_key_id="test",
            aws_secret_access_key="fake-key",
        )
        client.create_bucket(Bucket="reports")
        yield client
        server.stop()


@pytest.fixture(scope="module")
def scenes(airflow, s3, tmp_path_factory):
    """Both ways side by side, played to their end."""
    with ExitStack() as stack:
        # Bound and not listening: it refuses connections, and nothing else can take the port.
        closed = stack.enter_context(socket.socket())
        closed.bind(("127.0.0.1", 0))
        both = {}
        for way in WAYS:
            both[way] = Scene(
                airflow,
                way,
                stack.enter_context(closing(Service())),
                closed_port=closed.getsockname()[1],
                moto_url=s3.meta.endpoint_url,
                database=tmp_path_factory.mktemp("sql") / "orders.db",
            )
            stack.callback(both[way].stop)
        # A task that hangs fails its own case, and not all of them.
        with suppress(TimeoutError):
            until(lambda: {scene.play() for scene in both.values()} == {True}, timeout=900, every=2)
        yield both


@pytest.fixture(params=WAYS)
def scene(request, scenes):
    return scenes[request.param]


@pytest.mark.parametrize("case", CASES.values(), ids=lambda case: case.task)
def test_an_operator_keeps_its_meaning_through_its_troubles(scene, case):
    run = scene.runs[case.dag]
    states, node = run.states(), run.show(case.task)
    assert (states[case.task], node["state"]) == ("success", "succeeded"), run.log(case.task)
    assert {task: states[task] for task in case.others} == case.others
    if case.result is not None:
        assert run.xcom(case.task) == case.result
    if case.script:
        assert len(scene.service.calls(f"/{case.task}")) >= len(case.script)

    blocks = [NO_CREDENTIAL] * bool(case.credential) + [OUTAGE] * (case.down == "blocks")
    assert list(dict.fromkeys(wait["reason"] for wait in node["waits"])) == blocks
    if case.credential:
        assert f"'{case.task}_{scene.way}' changes" in scene.conditions[case.task, NO_CREDENTIAL]
    errors = int(case.down == "retries" or case.task == "trigger_wait")
    if scene.way == "blockable" or not blocks:
        assert node["retries"] == errors
    else:
        assert node["retries"] >= errors + len(blocks)


def test_sensors_and_requests_wait_in_their_own_mode(scene):
    def last_caller(task):
        return (
            "trigger" if "aiohttp" in scene.service.calls(f"/{task}")[-1].headers["User-Agent"] else "worker"
        )

    assert [last_caller(task) for task in ("sensor_defer", "http_defer")] == ["trigger"] * 2
    assert [last_caller(task) for task in ("poke", "reschedule", "http")] == ["worker"] * 3
    rescheduled = scene.runs["http"].select(
        "distinct task_id", "task_instance", "and id in (select ti_id from task_reschedule)"
    )
    assert "reschedule" in [row.task_id for row in rescheduled]


def test_the_object_is_in_the_bucket(scene, s3):
    stored = s3.get_object(Bucket="reports", Key=scene.way)["Body"].read().decode()
    assert stored == scene.runs["s3"].run_id


def test_each_try_triggers_one_run_and_waits_only_if_told_to(scene):
    # The test ends a run only while its task waits for it.
    ends = {"trigger": ["queued"], "trigger_wait": ["failed", "success"], "trigger_defer": ["success"]}
    for task, states in ends.items():
        children = scene.children(task)
        assert [child["state"] for child in children] == states
        assert scene.standard.xcom(task, "trigger_run_id") == children[-1]["dag_run_id"]


def test_a_persons_answer_is_the_result(scene):
    answer = scene.standard.xcom("entry")
    assert (answer["chosen_options"], answer["params_input"]) == (["OK"], {"count": 3})


def test_a_teardown_removes_what_its_setup_made_and_hides_no_failure(scene):
    assert [call.query for call in scene.service.calls("/teardown", 200)] == [{"made": "cluster-7"}]
    tasks = scene.standard.tasks()
    assert tasks["setup"].end_date < tasks["work"].end_date < tasks["teardown"].end_date
    assert scene.standard.state == "failed"
