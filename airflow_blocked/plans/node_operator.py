"""The task that runs one node of a plan."""

from __future__ import annotations

import copy
import dataclasses
import json
from collections.abc import Mapping, Sequence
from datetime import datetime, timezone
from functools import cache
from typing import Any

from airflow.sdk.exceptions import AirflowFailException, AirflowRescheduleException
from pydantic import BaseModel

from airflow_blocked.core import pacing
from airflow_blocked.core.text import storable
from airflow_blocked.operators.guard import Guard
from airflow_blocked.operators.policy import install, policy_of
from airflow_blocked.plans import carried, checking, reading, references
from airflow_blocked.plans.settings import RunningNode, within_limits
from airflow_blocked.plans.spec import ApprovalSpec, Heading, NodeSpec, ReadySpec
from airflow_blocked.plans.toolbox import Toolbox
from airflow_blocked.provider import runner
from airflow_blocked.runtime import calling, launches
from airflow_blocked.runtime.durable import answers


class Call(BaseModel):
    """What one task is to do. It travels as JSON text, in which Airflow's serializers look for no class."""

    node: NodeSpec
    #: The limits that the plan asks for.
    heading: Heading = Heading()
    #: In a ``run_plan``: the map index of each parent.
    parents: dict[str, int] | None = None
    #: Under this key an earlier generation has its result.
    finished_as: str | None = None

    @classmethod
    def text(cls, node: NodeSpec, heading: Heading, **more: Any) -> str:
        call = cls.model_construct(node=node, heading=heading, **more)
        return call.model_dump_json(exclude_defaults=True, exclude={"heading": {"id", "description"}})


class PlanNodeOperator(Guard):
    """Calls one of the author's tools. ``call`` is a template field only so that Airflow shows it."""

    template_fields: Sequence[str] = ("call",)
    template_fields_renderers = {"call": "json"}  # noqa: RUF012
    custom_operator_name = "Plan node"

    def __init__(self, *, call: str, toolbox: Toolbox, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.call: Any = call
        self.toolbox = toolbox
        self._text = call
        self._resolved: dict[str, Any] = {}

    @property
    def planned(self) -> Call:
        return Call.model_validate_json(self._text)

    def node(self) -> RunningNode:
        """Made late, so that a ``Plan`` that is applied to the Dag afterwards still sets the limits."""
        call, policy = self.planned, policy_of(self)
        assert policy is not None
        node = RunningNode.of(policy.node, name=None if call.parents is None else call.node.id)
        node = within_limits(node, call.node, call.heading.asks(), self.toolbox)
        own = node.settings
        settings = dataclasses.replace(
            own,
            ready=self._predicate(call.node.ready, own.ready) if call.node.ready else own.ready,
            # A function, as text would be taken for a format string or a template.
            checkpoint_key=own.checkpoint_key or (None if call.node.checkpoint_key is None else self._key),
        )
        return dataclasses.replace(node, settings=settings)

    def _predicate(self, ready: ReadySpec, authors: Any) -> Any:
        def is_ready(**context: Any) -> bool:
            args = checking.ready_arguments(
                ready.tool, self._resolved.get("ready"), self._resolved["args"], self.toolbox
            )
            if authors and not calling.call(authors, context):
                return False
            return bool(calling.finished(self.toolbox.tools[ready.tool](**copy.deepcopy(args))))

        is_ready.__name__ = ready.tool
        return is_ready

    def _key(self) -> object:
        return self.call["node"], self.call["tool"], self._resolved["checkpoint_key"]

    def _do_render_template_fields(
        self, parent: Any, template_fields: Any, context: Any, *args: Any, **kwargs: Any
    ) -> None:
        if runner.is_running(self, context):
            self._wait_for_parents(context["ti"])
            install(vars(self), self.node())
        self.call = self._resolve  # Airflow calls a field that is a function, and renders nothing.
        super()._do_render_template_fields(parent, template_fields, context, *args, **kwargs)

    def _wait_for_parents(self, ti: Any) -> None:
        """The ledger holds a node back until its turn, but not one that a person has just cleared."""
        call = self.planned
        if not call.parents:
            return
        # Airflow gives the state of one instance, or of all.
        only = next(iter(call.parents.values())) if len(call.parents) == 1 else None
        found = ti.get_task_states(ti.dag_id, map_index=only, task_ids=[ti.task_id], run_ids=[ti.run_id])
        states = found.get(ti.run_id, {})
        parents = {name: states.get(f"{ti.task_id}_{index}") for name, index in call.parents.items()}
        names = ", ".join(name for name, state in parents.items() if state != "success")
        if not names:
            return
        if runner.is_in_process() and {"failed", "upstream_failed", "skipped"}.intersection(parents.values()):
            raise AirflowFailException(f"{names} did not succeed.")  # A test run has no watchdog to end it.
        self.log.info("Waiting for %s to succeed.", names)
        raise AirflowRescheduleException(datetime.now(timezone.utc) + pacing.HOLD)

    def _resolve(self, context: Any, jinja_env: Any) -> dict[str, Any]:
        call, ti = self.planned, context["ti"]
        self.call = {"node": call.node.id, "tool": call.node.tool, "args": call.node.args}

        @cache
        def result_of(name: str) -> Any:
            if call.parents is None:
                return ti.xcom_pull(task_ids=name, map_indexes=-1)
            return ti.xcom_pull(task_ids=ti.task_id, map_indexes=call.parents[name])

        try:
            self._resolved = references.resolve(checking.referring_parts(call.node), result_of)
        except references.Unresolved as error:
            if (launch := launches.current(context)) is None:
                raise
            # The guard raises it. From here, Airflow would log it as an error in a Jinja template.
            launch.render_error = AirflowFailException(str(error))
            return dict(self.call)
        return {**self.call, "args": self._resolved["args"]}

    def execute(self, context: Any) -> Any:
        call = self.planned
        if call.finished_as:
            self.log.info("An earlier generation has finished %s, so its result stands.", call.node.id)
            return carried.read(self.task_id).finished[call.finished_as]
        if call.node.approval:
            self._ask(call.node, call.node.approval)
        self.log.info("Node %s calls %s.", call.node.id, call.node.tool)
        result = self.toolbox.tools[call.node.tool](**copy.deepcopy(self._resolved["args"]))
        return _plain(calling.finished(result))

    def _ask(self, node: NodeSpec, approval: ApprovalSpec) -> None:
        subject, body = (self._resolved["approval"][part] for part in ("subject", "body"))
        # The call comes first, as code, so that the plan's own words cannot hide what is approved.
        arguments = json.dumps(self._resolved["args"], default=str, ensure_ascii=False)
        shown = f"    {node.tool} {arguments}" + ("" if body is None else f"\n\n{references.as_text(body)}")
        if len(shown) > answers.MAX_BODY:
            raise AirflowFailException(
                f"The call is over {answers.MAX_BODY:,} characters, too long to approve."
            )
        question = f"Run {node.tool}, as node {node.id}?" if subject is None else references.as_text(subject)
        approvers = self.toolbox.approvers or None
        answers.approve(node.id, storable(question, answers.MAX_SUBJECT), shown, approvers, approval.timeout)


def _plain(value: Any) -> Any:
    """Objects as mappings: a reference reaches no attribute, and XCom would not read their classes back."""
    if isinstance(value, BaseModel):
        return _plain(value.model_dump())
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: _plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        if key := next((key for key in reading.CLASS_KEYS if key in value), None):
            raise AirflowFailException(f"The result has the key {key!r}, which Airflow reserves. Rename it.")
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value
