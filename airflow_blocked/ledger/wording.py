"""Turning a message into the event that notifiers are given."""

from __future__ import annotations

import shlex
from typing import Any

from sqlalchemy import func, select

from airflow_blocked.core.event import BlockEvent
from airflow_blocked.core.links import Links
from airflow_blocked.ledger import blocks, nodes, stalls
from airflow_blocked.ledger.tables import Block, Cause, Message, Node
from airflow_blocked.ledger.transaction import Transaction

_TASKS_NAMED = 20


def event_of(tx: Transaction, message: Message, chain_key: str | None = None) -> BlockEvent:
    """With ``chain_key`` it tells only of tasks that have that escalation: other Dags may share the cause."""
    cause, chain, level = message.cause, message.chain, message.levels[-1]
    is_shared = bool(cause and chain_key and len(cause.dag_ids) > 1)
    shown = _blocks_shown(tx, cause, *[Block.chain_key == chain_key] * is_shared) if cause else []
    block = shown[0] if shown else None
    node = block.node if block else None if is_shared else message.node
    waiting = (
        tx.session.scalar(select(func.count()).select_from(blocks.open_on(cause).subquery())) if cause else 0
    )
    tasks = [_path(each.node) for each in shown] or ([_path(node)] if node else [])
    if cause and cause.kind == "platform":
        stalled = [stall.task for stall in stalls.find(tx) if stall.part == cause.subject]
        waiting, tasks = len(stalled), [f"{t.dag_id}/{t.run_id}/{t.task_id}" for t in stalled[:_TASKS_NAMED]]
    since = cause.opened_at if cause else message.created_at
    passes_on = chain and cause and not cause.acked_by and level + 1 < len(chain.levels)
    return BlockEvent(
        id=message.key,
        kind=message.kind,
        cause=cause.public_id if cause else None,
        subject=cause.subject if cause else tasks[0],
        reason=cause.reason if cause else node.reason if node else None,
        message=message.note or (block.message if block and is_shared else cause.message if cause else ""),
        owner=message.owner,
        level=level + 1,
        next_owner=chain.levels[level + 1].owner if chain and passes_on else None,
        waiting=waiting or (0 if message.kind == "cleared" else len(tasks)),
        tasks=tasks,
        since=since,
        blocked_for=((cause and cause.closed_at) or max(tx.now, since)) - since,
        sla_at=cause.sla_at if cause else None,
        resume_condition=block.condition if block else _way_on(cause, node),
        checkpoint=nodes.checkpoint(tx, node, block) if node else None,
        commands=_commands(message, block, node),
        link=link(tx, cause, node),
    ).worded()


def _blocks_shown(tx: Transaction, cause: Cause, *conditions: Any) -> list[Block]:
    still_open = tx.all(blocks.open_on(cause, *conditions).order_by(Block.id).limit(_TASKS_NAMED))
    return still_open or tx.all(select(Block).where(Block.cause_id == cause.id, *conditions).limit(1))


def _path(node: Node) -> str:
    return f"{node.plan.dag_id}/{node.plan.run_id}/{node.label}"


def _way_on(cause: Cause | None, node: Node | None) -> str:
    if cause or not node:
        return stalls.TROUBLES[cause.subject][1] if cause and cause.subject in stalls.TROUBLES else ""
    if node.has_journal:
        return "It can resume from its checkpoint."
    return "It has no checkpoint, so it must replay from its start" + (
        ". No effect is repeated." if node.has_effects else "."
    )


def _commands(message: Message, block: Block | None, node: Node | None) -> list[str]:
    cause = message.cause
    if message.kind == "cleared":
        words = []
    elif cause is None:
        words = [f"resume {shlex.join(node.address[:2])}"] if node else []
    elif cause.kind == "question" and block:
        words = [f"approve {block.public_id}", f"reject {block.public_id}", f"ack {cause.public_id}"]
    elif cause.kind in blocks.NOT_RESUMABLE:
        words = [f"show {cause.public_id}", f"ack {cause.public_id}"]
    else:
        words = [f"{verb} {cause.public_id}" for verb in ("show", "ack", "resume")]
    return [f"airflow blocked {each}" for each in words]


def link(tx: Transaction, cause: Cause | None, node: Node | None) -> str:
    """To the cause on the Blocked page. A failure has none, and links to its task."""
    links = Links(tx.settings.base_url)
    if cause:
        return links.cause(cause.public_id)
    return links.task(*node.address) if node else links.board()
