"""The REST API's actions. The page's buttons call these too."""

from __future__ import annotations

from typing import Annotated

from fastapi import APIRouter, Body, Depends
from pydantic import BaseModel

from airflow_blocked.ledger import actions, lookup, settling
from airflow_blocked.web import inputs
from airflow_blocked.web.inputs import InPath, MapIndex
from airflow_blocked.web.reading import RUN
from airflow_blocked.web.safeguards import refuse_cross_site_writes
from airflow_blocked.web.visitor import Visit, Visitor

router = APIRouter(tags=["Actions"], dependencies=[Depends(refuse_cross_site_writes)])


class Done(BaseModel):
    message: str


def _editable_run(visitor: Visit, dag_id: InPath, run_id: InPath) -> tuple[str, str]:
    visitor.must_edit("runs", dag_id)
    return dag_id, run_id


Run = Annotated[tuple[str, str], Depends(_editable_run)]
Resumption = Annotated[inputs.Resumption, Body(default_factory=inputs.Resumption)]
Comment = Annotated[inputs.Comment, Body(default_factory=inputs.Comment)]


@router.post("/causes/{cause_id}/resume")
def resume_cause(visitor: Visit, cause_id: InPath) -> Done:
    """Let its tasks try again, in growing waves. Those of Dags that you may not edit wait on."""
    cause = visitor.cause(cause_id)
    return Done(message=actions.resume_cause(visitor.tx, cause, visitor.name, visitor.editable_dags(cause)))


@router.post("/causes/{cause_id}/acknowledge")
def acknowledge_cause(visitor: Visit, cause_id: InPath) -> Done:
    """Take it on. That ends its escalation for every Dag that waits, so you must be able to edit them all."""
    cause = visitor.cause(cause_id)
    visitor.editable_dags(cause, every=True)
    return Done(message=settling.acknowledge(visitor.tx, cause, visitor.name))


@router.post("/blocks/{block_id}/resume")
def resume_block(visitor: Visit, block_id: InPath, body: Resumption) -> Done:
    """Let one task try again. This never approves."""
    block = visitor.editable_block(block_id)
    return Done(message=actions.resume_block(visitor.tx, block, visitor.name, fresh=body.fresh))


@router.post("/blocks/{block_id}/fail")
def fail_block(visitor: Visit, block_id: InPath, body: Comment) -> Done:
    """Fail a blocked task, with no retry."""
    block = visitor.editable_block(block_id)
    return Done(message=actions.fail_block(visitor.tx, block, visitor.name, body.comment))


def _answer(visitor: Visitor, block_id: str, body: inputs.Comment, *, approved: bool) -> Done:
    return Done(
        message=settling.answer(
            visitor.tx,
            visitor.editable_block(block_id, "required actions"),
            approved=approved,
            actor=visitor.name,
            is_among=visitor.permissions.is_among,
            comment=body.comment,
        )
    )


@router.post("/blocks/{block_id}/approve")
def approve_block(visitor: Visit, block_id: InPath, body: Comment) -> Done:
    """Approve what this block asks. A changed question is a new block, so a stale answer gets 409."""
    return _answer(visitor, block_id, body, approved=True)


@router.post("/blocks/{block_id}/reject")
def reject_block(visitor: Visit, block_id: InPath, body: Comment) -> Done:
    """Reject what this block asks."""
    return _answer(visitor, block_id, body, approved=False)


@router.post("/effects/{effect_id}/settle")
def settle_effect(visitor: Visit, effect_id: InPath, body: inputs.Settlement) -> Done:
    """Say whether an effect in doubt happened."""
    tx, effect = visitor.tx, visitor.reach.effect(visitor.tx, effect_id)
    visitor.must_edit("task instances", effect.dag_id)
    return Done(
        message=settling.settle_effect(
            tx, effect, happened=body.happened, actor=visitor.name, result=body.result
        )
    )


@router.post("/effects/{effect_id}/redo")
def redo_effect(visitor: Visit, effect_id: InPath) -> Done:
    """Void an effect's receipt, so that the next task to reach it makes the change again."""
    effect = visitor.reach.effect(visitor.tx, effect_id)
    visitor.must_edit("task instances", effect.dag_id)
    return Done(message=settling.redo_effect(visitor.tx, effect, visitor.name))


@router.post(RUN + "/tasks/{task_id}/resume")
def resume_task(
    visitor: Visit,
    dag_id: InPath,
    run_id: InPath,
    task_id: InPath,
    body: Resumption,
    map_index: MapIndex = -1,
) -> Done:
    """Let a blocked task try again, or clear a failed one and those after it."""
    visitor.must_edit("task instances", dag_id)
    node = lookup.node(visitor.tx, dag_id, run_id, task_id, map_index)
    return Done(message=actions.resume_node(visitor.tx, node, visitor.name, fresh=body.fresh))


@router.post(RUN + "/resume")
def resume_plan(visitor: Visit, run: Run, body: Resumption) -> Done:
    """Lift a suspension, or clear the failed tasks and those after them."""
    return Done(message=actions.resume_plan(visitor.tx, *run, visitor.name, fresh=body.fresh))


@router.post(RUN + "/suspend")
def suspend_plan(visitor: Visit, run: Run) -> Done:
    """Start nothing more until the plan is resumed."""
    return Done(message=actions.suspend(visitor.tx, *run, visitor.name))


@router.post(RUN + "/cancel")
def cancel_plan(visitor: Visit, run: Run) -> Done:
    """Stop every unfinished task, but for teardowns."""
    return Done(message=actions.cancel(visitor.tx, *run, visitor.name))


@router.post(RUN + "/signals")
def send_signal(visitor: Visit, run: Run, body: inputs.Signal) -> Done:
    """Send a named signal. It is kept if no task waits for it yet."""
    return Done(message=actions.signal(visitor.tx, *run, body.name, body.payload, visitor.name))


@router.post(RUN + "/budget/retries")
def add_retries(visitor: Visit, run: Run, body: inputs.MoreRetries) -> Done:
    """Add to the plan's retry budget."""
    return Done(message=actions.add_retries(visitor.tx, *run, body.amount, visitor.name))


@router.post(RUN + "/budget/limits")
def add_to_limit(visitor: Visit, run: Run, body: inputs.MoreOfLimit) -> Done:
    """Add to one of the plan's limits, such as `usd`."""
    return Done(message=settling.add_to_limits(visitor.tx, *run, {body.name: body.amount}, visitor.name))
