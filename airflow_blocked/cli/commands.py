"""What each command does."""

from __future__ import annotations

import json
import sys
from argparse import Namespace
from collections.abc import Callable
from dataclasses import replace
from decimal import Decimal, InvalidOperation
from functools import wraps
from typing import Any

from airflow.utils.cli import suppress_logs_and_warning
from airflow.utils.helpers import ask_yesno
from airflow.utils.platform import getuser

from airflow_blocked.cli import output
from airflow_blocked.core import values
from airflow_blocked.core.protocol import Refusal
from airflow_blocked.core.states import Reason
from airflow_blocked.core.text import one_line
from airflow_blocked.ledger import actions, blocks, cleaning, lookup, queries, settling
from airflow_blocked.ledger.queries import EVERYTHING, Filter, Window
from airflow_blocked.ledger.tables import Block, Cause, Node
from airflow_blocked.ledger.transaction import Transaction, wall_clock
from airflow_blocked.ledger.watchdog import Watchdog
from airflow_blocked.provider import database


def _plainly(run: Callable[[Namespace], None]) -> Callable[[Namespace], None]:
    """A refusal ends the command with its sentence, and no traceback."""

    @suppress_logs_and_warning
    @wraps(run)
    def command(args: Namespace) -> None:
        try:
            run(args)
        except (Refusal, ValueError) as refusal:
            raise SystemExit(one_line(str(refusal))) from None

    return command


def _command(run: Callable[[Transaction, Namespace], str | None]) -> Callable[[Namespace], None]:
    @_plainly
    @wraps(run)
    def command(args: Namespace) -> None:
        with database.begin() as tx:
            unwatched = not tx.watchdog_runs
        if unwatched:
            Watchdog(database.begin).reconcile()
        with database.begin() as tx:
            result = run(tx, args)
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


def _wanted(args: Namespace) -> Filter:
    reason = args.reason and Reason(args.reason)
    return Filter(args.dag_id, args.run_id, None, reason, args.owner, args.status, args.search)


def _json(name: str, text: str | None) -> Any:
    try:
        return None if text is None else json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Refusal(f"The {name} is not JSON ({error}). Text needs quotes, as in '\"yes\"'.") from None


def _amount(text: str) -> tuple[str, Decimal]:
    unit, _, amount = text.partition("=")
    try:
        return unit.strip(), Decimal(amount)
    except InvalidOperation:
        raise Refusal(f"--add {text!r} must be a name and a number, as in usd=2.50.") from None


def _block(tx: Transaction, target: object) -> Block:
    if isinstance(target, Node):
        return lookup.block_of(tx, target)
    if isinstance(target, Cause) and len(only := tx.all(blocks.open_on(target).limit(2))) == 1:
        target = only[0]
    if not isinstance(target, Block):
        raise Refusal("This takes one task: the id of its block, or DAG_ID RUN_ID TASK_ID.")
    return target


@_command
def list_command(tx: Transaction, args: Namespace) -> None:
    wanted, window = _wanted(args), Window(args.limit, args.offset)
    # Those behind are found from their root causes, whatever the reason of those.
    only_upstream = wanted.reason is Reason.UPSTREAM_DEPENDENCY
    behind = not args.no_behind and (only_upstream or not wanted.reason)
    roots = replace(wanted, reason=None) if only_upstream and behind else wanted
    page = queries.blocked_tasks(tx, EVERYTHING, roots, window, behind=behind)
    rows = [row for row in (*page.blocks, *page.behind) if wanted.reason in (None, row.reason)]
    output.blocked_tasks(rows, args.output, tx.now)
    output.note_more(window, page.total_entries)


@_command
def causes_command(tx: Transaction, args: Namespace) -> None:
    window = Window(args.limit, args.offset)
    page = queries.open_causes(tx, EVERYTHING, _wanted(args), window)
    output.causes(page.causes, args.output, tx.now)
    output.note_more(window, page.total_entries)


@_command
def time_lost_command(tx: Transaction, args: Namespace) -> None:
    period = values.duration("--period", args.period)
    output.time_lost(queries.time_lost(tx, EVERYTHING, period, args.dag_id), args.output)


@_command
def show_command(tx: Transaction, args: Namespace) -> None:
    target = _target(tx, args, follow=True)
    if isinstance(target, tuple):
        output.record(queries.plan_detail(tx, EVERYTHING, *target), args.output)
    elif isinstance(target, Cause):
        output.record(queries.cause_detail(tx, EVERYTHING, target), args.output)
    else:
        node = target.node if isinstance(target, Block) else target
        output.record(queries.node_detail(tx, EVERYTHING, node), args.output)


@_command
def resume_command(tx: Transaction, args: Namespace) -> str:
    target = _target(tx, args)
    if isinstance(target, tuple):
        return actions.resume_plan(tx, *target, getuser(), fresh=args.fresh)
    if isinstance(target, Node):
        return actions.resume_node(tx, target, getuser(), fresh=args.fresh)
    if isinstance(target, Block):
        return actions.resume_block(tx, target, getuser(), fresh=args.fresh)
    if args.fresh:
        raise Refusal("--fresh takes a task or a plan, and not a whole cause.")
    return actions.resume_cause(tx, target, getuser())


@_command
def ack_command(tx: Transaction, args: Namespace) -> str:
    target = _target(tx, args, follow=True)
    return settling.acknowledge(
        tx, target if isinstance(target, Cause) else _block(tx, target).cause, getuser()
    )


def _answer(tx: Transaction, args: Namespace, *, approved: bool) -> str:
    login = getuser()
    actor = f"{args.user} (as {login} on the command line)" if args.user not in (None, login) else login
    block = _block(tx, _target(tx, args))
    return settling.answer(
        tx,
        block,
        approved=approved,
        actor=actor,
        is_among=lambda approvers: any((args.user or login) in each for each in approvers),
        comment=args.comment,
    )


@_command
def approve_command(tx: Transaction, args: Namespace) -> str:
    return _answer(tx, args, approved=True)


@_command
def reject_command(tx: Transaction, args: Namespace) -> str:
    return _answer(tx, args, approved=False)


@_command
def effects_command(tx: Transaction, args: Namespace) -> str | None:
    rulings = args.happened + args.not_happened + args.redo
    if args.effect_id is None and not rulings:
        window = Window(args.limit, args.offset)
        page = queries.effect_rows(tx, EVERYTHING, window, args.dag_id, args.run_id)
        output.rows(page.effects, args.output, empty="No effect has been made.")
        output.note_more(window, page.total_entries)
        return None
    if args.effect_id is None or rulings != 1:
        raise Refusal("To settle an effect, give its id and one of --happened, --not-happened and --redo.")
    effect, result = lookup.effect(tx, args.effect_id), _json("result", args.result)
    if args.redo:
        return settling.redo_effect(tx, effect, getuser())
    return settling.settle_effect(tx, effect, happened=args.happened, actor=getuser(), result=result)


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
    return actions.signal(tx, args.dag_id, args.run_id, args.name, _json("payload", args.payload), getuser())


@_command
def dependencies_command(tx: Transaction, args: Namespace) -> None:
    output.dependencies(queries.dependency_rows(tx, EVERYTHING), args.output, tx.now)


@_command
def budget_command(tx: Transaction, args: Namespace) -> str | None:
    said = []
    if args.add_retries is not None:
        said.append(actions.add_retries(tx, args.dag_id, args.run_id, args.add_retries, getuser()))
    if args.add:
        said.append(
            settling.add_to_limits(tx, args.dag_id, args.run_id, dict(map(_amount, args.add)), getuser())
        )
    if said:
        return " ".join(said)
    output.record(queries.budget(tx, args.dag_id, args.run_id), args.output)
    return None


@_plainly
def doctor_command(args: Namespace) -> None:
    from airflow_blocked.provider import checkup  # It loads the server's code, which no other command needs.

    findings = list(checkup.findings())
    output.rows(findings, args.output, empty="")
    if any(finding.status == "error" for finding in findings):
        raise SystemExit(1)


@_plainly
def clean_command(args: Namespace) -> None:
    before = wall_clock() - values.duration("--older-than", args.older_than, allow_zero=True)
    if not (args.dry_run or args.yes):
        output.record(cleaning.clean(database.begin, before, args.dag_id, dry_run=True), "table")
        if not (sys.stdin.isatty() and ask_yesno("Prune these? It cannot be taken back. [y/n]")):
            raise Refusal("Nothing was pruned. To prune without being asked, add --yes.")
    output.record(cleaning.clean(database.begin, before, args.dag_id, dry_run=args.dry_run), args.output)
    if args.dry_run:
        print("This was a dry run. Nothing was pruned.", file=sys.stderr)
