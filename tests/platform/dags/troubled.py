from airflow.providers.standard.sensors.date_time import DateTimeSensorAsync
from airflow.sdk import DAG, task
from custom import UrlTrigger
from outside import call, conf, pager, reporting

from airflow_blocked import Blocked, Escalation, Retry, blockable

team = Escalation("team", "20s", pager("team"), then=Escalation("boss", "1h", pager("boss")), notify_after=0)


def watched(manner="polite"):
    if not call("/file"):
        raise Blocked("missing_input", "No file yet.", until=UrlTrigger(conf("url") + "/watch", manner))


with DAG("work"):
    work = task.blockable(
        lambda: call("/work"),
        task_id="work",
        retry=Retry(delays=20),
        on_failure_callback=reporting("/failed"),
    )
    work() >> task(lambda: None, task_id="after")()

with DAG("watched"):
    task.blockable(
        watched, task_id="work", escalation=Escalation("team", "1h", pager("team"), notify_after=0)
    )()

with DAG("hogged"):
    task.blockable(watched, task_id="hog")("hogs")

with DAG("others"):
    task.blockable(lambda number: call("/work", number=number), task_id="work").expand(number=list(range(8)))

with DAG("own_trigger"):
    blockable(DateTimeSensorAsync)(task_id="work", target_time="2020-01-01T00:00:00+00:00")

with DAG("escalating"):
    task.blockable(lambda: call("/work"), task_id="work", escalation=team)()
