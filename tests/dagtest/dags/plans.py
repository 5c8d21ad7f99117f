from airflow.sdk import DAG, task
from plan_dags import ask_the_service, from_conf, real_ones
from toolkit import TOOLS

from airflow_blocked import Plan, Retry, load_plan, run_plan

given = from_conf("given", dependencies=["shop"])
limited = from_conf("limited", Plan(limits={"usd": 2}), retry=Retry(attempts=2, delays=0))
replanned = from_conf("replanned", Plan(max_generations=3), replan=ask_the_service)
globals().update(real_ones(0, 1))

loaded = Plan(retry_budget=1).apply(
    load_plan(
        {
            "id": "loaded",
            "retry_budget": 50,
            "nodes": [
                {"id": "text", "tool": "echo", "args": {"a": "{{ 6 * 7 }}", "b": "${order.items[0]}"}},
                {"id": "order", "tool": "order"},
                {"id": "flaky", "tool": "get", "args": {"path": "/flaky"}, "retry": {"attempts": 9}},
            ],
        },
        TOOLS,
    )
)

with DAG("unwanted"):

    @task.short_circuit(ignore_downstream_trigger_rules=False)
    def wanted():
        return False

    wanted() >> run_plan({"nodes": [{"id": "a", "tool": "order"}]}, TOOLS)
