"""How the tests' Dags reach the fake service whose address is in their run's conf."""

import json
import os
import signal
from urllib.parse import urlencode
from urllib.request import Request, urlopen

from airflow.sdk import get_current_context
from airflow.sdk.execution_time import task_runner

if type(getattr(task_runner, "SUPERVISOR_COMMS", None)).__name__ == "CommsDecoder":
    os.nice(10)  # On two cores, sixteen tasks would otherwise starve the scheduler.


def conf(name, default=None, context=None):
    return ((context or get_current_context())["dag_run"].conf or {}).get(name, default)


def call(path, method="GET", *, context=None, headers=None, **query):
    url = f"{conf('url', context=context)}{path}?{urlencode(query)}"
    with urlopen(Request(url, method=method, headers=headers or {}), timeout=300) as response:
        return json.load(response)


def reporting(path):
    """A callback that tells the service what it saw."""

    def callback(context):
        ti, error = context["ti"], context.get("exception")
        seen = {"try_number": ti.try_number, "max_tries": ti.max_tries, "retries": context["task"].retries}
        call(path, context=context, task=ti.task_id, error=repr(error), **seen)

    return callback


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def pager(name):
    """A notifier that posts its event to the fake service."""

    def page(event):
        request = Request(f"{conf('url')}/{name}", data=event.model_dump_json().encode())
        urlopen(request, timeout=300).close()

    return page


def fallback(event):
    urlopen(
        Request(f"{os.environ['FALLBACK_URL']}/told", data=event.model_dump_json().encode()), timeout=60
    ).close()
