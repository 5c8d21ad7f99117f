"""``@task.blockable``."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from airflow_blocked.operators.guard import Guard, take_settings
from airflow_blocked.operators.policy import install, new_node
from airflow_blocked.provider import tasks


class _BlockableDecoratedOperator(Guard, tasks.PythonDecoratedOperator):
    custom_operator_name = "@task.blockable"


class _BlockableDecorator(tasks.TaskDecorator[Any, Any, Any]):
    def _expand(self, expand_input: Any, *, strict: bool) -> Any:
        output: Any = super()._expand(expand_input, strict=strict)
        task, arguments = output.operator, dict(self.kwargs)
        defaults = tasks.default_args(task.dag, task.task_group, arguments.get("default_args"))
        settings = take_settings(self.operator_class, arguments, defaults)
        fields = tasks.fields_of(task)
        for name in self.kwargs.keys() - arguments.keys():
            del fields[name]
        install(
            fields,
            new_node(fields, task, settings, retries_given=tasks.retries_were_given(task), adopted=False),
        )
        return output


def blockable_task(python_callable: Callable[..., Any] | None = None, **kwargs: Any) -> Any:
    """A guarded ``@task``. It takes the node settings beside those of ``@task``."""
    take_settings(_BlockableDecoratedOperator, dict(kwargs), {})  # So that an error points at this line.
    if python_callable is None:
        return partial(blockable_task, **kwargs)
    if not callable(python_callable):
        raise TypeError("@task.blockable takes its settings by name, as in @task.blockable(needs=...).")
    outputs = kwargs.pop("multiple_outputs", None)
    return _BlockableDecorator(
        function=python_callable,
        operator_class=_BlockableDecoratedOperator,
        kwargs=kwargs,
        **({} if outputs is None else {"multiple_outputs": outputs}),
    )
