from airflow.sdk import DAG

from airflow_blocked import load_plan, run_plan

NODES = 50
PARENTS = {
    "chain": lambda n: range(max(n - 1, 0), n),
    "fan": lambda n: range(min(n, 1)),
}
TOOLS = {"count": lambda inputs: len(inputs)}

for shape, parents in PARENTS.items():
    nodes = [
        {"id": f"n{n}", "tool": "count", "args": {"inputs": [f"${{n{p}}}" for p in parents(n)]}}
        for n in range(NODES)
    ]
    load_plan({"id": f"{shape}_static", "nodes": nodes}, TOOLS)
    with DAG(f"{shape}_mapped"):
        run_plan({"nodes": nodes}, TOOLS)
