"""The commands and their arguments. Every ``airflow`` command imports this, so it imports nothing of ours."""

from __future__ import annotations

from airflow.cli.cli_config import (
    ARG_OUTPUT,
    ARG_VERBOSE,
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
_FILTERS = (Arg(("-d", "--dag-id"), help="Only this Dag"), Arg(("-r", "--run-id"), help="Only this run"))
_ANSWER = (
    _TARGET,
    _MAP_INDEX,
    Arg(("-m", "--comment"), help="For the task and the history"),
    Arg(("--user",), help="Your name among the approvers, if it is not your login on this machine"),
)


def _command(name: str, summary: str, *args: Arg) -> ActionCommand:
    run = lazy_load_command(f"airflow_blocked.cli.commands.{name}_command")
    return ActionCommand(name=name, help=summary, func=run, args=(*args, ARG_VERBOSE))


def get_commands() -> list[GroupCommand]:
    subcommands = (
        _command(
            "list",
            "List blocked tasks, and those that wait behind them",
            *_FILTERS,
            Arg(("--reason",), help="Only this reason"),
            Arg(("--owner",), help="Only this owner"),
            ARG_OUTPUT,
        ),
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
            "List effects, or say whether one in doubt happened",
            Arg(("effect_id",), nargs="?", help="The effect to settle"),
            Arg(("--happened",), action="store_true", help="It is out there: never make it again"),
            Arg(("--not-happened",), action="store_true", help="It is not out there: make it"),
            Arg(("--result",), help="With --happened: JSON for the effect to return"),
            *_FILTERS,
            Arg(("--limit",), type=int, default=200, help="How many to list (default: 200)"),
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
        _command("dependencies", "List dependencies and their breakers", ARG_OUTPUT),
        _command(
            "budget",
            "Show a run's budget, or raise it",
            *_RUN,
            Arg(("--add-retries",), type=int, metavar="N", help="Add this many to the retry budget"),
            Arg(("--add",), action="append", metavar="NAME=AMOUNT", help="Add to a limit, as in usd=2.50"),
            ARG_OUTPUT,
        ),
    )
    return [GroupCommand(name="blocked", help="See and settle blocked tasks", subcommands=subcommands)]
