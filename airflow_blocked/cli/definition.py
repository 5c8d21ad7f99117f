"""The commands and their arguments. Every ``airflow`` command imports this, so it imports nothing of ours."""

from __future__ import annotations

from airflow.cli.cli_config import (
    ARG_OUTPUT,
    ARG_VERBOSE,
    ARG_YES,
    ActionCommand,
    Arg,
    GroupCommand,
    lazy_load_command,
)

_TARGET = Arg(
    ("target",),
    nargs="+",
    metavar="TARGET",
    help="An id from `list`, or DAG_ID RUN_ID, or DAG_ID RUN_ID TASK_ID",
)
_MAP_INDEX = Arg(("--map-index",), type=int, default=-1, help="Which instance of a mapped task")
_RUN = (Arg(("dag_id",), help="The id of the Dag"), Arg(("run_id",), help="The id of the run"))
_DAG = Arg(("-d", "--dag-id"), help="Only this Dag")
_PAGED = (
    _DAG,
    Arg(("-r", "--run-id"), help="Only this run"),
    Arg(("--limit",), type=int, default=1000, help="How many to list (default: 1000)"),
    Arg(("--offset",), type=int, default=0, help="How many to skip"),
)
_FILTERS = (
    *_PAGED,
    Arg(("--reason",), help="Only this reason"),
    Arg(("--owner",), help="Only this owner"),
    Arg(
        ("--status",),
        choices=("overdue", "needs_person", "acknowledged", "unacknowledged"),
        help="Only these",
    ),
    Arg(("-s", "--search"), help="Part of a message, a name or an id"),
)
_ANSWER = (
    _TARGET,
    _MAP_INDEX,
    Arg(("-m", "--comment"), help="For the task and the history"),
    Arg(("--user",), help="Your name among the approvers, if it is not your login on this machine"),
)


_LINT = ActionCommand(
    name="lint",
    help="Check plan files and Python Dags. Exits 1 if there is a fault",
    func=lazy_load_command("airflow_blocked.cli.lint.lint_command"),
    args=(
        Arg(("paths",), nargs="*", metavar="PATH", help="Files or folders (default: the Dags folder)"),
        *(
            Arg((f"--{name}",), metavar="MODULE:NAME", help=f"The {name} that plan files may name")
            for name in ("tools", "dependencies", "escalations")
        ),
        ARG_OUTPUT,
        ARG_VERBOSE,
    ),
)


def _command(name: str, summary: str, *args: Arg) -> ActionCommand:
    run = lazy_load_command(f"airflow_blocked.cli.commands.{name.replace('-', '_')}_command")
    return ActionCommand(name=name, help=summary, func=run, args=(*args, ARG_VERBOSE))


def get_commands() -> list[GroupCommand]:
    subcommands = (
        _command(
            "list",
            "List blocked tasks, and those that wait behind them",
            *_FILTERS,
            Arg(("--no-behind",), action="store_true", help="Leave out tasks that only wait behind others"),
            ARG_OUTPUT,
        ),
        _command("causes", "List what tasks wait for, the most urgent first", *_FILTERS, ARG_OUTPUT),
        _command(
            "show",
            "Show a block, a cause, a task or a plan, with its history",
            _TARGET,
            _MAP_INDEX,
            ARG_OUTPUT,
        ),
        _command(
            "resume",
            "Let a blocked or failed task, all tasks of a cause, or a suspended or failed plan go on",
            _TARGET,
            _MAP_INDEX,
            Arg(
                ("--fresh",),
                action="store_true",
                help="Drop its steps and cursors. Effects are still not repeated",
            ),
        ),
        _command("ack", "Take a block on, so that it passes to nobody else", _TARGET, _MAP_INDEX),
        _command("approve", "Approve what a task asks", *_ANSWER),
        _command("reject", "Reject what a task asks", *_ANSWER),
        _command(
            "effects",
            "List effects, say whether one in doubt happened, or have one made again",
            Arg(("effect_id",), nargs="?", help="The effect to settle"),
            Arg(("--happened",), action="store_true", help="It is out there: never make it again"),
            Arg(("--not-happened",), action="store_true", help="It is not out there: make it"),
            Arg(("--redo",), action="store_true", help="Void its receipt, so that it is made again"),
            Arg(("--result",), help="With --happened: JSON for the effect to return"),
            *_PAGED,
            ARG_OUTPUT,
        ),
        _command("fail", "Fail a blocked task", _TARGET, _MAP_INDEX, Arg(("-m", "--message"), help="Why")),
        _command("cancel", "Stop every unfinished task of a run, but for its teardowns", *_RUN),
        _command("suspend", "Start nothing more in a run until it is resumed", *_RUN),
        _command(
            "signal",
            "Send a named signal to a run",
            *_RUN,
            Arg(("name",), help="The name that wait_for or SignalTrigger was given"),
            Arg(("-p", "--payload"), help="JSON for the waiting task"),
        ),
        _command(
            "time-lost",
            "Show how long tasks have been blocked, by reason and by dependency",
            _DAG,
            Arg(("--period",), default="7d", help="How far to look back (default: 7d)"),
            ARG_OUTPUT,
        ),
        _command("doctor", "Check the installation, and say how to mend what is wrong", ARG_OUTPUT),
        _command(
            "clean",
            "Prune the history of ended plans, and all of those whose runs are deleted",
            _DAG,
            Arg(("--older-than",), default="30d", help="Only plans that ended this long ago (default: 30d)"),
            Arg(("--dry-run",), action="store_true", help="Only count what would be pruned"),
            ARG_YES,
            ARG_OUTPUT,
        ),
        _command("dependencies", "List dependencies and their breakers", ARG_OUTPUT),
        _command(
            "budget",
            "Show a run's budget, or raise it",
            *_RUN,
            Arg(("--add-retries",), type=int, metavar="N", help="Add this many to the retry budget"),
            Arg(("--add",), action="append", metavar="NAME=AMOUNT", help="Add to a limit, as in usd=2.50"),
            ARG_OUTPUT,
        ),
        _LINT,
    )
    return [GroupCommand(name="blocked", help="See and settle blocked tasks", subcommands=subcommands)]
