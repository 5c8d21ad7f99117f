"""The hash that says whether a node resumes or replays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from airflow_blocked.core.fingerprint import digest
from airflow_blocked.core.replay.inputs import read
from airflow_blocked.provider import runner
from airflow_blocked.provider.stand_ins import stand_in
from airflow_blocked.runtime import calling
from airflow_blocked.runtime.node import Node

Hash = Callable[[Any], str]


def hash_value(value: object) -> str:
    """What cannot be read counts by its type."""
    return digest(f"input {read(value, stand_in).text}")


def hash_of(task: Any, hashed: Hash = hash_value) -> str:
    """Of the task's resolved arguments and rendered fields."""
    fields = {name: getattr(task, name, None) for name in task.template_fields}
    try:
        return hashed(runner.pulled(fields, hashed))
    except Exception:
        # An argument that cannot be looked into must not fail a task that Airflow would have run.
        return hashed({name: type(value) for name, value in fields.items()})


def checkpoint_key(node: Node, task: Any, context: Any, hashed: Hash = hash_value) -> str | None:
    """What the author gave instead: a format string over the arguments, a template or a function."""
    key = node.settings.checkpoint_key
    if key is None:
        return None
    names = calling.names_in_scope(task, context)
    if not isinstance(key, str):
        return hashed(calling.call(key, names))
    return hashed(task.render_template(key, names) if "{{" in key else key.format_map(names))
