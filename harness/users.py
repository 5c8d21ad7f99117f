"""The users of an Airflow under test, with their roles."""

USERS = {"admin": "admin", "viewer": "viewer", "tenant": "user", "neighbour": "user", "fuzzer": "user"}
#: The one Dag that each of these may edit. Only the neighbour may read the others.
OWN_DAG = {"tenant": "board_tenant", "neighbour": "board_tenant", "fuzzer": "board_fuzzed"}

SETTINGS = {
    "AIRFLOW__CORE__AUTH_MANAGER": "harness.auth_manager.PerDagAuthManager",
    "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": ",".join(f"{name}:{role}" for name, role in USERS.items()),
}
