"""A fake outside world for simulated tasks that resume, and the Dag that holds such a task."""

import asyncio
import importlib.util
import io
import sys
import threading
from collections import Counter
from datetime import datetime, timezone
from email.message import Message
from http.client import responses
from urllib.error import HTTPError

from airflow.sdk import DAG, task

from airflow_blocked import Escalation, effect, step

START = datetime(2027, 1, 4, tzinfo=timezone.utc)
ON_CALL = Escalation("on-call", sla="30m", notify=print)
#: What ``reasons`` is when the task has stopped for a person.
STOPPED = {"work": "policy_guardrail"}
#: The real seconds after which a test gives up on another thread. Only a broken test waits so long.
PATIENCE = 60


class World:
    """It is a global, because what a step closes over may count as its input."""

    def __init__(self):
        self._lock = threading.Lock()
        self.reset()

    def reset(self):
        self.attempts = Counter()
        self._accepted, self._errors, self._events = [], {}, {}

    def fail(self, name, error, *, at=(1,)):
        """Have these calls of ``name``, counted from 1, raise."""
        self._errors.update({(name, number): error for number in at})

    def call(self, name, detail=None):
        """Returns how many calls of that name have been accepted."""
        with self._lock:
            self.attempts[name] += 1
            if error := self._errors.get((name, self.attempts[name])):
                raise error
            self._accepted.append((name, detail))
            return len(self.got(name))

    def got(self, name):
        return [detail for each, detail in self._accepted if each == name]

    def event(self, name):
        """Once set, it stays set in later launches, where a replayed call would not set it."""
        return self._events.setdefault(name, threading.Event())

    def wait(self, name):
        assert self.event(name).wait(PATIENCE), f"{name} never happened."

    async def wait_async(self, name):
        await asyncio.to_thread(self.wait, name)


world = World()


def elapsed():
    return datetime.now(timezone.utc) - START


def http_error(status, body=b"", headers=None):
    message = Message()
    for name, value in (headers or {}).items():
        message[name] = value
    return HTTPError("http://vendor.invalid", status, responses.get(status, ""), message, io.BytesIO(body))


def throttled(seconds=60):
    """The wait is long enough to park the task."""
    return http_error(429, headers={"Retry-After": str(seconds)})


def one_task(body, plan=None, **settings):
    with DAG("one") as dag:
        task.blockable(body, task_id="work", **settings)()
    return plan.apply(dag) if plan else dag


def load(path, source):
    """Write a module and import it anew, as the process of a new launch would."""
    path.write_text(source)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@step
def upload():
    """Tests put an outage here, to have the task run again."""


@step
def new_id():
    return f"id-{world.call('new_id')}"


@effect(key="{order}")
def pay(order):
    world.call("pay", order)
    return f"receipt {order}"
