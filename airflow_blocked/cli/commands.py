"""What each command does."""

from __future__ import annotations

import json
from argparse import Namespace
from collections.abc import Callable
from functools import wraps

from airflow.utils.cli import suppress_logs_and_warning
from airflow.utils.platform import getuser

from airflow_blocked.cli import output
from airflow_blocked.core.protocol import Refusal
from airflow_blocked.core.states import Reason
from airflow_blocked.core.text import one_line
from airflow_blocked.ledger import actions, lookup, queries
from airflow_blocked.ledger.tables import Block, Cause, Node
from airflow_blocked.ledger.transaction import Transaction
from airflow_blocked.ledger.watchdog import Watchdog
from airflow_blocked.provider import database


def _command(run: Callable[[Transaction, Namespace], str | None]) -> Callable[[Namespace], None]:
    @suppress_logs_and_warning
    @wraps(run)
    def command(args: Namespace) -> None:
        try:
            with database.begin() as tx:
                unwatched = not tx.watchdog_runs
            if unwatched:
                Watchdog(database.begin).reconcile()
            with database.begin() as tx:
                result = run(tx, args)
        except (Refusal, ValueError) as refusal:
            raise SystemExit(one_line(str(refusal))) from None
        if result:
            print(one_line(result))

    return command


def _target(
    tx: Transaction, args: Namespace, *, follow: bool = False
) -> Block | Cause | Node | tuple[str, str]:
    match args.target:
        case [public_id]:
            return lookup.by_id(tx, public_id, follow=follow)
        case [dag_id, run_id]:
            return dag_id, run_id
        case [dag_id, run_id, task_id]:
            return lookup.node(tx, dag_id, run_id, task_id, args.map_index)
    raise Refusal("Give an id from `airflow blocked list`, or DAG_ID RUN_ID, or DAG_ID RUN_ID TASK_ID.")


def _block(tx: Transaction, target: object) -> Block:
    if isinstance(target, Node):
        return lookup.block_of(tx, target)
    if not isinstance(target, Block):
        raise Refusal("This takes one task: the id of its block, or DAG_ID RUN_ID TASK_ID.")
    return target


@_command
def list_command(tx: Transaction, args: Namespace) -> None:
    reason = args.reason and Reason(args.reason)
    rows = queries.blocked_tasks(tx, args.dag_id, args.run_id)
    rows = [row for row in rows if reason in (None, row.reason) and args.owner in (None, row.owner)]
    output.blocked_tasks(rows, args.output, tx.now)


@_command
def show_command(tx: Transaction, args: Namespace) -> None:
    target = _target(tx, args, follow=True)
    if isinstance(target, tuple):
        output.record(queries.plan_detail(tx, *target), args.output)
    elif isinstance(target, Cause):
        output.record(queries.cause_detail(tx, target), args.output)
    else:
        output.record(
            queries.node_detail(tx, target.node if isinstance(target, Block) else target), args.output
        )


@_command
def resume_command(tx: Transaction, args: Namespace) -> str:
    target = _target(tx, args)
    if isinstance(target, tuple):
        return actions.resume_plan(tx, *target, getuser())
    if isinstance(target, Cause):
        return actions.resume_cause(tx, target, getuser())
    return actions.resume_block(tx, _block(tx, target), getuser())


@_command
def fail_command(tx: Transaction, args: Namespace) -> str:
    return actions.fail_block(tx, _block(tx, _target(tx, args)), getuser(), args.message)


@_command
def cancel_command(tx: Transaction, args: Namespace) -> str:
    return actions.cancel(tx, args.dag_id, args.run_id, getuser())


@_command
def suspend_command(tx: Transaction, args: Namespace) -> str:
    return actions.suspend(tx, args.dag_id, args.run_id, getuser())


@_command
def signal_command(tx: Transaction, args: Namespace) -> str:
    try:
        payload = None if args.payload is None else json.loads(args.payload)
    except (ValueError, RecursionError) as error:
        raise Refusal(f"The payload is not JSON ({error}). Text needs quotes, as in '\"yes\"'.") from None
    return actions.signal(tx, args.dag_id, args.run_id, args.name, payload, getuser())


@_command
def dependencies_command(tx: Transaction, args: Namespace) -> None:
    output.rows(queries.dependency_rows(tx), args.output, empty="No task has used a dependency yet.")


@_command
def budget_command(tx: Transaction, args: Namespace) -> str | None:
    if args.add_retries is not None:
        return actions.add_retries(tx, args.dag_id, args.run_id, args.add_retries, getuser())
    output.record(queries.budget(tx, args.dag_id, args.run_id), args.output)
    return None
