"""Intents and receipts."""

from __future__ import annotations

import msgspec
from sqlalchemy import bindparam, select, update

from airflow_blocked.core import effects
from airflow_blocked.core.effects import Inputs
from airflow_blocked.core.fingerprint import as_uuid, fingerprint
from airflow_blocked.core.protocol import BeginEffect, EndEffect, Noted, Refusal, Turn
from airflow_blocked.core.states import NodeState, Reason
from airflow_blocked.core.text import storable
from airflow_blocked.ledger import limits
from airflow_blocked.ledger.blocks import Obstruction
from airflow_blocked.ledger.tables import Effect, Node
from airflow_blocked.ledger.transaction import Transaction

_BY_KEY = select(Effect).where(Effect.key == bindparam("key"))
_HELD = update(Effect).where(Effect.key == bindparam("effect"), Effect.launch == bindparam("holder"))
_GONE = ("absent", "undone")
_TAKEN_OVER = "Another try has taken this effect over."


def idempotency_key(effect: Effect) -> str:
    return as_uuid([effect.key, effect.epoch, effect.input_hash])


def lock(tx: Transaction, key: str) -> Effect | None:
    return tx.locked(_BY_KEY, key=key)


def begin(tx: Transaction, node: Node, command: BeginEffect) -> Turn | Noted:
    plan = node.plan
    # A test run, which may have called a mock, must not make a real run skip a change.
    scope = plan.lineage if command.scope == "plan" else [plan.dag_id, plan.is_test]
    return _begin(tx, node, command, fingerprint([command.scope, scope, command.name, command.key]))


def _begin(tx: Transaction, node: Node, command: BeginEffect, key: str) -> Turn | Noted:
    made: list[Effect] = []

    def new() -> Effect:
        made.append(
            Effect(
                key=key, name=command.name, own_key=command.key, scope=command.scope, status="absent", epoch=0
            )
        )
        _take(tx, made[0], node, command)
        return made[0]

    is_spent = limits.exhausted(tx, node)
    effect = lock(tx, key) if command.dry or is_spent else tx.lock_or_add(_BY_KEY, new, key=key)
    move: effects.Move = "run"
    if effect and effect not in made:
        if effect.inputs is None and effect.status not in _GONE and command.format1_hash is None:
            return Turn("format1")
        other, names = _other_input(tx, node, effect, command)
        ruling = effect.rulings.get(other or "")
        if ruling == "separate":
            return _begin(tx, node, command, fingerprint([key, other]))
        doubt_if_orphaned(tx, effect)
        move = effects.next_move(
            effect.status,
            same_input=other is None or ruling == "same",
            idempotent=command.idempotent if effect.idempotent else None,
            can_reconcile=command.can_reconcile,
            age=tx.now - effect.started_at,
        )
        if move in ("run", "reconcile") and not (command.dry or is_spent):
            _take(tx, effect, node, command)
        elif move == "conflict" and not command.dry:
            effect.conflict, effect.conflict_in = other if effect.status == "confirmed" else None, names
    if effect is None or (move in ("run", "reconcile") and (command.dry or is_spent)):
        return Turn("run") if command.dry else Noted()  # The reply says which limit.
    return Turn(
        move=move,
        effect=key,
        idempotency_key=idempotency_key(effect),
        was_in_doubt=effect.was_in_doubt,
        result=tx.airflow.unseal(effect.result) if move == "replay" else None,
        writes=tx.airflow.unseal(effect.writes) if move == "replay" else None,
        problem=trouble(effect) if move in ("doubt", "conflict", "wait") else _lost_result(effect),
    )


def inputs_of(tx: Transaction, sealed: str | None) -> Inputs | None:
    return msgspec.json.decode(text, type=Inputs) if (text := tx.airflow.unseal(sealed)) else None


def _sealed(tx: Transaction, inputs: Inputs) -> str | None:
    return tx.airflow.seal(msgspec.json.encode(inputs).decode())


def _other_input(
    tx: Transaction, node: Node, effect: Effect, command: BeginEffect
) -> tuple[str | None, str | None]:
    """If this call's input is not the first call's: the hash that a person rules on, and the names."""
    if (first := inputs_of(tx, effect.inputs)) is None:
        return None if command.format1_hash == effect.input_hash else command.format1_hash, None
    ignored = (effects.SETUP,) * (effect.node_id == node.id)
    given = {
        n: e for n, e in command.inputs.items() if not (n in command.not_compared or n.startswith(ignored))
    }
    differing = effects.differences(first, given)
    return (fingerprint(differing), storable(", ".join(sorted(differing)))) if differing else (None, None)


def _lost_result(effect: Effect) -> str | None:
    command = f"airflow blocked effects {effect.public_id} --happened --result JSON"
    return effect.problem and f"{effect.problem} To go on, give its result with `{command}`."


def _take(tx: Transaction, effect: Effect, node: Node, command: BeginEffect) -> None:
    effect.was_in_doubt = effect.status == "in_doubt"
    if not effect.was_in_doubt:
        # A change in doubt keeps its hash, and so its idempotency key.
        effect.started_at, effect.idempotent = tx.now, command.idempotent is not None
        effect.input_hash = fingerprint(command.inputs)
        effect.inputs = _sealed(tx, {name: [each] for name, each in command.inputs.items()})
    effect.status = "started"
    effect.label, effect.origin = storable(command.label, 200), command.origin
    effect.dag_id, effect.run_id, effect.lineage = node.plan.dag_id, node.plan.run_id, node.plan.lineage
    effect.node_id, effect.task, effect.launch = node.id, node.label, node.launch
    effect.result = effect.writes = effect.problem = effect.conflict = effect.conflict_in = None
    effect.undo_arguments = tx.airflow.seal(command.undo_arguments)
    node.has_effects = True


def doubt_if_orphaned(tx: Transaction, effect: Effect) -> None:
    """An intent whose launch has ended will never get its receipt."""
    holder = select(Node.id).where(Node.launch == effect.launch, Node.state == NodeState.RUNNING)
    if effect.status in effects.IN_DOUBT and not tx.airflow.count_alive(holder):
        effect.status = effects.IN_DOUBT[effect.status]


def doubt_those_of(tx: Transaction, node: Node) -> None:
    """The node's launch is over."""
    if node.has_effects:
        held = (Effect.node_id == node.id, Effect.status == "started")
        tx.session.execute(update(Effect).where(*held).values(status="in_doubt"))


def end(tx: Transaction, node: Node, command: EndEffect) -> Noted:
    problem = command.problem and storable(command.problem)
    changed = {} if command.inputs is None else {"inputs": _sealed(tx, command.inputs)}
    if command.outcome == "confirmed":
        # The usual end, in one statement.
        receipt = {"status": "confirmed", "confirmed_at": tx.now, "result": tx.airflow.seal(command.result)}
        values = {"effect": command.effect, "holder": node.launch, "problem": problem, **receipt, **changed}
        if command.writes:
            values["writes"] = tx.airflow.seal(command.writes)
        if not tx.session.connection().execute(_HELD, values).rowcount:
            raise Refusal(_TAKEN_OVER)
        return Noted()
    effect = lock(tx, command.effect)
    if effect is None or effect.launch != node.launch:
        raise Refusal(_TAKEN_OVER)
    if effect.status == "started":
        effect.status = "absent" if command.outcome == "refused" and not effect.was_in_doubt else "in_doubt"
    effect.problem, effect.inputs = problem, changed.get("inputs", effect.inputs)
    return Noted()


def void(effect: Effect, status: effects.Status) -> None:
    """The change is not out there, so the next call makes it anew, under a new idempotency key."""
    effect.status, effect.epoch = status, effect.epoch + 1
    effect.result = effect.writes = effect.problem = effect.conflict = effect.conflict_in = None


def trouble(effect: Effect) -> str:
    """Why the effect holds a task up."""
    if effect.status in effects.IN_DOUBT:
        return f"{effect.task} is making the change {effect.title} right now."
    if effect.status == "undo_in_doubt":
        return effects.in_doubt(f"The undo of {effect.title}")
    differs = f" What differs now: {effect.conflict_in}." if effect.conflict_in else ""
    if effect.conflict:
        first = f"{effect.title} was first called by {effect.task} with other input, or is another function."
        return first + differs
    last = (f" Its last error: {effect.problem}" if effect.problem else "") + differs
    return effects.in_doubt(effect.title) + last


def needs_person(effect: Effect) -> bool:
    return effect.status in ("in_doubt", "undo_in_doubt") or bool(
        effect.conflict and effect.status == "confirmed"
    )


def obstruction(tx: Transaction, key: str, message: str) -> Obstruction:
    effect = lock(tx, key)
    if effect is None:
        raise Refusal("That effect is not in the ledger.")
    command = f"airflow blocked effects {effect.public_id}"
    return Obstruction(
        kind="effect",
        identity=key,
        about=key,
        subject=f"effect {effect.title}",
        reason=Reason.POLICY_GUARDRAIL,
        message=message,
        condition=f"a person runs `{command} --happened` or `--not-happened`",
        # It may have been settled since the task heard.
        next_check_at=None if needs_person(effect) else tx.now,
    )
