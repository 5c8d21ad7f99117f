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


def _command(name: str, summary: str, *args: Arg) -> ActionCommand:
    run = lazy_load_command(f"airflow_blocked.cli.commands.{name}_command")
    return ActionCommand(name=name, help=summary, func=run, args=(*args, ARG_VERBOSE))


def get_commands() -> list[GroupCommand]:
    subcommands = (
        _command(
            "list",
            "List blocked tasks, and those that wait behind them",
            Arg(("-d", "--dag-id"), help="Only this Dag"),
            Arg(("-r", "--run-id"), help="Only this run"),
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
            "Let a blocked task, all tasks of a cause, or a suspended or failed plan go on",
            _TARGET,
            _MAP_INDEX,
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
            ARG_OUTPUT,
        ),
    )
    return [GroupCommand(name="blocked", help="See and settle blocked tasks", subcommands=subcommands)]
