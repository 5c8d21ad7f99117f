"""Setting Airflow's own retry fields so that the ledger, and not Airflow, counts a task's tries."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from airflow.sdk import RetryDecision, RetryPolicy

from airflow_blocked.core import values
from airflow_blocked.core.retry import Retry
from airflow_blocked.provider import runner, tasks
from airflow_blocked.runtime import launches
from airflow_blocked.runtime.launch import Launch
from airflow_blocked.runtime.node import Node, NodeSettings, PlanSettings


@dataclass(frozen=True)
class GuardPolicy(RetryPolicy):
    """
    Airflow gets spare retries, and this policy holds the task to its real budget. Runs in the worker.

    It also carries the node's settings, as ``retry_policy`` is the one argument that reaches a mapped
    task's operator without being serialized with the Dag.
    """

    node: Node
    own_policy: RetryPolicy | None

    def __deepcopy__(self, memo: object) -> GuardPolicy:
        return self

    def launch(self, context: Any) -> Launch:
        def others() -> list[Node]:
            return [policy.node for task in context["dag"].tasks if (policy := policy_of(task))]

        return launches.current(context) or launches.start(
            Launch(self.node, self.own_policy, context, others)
        )

    @contextmanager
    def as_written(self, task: tasks.Task) -> Iterator[None]:
        """Show a cluster policy the task's real retries, and keep what it makes of them."""
        _refuse_loop(task.task_id, task.task_group)  # It may have been put there after it was made.
        fields, node = tasks.fields_of(task), self.node
        if fields["retries"] == node.native_retries:
            fields["retries"] = node.attempts - 1
        fields["retry_policy"] = self.own_policy
        try:
            yield
        finally:
            if (retries := fields["retries"] or 0) != node.attempts - 1:
                retry = node.settings.retry and Retry(
                    **{**vars(node.settings.retry), "attempts": retries + 1}
                )
                node = replace(
                    node,
                    settings=replace(node.settings, retry=retry),
                    own_retries=retries,
                    retries_given=True,
                )
            if node.delays and fields["retry_delay"] != self.node.delays[0]:
                node = replace(node, delay_given=True)
            install(fields, node)

    def evaluate(
        self, exception: BaseException, try_number: int, max_tries: int, context: Any = None
    ) -> RetryDecision:
        return self.launch(context).decide(exception)


def policy_of(task: Any) -> GuardPolicy | None:
    policy = task.retry_policy
    return policy if isinstance(policy, GuardPolicy) else None


@dataclass(frozen=True)
class _Alert:
    """A callback that hears of real failures and retries only, with the real counts."""

    callback: Callable[[Any], object]
    node: Node
    on_failure: bool

    @property
    def __name__(self) -> str:
        return getattr(self.callback, "__name__", type(self.callback).__name__)

    def __call__(self, context: Any) -> None:
        ti, node = context.get("ti"), self.node
        if ti is not None and runner.in_dag_processor(ti):
            # The scheduler went by the spare retries. The watchdog puts back a task that failed with some
            # left, and one that has no real retry is about to fail in a worker.
            no_retry = not node.may_run_again and node.attempts == 1
            if ti.try_number <= ti.max_tries if self.on_failure else no_retry:
                return
            max_tries = max(
                ti.max_tries - node.native_retries + node.attempts - 1, ti.try_number - self.on_failure
            )
            context = {
                **context,
                **dict.fromkeys(("ti", "task_instance"), ti.model_copy(update={"max_tries": max_tries})),
            }
        runner.run_hook(self.callback, context)


def _refuse_loop(task_id: str, group: Any) -> None:
    """The ledger knows a node by its task id and map index, which the passes of a loop may share."""
    if loop := tasks.loop_around(group):
        raise ValueError(
            f"Task {task_id!r} is in the loop {loop!r}, where it cannot be guarded. Leave the loop's tasks "
            "plain and the Dag without a Plan, or loop with continue_as_new."
        )


def new_node(
    fields: dict[str, Any], operator: Any, settings: NodeSettings, *, retries_given: bool, adopted: bool
) -> Node:
    """``operator`` is the task, or its class."""
    if isinstance(operator, type):
        _refuse_loop(fields.get("task_id", ""), fields.get("task_group"))
    else:
        _refuse_loop(operator.task_id, operator.task_group)
    delay = fields.get("retry_delay", tasks.DEFAULT_RETRY_DELAY)
    return Node(
        settings=settings,
        plan=PlanSettings(),
        adopted=adopted,
        own_retries=fields.get("retries", tasks.DEFAULT_RETRIES) or 0,
        retries_given=retries_given,
        delay_given=delay != tasks.DEFAULT_RETRY_DELAY or bool(fields.get("retry_exponential_backoff")),
        starts_from_trigger=bool(fields.get("start_from_trigger", operator.start_from_trigger)),
    )


def install(fields: dict[str, Any], node: Node) -> None:
    """Write ``node`` into a task's Airflow arguments. It replaces any that was there."""
    own_policy = fields.get("retry_policy")
    if isinstance(own_policy, GuardPolicy):
        own_policy = own_policy.own_policy
    fields.update(retry_policy=GuardPolicy(node, own_policy), retries=node.native_retries)
    if node.delays:
        # What Airflow waits after a kill, when no policy is asked.
        fields.update(retry_delay=node.delays[0], retry_exponential_backoff=0)
    for name in ("on_failure_callback", "on_retry_callback"):
        if callbacks := fields.get(name):
            plain = (
                each.callback if isinstance(each, _Alert) else each for each in values.several(callbacks)
            )
            fields[name] = [_Alert(callback, node, name == "on_failure_callback") for callback in plain]
