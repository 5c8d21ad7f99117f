"""The hash that says whether a node resumes or replays."""

from __future__ import annotations

from typing import Any

from airflow_blocked.core.fingerprint import fingerprint
from airflow_blocked.provider import runner
from airflow_blocked.runtime import calling
from airflow_blocked.runtime.node import Node


def hash_of(task: Any) -> str:
    """Of the task's resolved arguments and rendered fields."""
    fields = {name: getattr(task, name, None) for name in task.template_fields}
    try:
        return fingerprint(runner.pulled(fields, fingerprint))
    except Exception:
        # An argument that cannot be looked into must not fail a task that Airflow would have run.
        return fingerprint({name: type(value) for name, value in fields.items()})


def checkpoint_key(node: Node, task: Any, context: Any) -> str | None:
    """What the author gave instead: a format string over the arguments, a template or a function."""
    key = node.settings.checkpoint_key
    if key is None:
        return None
    names = calling.names_in_scope(task, context)
    if not isinstance(key, str):
        return fingerprint(calling.call(key, names))
    return fingerprint(task.render_template(key, names) if "{{" in key else key.format_map(names))
