from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import DAG, task
from custom import UrlTrigger
from outside import call, conf, die

from airflow_blocked import Blocked, Dependency, HttpHealthTrigger, Retry


def fan(dag_id, count, needs, body=lambda number: call("/work", number=number), **settings):
    with DAG(dag_id):
        task.blockable(body, task_id="item", needs=needs, **settings).expand(number=list(range(count)))


fan(
    "dead_service",
    50,
    Dependency("dead", probe=HttpHealthTrigger("dead", "health", interval=1), recheck="5m"),
)
fan("canary", 6, Dependency("canary", threshold=2))
fan("one_bad_item", 20, Dependency("mostly_up"), retry=Retry(attempts=2, delays=1))
fan("cool_down", 1, Dependency("cooling"))
fan("cool_down_neighbour", 1, "cooling")
fan("lead_a", 1, Dependency("led", threshold=1))
fan("lead_b", 1, Dependency("led", threshold=1))
fan("rated", 6, Dependency("rated", rate="1/3s"))
fan("two_at_once", 6, Dependency("narrow", concurrency=2))
fan("two_needs", 2, [Dependency("left", threshold=1), Dependency("right", threshold=1)])
for manner in ("raises", "hangs"):
    fan(f"probe_{manner}", 2, Dependency(manner, probe=UrlTrigger("", manner), threshold=1, recheck=2))
fan("probe_unserializable", 2, Dependency("odd", probe=UrlTrigger(object()), threshold=1, recheck=2))


def until_the_file_is_there(number):
    if not call("/file"):
        raise Blocked("missing_input", "No file yet.", until=UrlTrigger(conf("url") + "/watch", "ends_task"))
    return number


def log_in(number):
    HttpHook("GET", conf("conn_id")).run("login")


fan("equal_triggers", 5, None, until_the_file_is_there)
fan("logins", 8, None, log_in, pool="one_login")

with DAG("dying_holder"):

    @task.blockable(needs=Dependency("single", concurrency=1), retry=Retry(delays="1h"))
    def hold(number):
        if call("/work") == "die":
            die()

    hold.expand(number=[0, 1])
