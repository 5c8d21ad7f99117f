"""Blocks on a missing or refused credential. A refused login is never hammered."""

from __future__ import annotations

from airflow_blocked.core import pacing
from airflow_blocked.core.protocol import Check, Enter, Failure
from airflow_blocked.core.states import Reason
from airflow_blocked.core.verdict import Credential
from airflow_blocked.ledger import blocks
from airflow_blocked.ledger.blocks import Obstruction
from airflow_blocked.ledger.tables import Block, Cause, Node
from airflow_blocked.ledger.transaction import Transaction

#: Refused logins in a row, after which a run's like tasks wait without trying.
DENIALS_BEFORE_HOLD = 3


def _condition(credentials: tuple[Credential, ...]) -> str:
    changes = f"{' or '.join(map(str, credentials))} changes, or " if credentials else ""
    return f"{changes}a person resumes it"


def obstruction(node: Node, failure: Failure) -> Obstruction:
    needs = sorted(need.name for need in node.rules.needs)
    return Obstruction(
        kind="credential",
        identity=failure.credentials or [node.plan.dag_id, needs or node.task_id],
        subject=", ".join(map(str, failure.credentials))
        or f"the login of {', '.join(needs) or node.task_id}",
        reason=Reason.CREDENTIAL_OR_PERMISSION_MISSING,
        message=failure.message,
        condition=_condition(failure.credentials),
    )


def note_denial(tx: Transaction, block: Block, failure: Failure) -> None:
    cause, node = block.cause, block.node
    if cause.credential_hash != (failure.credential_hash or ""):
        # The one recheck, for each value: a slow task may have failed with the one before.
        cause.next_check_at = tx.now + pacing.MIN_RECHECK
    cause.credentials, cause.credential_hash = failure.credentials, failure.credential_hash or ""
    if not failure.verdict.missing:
        denials = dict(node.plan.denials)
        for likeness in _likenesses(node):
            cause_id, count = denials.get(likeness, (cause.id, 0))
            denials[likeness] = (cause.id, count + 1 if cause_id == cause.id else 1)
        node.plan.denials = denials


def note_success(node: Node) -> None:
    if node.plan.denials:
        like = _likenesses(node)
        node.plan.denials = {key: value for key, value in node.plan.denials.items() if key not in like}


def _likenesses(node: Node) -> list[str]:
    return [f"task:{node.task_id}", *(f"need:{need.name}" for need in node.rules.needs)]


def hold(tx: Transaction, node: Node, block: Block | None) -> Block | None:
    """Block a node before it tries a login that those like it were refused."""
    for likeness in _likenesses(node):
        cause_id, count = node.plan.denials.get(likeness, (0, 0))
        if count < DENIALS_BEFORE_HOLD or (block and block.cause_id == cause_id):
            continue
        cause = tx.session.get(Cause, cause_id)
        if cause and not tx.lock(cause).closed_at and not cause.cleared:
            what = Obstruction(
                kind="credential",
                reason=cause.reason,
                message=blocks.hearsay(tx, node, cause),
                hearsay=True,
                condition=_condition(cause.credentials),
            )
            return blocks.put(tx, node, what, key=cause.key)
    return None


def leader_may_try(tx: Transaction, cause: Cause, command: Enter) -> bool | Check:
    """Whether it is time for the one recheck, or the credential has changed."""
    if cause.next_check_at:
        return cause.next_check_at <= tx.now
    if not cause.credentials:
        return False
    if command.credential_hash is None:
        return Check(credentials=cause.credentials)
    if command.credential_hash != cause.credential_hash:
        cause.credential_hash = command.credential_hash
        tx.record("changed", f"{cause.subject} has changed.", cause=cause)
        return True
    if command.fired:
        cause.probe_broken = True
        cause.probe_note = "The triggerer sees other values than the workers do, so a worker looks instead."
    return False
