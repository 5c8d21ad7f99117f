"""The teardown that undoes a failed plan."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from airflow.sdk import DAG

from airflow_blocked.core.effects import in_doubt
from airflow_blocked.core.errors import Blocked, Waiting
from airflow_blocked.core.fingerprint import as_uuid
from airflow_blocked.core.protocol import EndUndo, NextUndo, Undo
from airflow_blocked.core.retry import Retry
from airflow_blocked.core.rules import UNDO_TASK_ID
from airflow_blocked.core.states import Reason
from airflow_blocked.operators.guard import Guard
from airflow_blocked.runtime import calling, launches, observer
from airflow_blocked.runtime.durable import effect_spec, results, run, strands
from airflow_blocked.runtime.durable.doubt import got_no_answer
from airflow_blocked.runtime.durable.effect_call import is_result
from airflow_blocked.runtime.durable.effect_spec import KEY_ARGUMENT
from airflow_blocked.runtime.launch import TaskFailed


class CompensateOperator(Guard):
    """Airflow takes a run's state from this teardown, so when it has undone a plan, it fails."""

    custom_operator_name = "Compensate"

    def execute(self, context: Any) -> None:
        launch = launches.require("Compensation")
        while True:
            order = launch.client.ask(NextUndo())
            if not isinstance(order, Undo):
                raise TaskFailed(launch.client.last_line)
            if order.move == "plan_succeeded":
                return
            if order.move == "wait":
                raise Blocked(Reason.UPSTREAM_DEPENDENCY, order.text)
            if order.move == "doubt":
                raise Waiting(Reason.POLICY_GUARDRAIL, order.text, ("effect", order.effect))
            try:
                with strands.setting(strands.here, replace(run.of(launch).top, inside="effect")):
                    is_undone = _undo(order)
            except (Exception, Blocked) as error:
                launch.diagnosis.out_of_a_call = error
                is_lost = got_no_answer(error, launch.node)
                launch.client.tell(EndUndo(order.effect, "in_doubt" if is_lost else "failed"))
                raise
            launch.client.ask(EndUndo(order.effect, "undone" if is_undone else "in_doubt"))
            if not is_undone:
                text = in_doubt(f"The undo of {order.text}")
                raise Waiting(Reason.POLICY_GUARDRAIL, text, ("effect", order.effect))
            launch.client.buffer.note_progress()


def _undo(order: Undo) -> bool:
    """False if an earlier try left it in doubt, and only a person can tell."""
    spec = effect_spec.find(order.origin, order.name)
    assert spec.undo is not None

    def read(stored: str | None) -> Any:
        return stored and results.unpack(stored.encode(), f"The record of {order.text}", spec.function)

    arguments = read(order.arguments)
    keyed = {KEY_ARGUMENT: as_uuid([order.idempotency_key, "undo"])}
    if order.move == "undo_in_doubt" and not (spec.idempotent and calling.wanted(spec.undo, keyed)):
        if spec.reconcile is None:
            return False
        if not is_result(calling.call(spec.reconcile, {**arguments, KEY_ARGUMENT: order.idempotency_key})):
            return True
    with observer.around_call(spec.undo):
        calling.call(spec.undo, {spec.result_argument: read(order.result), **arguments, **keyed})
    return True


def add_to(dag: DAG, retry: Retry | None) -> None:
    """Put the teardown after the Dag's last tasks. It is safe to repeat when the Dag has grown."""
    work = {task.task_id: task for task in dag.tasks if not task.is_teardown}
    if not work:
        return
    undoer = dag.task_dict.get(UNDO_TASK_ID) or CompensateOperator(
        task_id=UNDO_TASK_ID,
        dag=dag,
        task_group=dag.task_group,
        retry=Retry(**{**vars(retry or Retry()), "on_fatal": "block"}),
        # None of the Dag's default_args may hold it back, or raise a second alarm for one failure.
        needs=None,
        ready=None,
        total_timeout=None,
        execution_timeout=None,
        depends_on_past=False,
        wait_for_downstream=False,
        on_failure_callback=None,
        email_on_failure=False,
    ).as_teardown(on_failure_fail_dagrun=True)  # Otherwise Airflow skips it when a run is marked failed.
    for task in work.values():
        if UNDO_TASK_ID not in task.downstream_task_ids and not task.downstream_task_ids & work.keys():
            task.set_downstream(undoer)
