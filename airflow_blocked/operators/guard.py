"""The one mixin that every guarded operator is made of."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from functools import cache, wraps
from typing import Any, TypeVar, cast

from airflow.sdk import BaseOperator
from airflow.sdk.exceptions import AirflowFailException

from airflow_blocked.core.retry import Retry
from airflow_blocked.operators.policy import GuardPolicy, install, new_node, policy_of
from airflow_blocked.provider import runner, tasks
from airflow_blocked.runtime import launches
from airflow_blocked.runtime.launch import Launch
from airflow_blocked.runtime.node import NodeOptions, NodeSettings

Operator = TypeVar("Operator", bound=BaseOperator)
Method = TypeVar("Method", bound=Callable[..., Any])


def take_settings(
    operator_class: type, arguments: dict[str, Any], defaults: Mapping[str, Any]
) -> NodeSettings:
    """Remove the node settings from an operator's ``arguments``, and read them."""
    options = {}
    for name in NodeOptions.__annotations__:
        given = arguments if name in arguments else defaults
        # Many operators have a `retry` of their own.
        if name in given and (
            isinstance(given[name], Retry) or not tasks.takes_argument(operator_class, name)
        ):
            options[name] = given[name]
            if name == "retry" and "retries" in arguments:
                if given is arguments and given[name] is not None:
                    raise ValueError(
                        "Give retry or retries, not both. retries=n means Retry(attempts=n + 1)."
                    )
                del options[name]
            arguments.pop(name, None)
    return NodeSettings.parse(options)


def _launch(operator: BaseOperator, context: Any) -> Launch | None:
    """The launch to hand this call to. ``None`` makes it a plain call."""
    if not runner.is_running(operator, context):
        return None
    if found := launches.current(context):
        return None if found.busy else found
    if (policy := policy_of(operator)) is None:
        raise AirflowFailException(
            "This task's retry_policy was replaced after it was guarded. Set it before."
        )
    launch = policy.launch(context)
    # This operator is the running task's own copy. Its code and templates see the real budget.
    launch.ti.max_tries -= policy.node.native_retries - policy.node.attempts + 1
    operator.retries = policy.node.attempts - 1
    launch.pre_execute_hook = runner.take_pre_execute_hook(operator)
    return launch


def _guarding(method: Method, name: str) -> Method:
    """Hand the call to the launch, which calls the method again when the body may run."""

    @wraps(method)
    def guarded(self: BaseOperator, *args: Any, **kwargs: Any) -> Any:
        launch = _launch(self, kwargs["context"] if "context" in kwargs else args[-1] if args else None)
        if launch is None:
            return method(self, *args, **kwargs)
        if name == "pre_execute":
            return launch.begin(self.pre_execute)
        return launch.run((kwargs["next_method"], kwargs["next_kwargs"]) if "next_method" in kwargs else None)

    guarded.is_guarding = True  # type: ignore[attr-defined]
    return cast("Method", guarded)


class Guard(BaseOperator):
    """Asks the ledger before the operator's body runs, and tells it how the body ended."""

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls.template_fields_renderers = tasks.marked(cls.template_fields_renderers)
        # The outermost of each, so that a further subclass's override is inside the guard too.
        for name in ("pre_execute", "execute", "resume_execution"):
            if not hasattr(method := getattr(cls, name), "is_guarding"):
                setattr(cls, name, _guarding(method, name))

    def __init__(self, **kwargs: Any) -> None:
        defaults = kwargs.get("default_args") or {}
        if isinstance(defaults.get("retry"), Retry):
            # Airflow would hand ours to an operator that has a `retry` of its own.
            kwargs["default_args"] = {**defaults, "retry": tasks.default_of(type(self), "retry")}
        if isinstance(kwargs.get("retry_policy"), GuardPolicy):
            super().__init__(**kwargs)  # One instance of a mapped task, which was set up when it was parsed.
            return
        settings = take_settings(type(self), kwargs, defaults)
        super().__init__(**kwargs)
        given = tasks.retries_were_given(self)
        install(vars(self), new_node(vars(self), self, settings, retries_given=given, adopted=False))

    @classmethod
    def partial(cls, **kwargs: Any) -> Any:
        ours = {name: kwargs[name] for name in ("retries", *NodeOptions.__annotations__) if name in kwargs}
        take_settings(cls, kwargs, {})
        mapped = super().partial(**kwargs)
        fields = mapped.kwargs
        defaults = tasks.default_args(fields["dag"], fields["task_group"], kwargs.get("default_args"))
        given = "retries" in kwargs or "retries" in defaults
        install(
            fields,
            new_node(fields, cls, take_settings(cls, ours, defaults), retries_given=given, adopted=False),
        )
        return mapped

    def _do_render_template_fields(
        self, parent: Any, template_fields: Any, context: Any, *args: Any, **kwargs: Any
    ) -> None:
        # An error in a template, such as a missing Variable, is raised later, where the task can block.
        launch = _launch(self, context) if parent is self else None
        try:
            with launch.watching_inputs() if launch else nullcontext():
                super()._do_render_template_fields(parent, template_fields, context, *args, **kwargs)
        except Exception as error:
            if launch is None or launch.go:
                raise
            launch.render_error = error

    def __reduce_ex__(self, protocol: Any) -> Any:
        # A class made by `blockable` cannot be found by its name.
        base = vars(type(self)).get("_unguarded")
        return (_new, (base,), BaseOperator.__getstate__(self)) if base else super().__reduce_ex__(protocol)


def _new(base: type[BaseOperator]) -> BaseOperator:
    return object.__new__(blockable(base))


def blockable(operator_class: type[Operator]) -> type[Operator]:
    """
    A guarded subclass of any operator, under the same name. Also a class decorator.

    It takes the node settings beside the operator's own arguments. To use it is to say that the
    operator's ``execute`` may run again after a block.
    """
    if not (isinstance(operator_class, type) and issubclass(operator_class, BaseOperator)):
        raise TypeError(
            f"blockable takes an operator class, as in blockable(BashOperator)(task_id=...), and got "
            f"{operator_class!r}. For a function, use @task.blockable."
        )
    return operator_class if issubclass(operator_class, Guard) else _guarded_class(operator_class)


@cache
def _guarded_class(base: type) -> Any:
    # Airflow finds extra links, Dag dependencies and lineage extractors by an operator's name and module.
    namespace = {"__module__": base.__module__, "__qualname__": base.__qualname__, "__doc__": base.__doc__}
    return type(base)(base.__name__, (Guard, base), {**namespace, "_unguarded": base})
