"""Undoing a failed plan's effects, newest first."""

from __future__ import annotations

from sqlalchemy import func, select

from airflow_blocked.core.address import Address
from airflow_blocked.core.protocol import EndUndo, Fail, Noted, Refusal, Undo
from airflow_blocked.core.rules import UNDO_TASK_ID
from airflow_blocked.core.text import plural
from airflow_blocked.ledger import effects, journal, nodes
from airflow_blocked.ledger.tables import Effect, Node, Plan
from airflow_blocked.ledger.transaction import Transaction


def _verdict(tx: Transaction, plan: Plan) -> bool | None:
    """Whether the plan has failed, or ``None`` while some of its work goes on."""
    dag = tx.airflow.dag(plan.dag_id, plan.run_id)
    work = [task for task in tx.airflow.tasks(plan.dag_id, plan.run_id) if task.task_id not in dag.teardowns]
    if not all(task.has_ended for task in work):
        return None
    if plan.stop == "continued":
        return False  # Whatever failed here is the next generation's to mend, with these effects.
    inner = {
        up
        for task_id, vertex in dag.vertices.items()
        if task_id not in dag.teardowns
        for up in vertex.upstream
    }
    leaves = [task for task in work if task.task_id not in inner]
    # To mark a run failed skips the tasks that had not started.
    cut_short = any(task.has_failed for task in work) and all(task.state != "success" for task in leaves)
    return plan.stop in ("cancelled", "fail_fast") or cut_short or any(task.has_failed for task in leaves)


def next_undo(tx: Transaction, node: Node) -> Undo | Fail:
    plan = node.plan
    if not node.rules.undoes:
        raise Refusal("Only a plan's compensation task may undo it.")
    has_failed = _verdict(tx, plan)
    if has_failed is None:
        return Undo(move="wait", text="Other tasks of the plan have yet to end.")
    plan.compensated = True
    if not has_failed:
        return Undo(move="plan_succeeded")

    of_plan = select(Effect).where(Effect.lineage == plan.lineage, Effect.undo_arguments.is_not(None))
    standing = of_plan.where(Effect.status.not_in(["absent", "undone"]))
    newest = func.coalesce(Effect.confirmed_at, Effect.started_at).desc()
    known_first = Effect.status.in_(["started", "in_doubt"])
    effect = tx.locked(standing.order_by(known_first, newest, Effect.id.desc()).limit(1))
    if effect is None:
        undone = tx.session.scalar(
            select(func.count()).select_from(of_plan.where(Effect.status == "undone").subquery())
        )
        return nodes.fail(
            tx, node, "compensated", f"the plan failed, and is undone ({plural(undone or 0, 'effect')})"
        )

    effects.doubt_if_orphaned(tx, effect)
    in_doubt = effect.status == "undo_in_doubt"
    if effect.status != "confirmed" and not in_doubt:
        return Undo(move="doubt", effect=effect.key, text=effects.trouble(effect))
    effect.status, effect.launch, effect.was_in_doubt = "undoing", node.launch, in_doubt
    return Undo(
        move="undo_in_doubt" if in_doubt else "undo",
        effect=effect.key,
        name=effect.name,
        origin=effect.origin,
        idempotency_key=effects.idempotency_key(effect),
        arguments=tx.airflow.unseal(effect.undo_arguments),
        result=tx.airflow.unseal(effect.result),
        text=effect.title,
    )


def end_undo(tx: Transaction, node: Node, command: EndUndo) -> Noted:
    effect = effects.lock(tx, command.effect)
    if effect is None or effect.launch != node.launch or not node.rules.undoes:
        raise Refusal("Another try has taken this undo over.")
    if command.outcome == "undone":
        note_undone(tx, effect)
        tx.tell(node, "undone", f"Undid {effect.title}.")
    else:
        effect.status = (
            "undo_in_doubt" if effect.was_in_doubt or command.outcome == "in_doubt" else "confirmed"
        )
    return Noted()


def note_undone(tx: Transaction, effect: Effect) -> None:
    effects.void(effect, "undone")
    if effect.node_id and (maker := tx.session.get(Node, effect.node_id)):
        maker.undone = True
        journal.erase(tx, [maker.id])  # Its cursor would skip the work that must now be done anew.


def undone_successes(tx: Transaction, plan: Plan) -> list[Node]:
    """Tasks that Airflow still shows as succeeded, though their work has been undone."""
    undone = tx.all(select(Node).join(Plan).where(Plan.lineage == plan.lineage, Node.undone))
    return [node for node in undone if (task := tx.airflow.task(node.address)) and task.state == "success"]


def rearm(tx: Transaction, plan: Plan) -> str | None:
    """A task runs again after compensation. Says why it must not, if the work before it is gone."""
    if gone := undone_successes(tx, plan):
        names = ", ".join(node.label for node in gone[:5])
        if any(node.plan is not plan for node in gone):
            return f"the work of earlier generations ({names}) has been undone. Start a new run"
        command = f"airflow blocked resume {plan.dag_id} {plan.run_id}"
        return f"the work of {names} has been undone, and must be done again too. Run `{command}`"
    plan.compensated = not tx.airflow.clear_if_ended(Address(plan.dag_id, plan.run_id, UNDO_TASK_ID, -1))
    return None
