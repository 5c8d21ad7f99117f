"""What Airflow reads to discover the provider."""

from __future__ import annotations

from typing import Any

#: Each option of ``[blocked]``: its type, its default and what it does.
OPTIONS = {
    "min_park": (
        "string",
        "10s",
        "Waits are slept in the worker up to this long in all for one launch, and no task is woken "
        "sooner than this after it parks, because Airflow may fail a task that is queued again at once.",
    ),
    "stall_after": (
        "string",
        "60s",
        "How long a guarded task is queued before it is shown as blocked on `resource_capacity`.",
    ),
    "listener": (
        "boolean",
        "True",
        "Record lost tries and marks from the UI at once. The watchdog finds the same, later.",
    ),
    "result_storage": (
        "string",
        "",
        "An object storage URL for results over 64 KiB. The default is `[common.io] "
        "state_store_objectstorage_path`, else `xcom_objectstorage_path`. With none they stay in the ledger.",
    ),
    "notify_timeout": ("string", "15s", "How long a notifier may take before it counts as failed."),
    "fallback_notifier": (
        "string",
        "",
        "The import path of a callable or an Airflow notifier. The API server gives it the messages that no "
        "worker has delivered, and word of a stalled scheduler, queue or triggerer.",
    ),
    "fallback_after": ("string", "60s", "How long a message is undelivered before it goes to the fallback."),
    "skip_time": ("boolean", "False", "Jump over waits and retry delays. Only `airflow dags test` obeys it."),
    "test_max_blocked": ("string", "2m", "In a test run, a task fails rather than be blocked for longer."),
    "test_max_rechecks": ("integer", "20", "With `skip_time`, a task fails after this many skipped waits."),
}


def get_provider_info() -> dict[str, Any]:
    options = {
        name: {"type": kind, "default": default, "description": text, "version_added": None, "example": None}
        for name, (kind, default, text) in OPTIONS.items()
    }
    return {
        "package-name": "airflow-blocked",
        "name": "Blocked",
        "description": "Blocked as a real state for tasks: a reason, an owner, an SLA and a way to resume.",
        "task-decorators": [
            {"name": "blockable", "class-name": "airflow_blocked.operators.decorator.blockable_task"}
        ],
        "db-managers": ["airflow_blocked.provider.db_manager.BlockedDBManager"],
        "cli": ["airflow_blocked.cli.definition.get_commands"],
        "config": {"blocked": {"description": "Settings of airflow-blocked.", "options": options}},
    }
