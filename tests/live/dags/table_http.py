"""The Dags behind docs/operators.md, for HTTP."""

from airflow.providers.http.operators.http import HttpOperator
from airflow.providers.http.sensors.http import HttpSensor
from airflow.sdk import PokeReturnValue
from guarding import both_ways


def found(response):
    return PokeReturnValue(True, response.json())


def parsed(response):
    return response.json()


TASKS = {
    "http": (HttpOperator, {"response_filter": parsed}),
    "http_defer": (HttpOperator, {"response_filter": parsed, "deferrable": True}),
    "poke": (HttpSensor, {"response_check": found, "poke_interval": 1}),
    "reschedule": (HttpSensor, {"response_check": found, "poke_interval": 11, "mode": "reschedule"}),
    "sensor_defer": (HttpSensor, {"poke_interval": 1, "deferrable": True}),
}

for way, guard in both_ways("table_http"):
    for name, (operator, options) in TASKS.items():
        guard(operator)(task_id=name, http_conn_id=f"{name}_{way}", endpoint=name, method="GET", **options)
