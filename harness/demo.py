"""``make demo``: a vendor's outage, on a real Airflow."""

from __future__ import annotations

import argparse
import fcntl
import shlex
import shutil
import signal
import sys
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import IO

from airflow_blocked.core.links import Links
from harness.client import PARKED, Client, Run
from harness.stack import PASSWORD, Stack, environment
from harness.vendor import CONN_ID, Vendor
from harness.waiting import free_port

ROOT = Path(__file__).parent.parent
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def heading(text: str) -> None:
    print(f"\n\033[1m{text}\033[0m" if sys.stdout.isatty() else f"\n{text}")


def show(stack: Stack, *arguments: str) -> None:
    print(f"\n$ airflow blocked {shlex.join(arguments)}")
    width = str(shutil.get_terminal_size((200, 50)).columns)
    print(stack.airflow("blocked", *arguments, COLUMNS=width).stdout.rstrip())


def prices(run: Run) -> list[str | None]:
    return [state for label, state in run.states().items() if label.startswith("price[")]


def tell_story(airflow: Client, vendor: Vendor) -> None:
    heading("1. The vendor is down, and a run starts that needs 12 prices from it.")
    print("The Dag is dags/vendor_outage.py. It has no error handling of its own.")
    vendor.is_up = False
    run = airflow.trigger("vendor_outage")
    run.until(lambda: vendor.calls("/health"), "the probe")
    run.until(lambda: all(state in PARKED for state in prices(run)), "every task to block")

    heading(f"2. {len(prices(run))} tasks are blocked on one cause. None holds a worker.")
    print("Each has a reason, an owner and a way to go on. The task behind them says what it waits for.")
    show(airflow.stack, "list")
    show(airflow.stack, "dependencies")

    heading("3. The vendor comes back. The probe notices, and the tasks are released in waves.")
    vendor.is_up = True
    if run.wait() != "success":
        raise SystemExit(f"The run failed: {run.states()}. The logs are in {airflow.stack.home}.")
    show(airflow.stack, "list")

    heading(f"4. The run has succeeded. The prices add up to {run.xcom('total')}.")
    tasks = run.tasks().values()
    figures = {
        "Tasks that succeeded on try 1": f"{sum(task.try_number == 1 for task in tasks)} of {len(tasks)}",
        "Calls from tasks while it was down": len(vendor.calls("/price", 503)),
        "Health checks, by one probe for all": len(vendor.calls("/health")),
        "Calls from tasks once it was back": len(vendor.calls("/price", 200)),
    }
    for name, figure in figures.items():
        print(f"  {name:38}{figure}")


def stay_up(stack: Stack, vendor: Vendor) -> None:
    exports = stack.home / "env"
    exports.write_text("".join(f"export {name}={shlex.quote(value)}\n" for name, value in stack.env.items()))
    heading(f"Airflow is at {stack.url}. Log in as admin, with the password {PASSWORD}.")
    print(f"The Blocked page is in its navigation, at {Links(stack.url).board()}")
    print(f"For `airflow blocked` in another terminal: source {shlex.quote(str(exports))}")
    print("A Dag file that you add to dags/, or change there, is read within seconds.")
    print("Enter takes the vendor down or brings it back, for runs of your own. Ctrl-C stops everything.")
    for _ in sys.stdin:
        vendor.is_up = not vendor.is_up
        print(f"The vendor is {'up' if vendor.is_up else 'down'}.")
    signal.pause()


def claim(home: Path) -> IO[str]:
    """Take ``home`` for this process, without the last demo's database."""
    home.mkdir(parents=True, exist_ok=True)
    lock = (home / "demo.lock").open("w")
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise SystemExit(f"A demo is already running in {home}. Stop it with Ctrl-C first.") from None
    for path in home.glob("airflow.db*"):
        path.unlink()
    return lock


def stop(stack: Stack) -> None:
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)  # A second Ctrl-C would leave processes behind.
    with suppress(OSError):  # The terminal may have been closed.
        print("\nStopping Airflow.")
    stack.stop()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--exit", action="store_true", help="stop at the end, and leave no UI up")
    parser.add_argument("--home", type=Path, default=ROOT / ".demo", help="where its database is made anew")
    args = parser.parse_args()
    # Airflow's processes are in sessions of their own, so only this one can end them.
    for number in STOP_SIGNALS:
        signal.signal(number, signal.default_int_handler)

    home = args.home.resolve()
    env = environment(home, ROOT / "dags", port=free_port(8080))
    stack = Stack({**env, "AIRFLOW__CORE__PARALLELISM": "3", "AIRFLOW__DAG_PROCESSOR__REFRESH_INTERVAL": "5"})
    with suppress(KeyboardInterrupt), claim(home), closing(Vendor()) as vendor, ExitStack() as cleanup:
        print(f"Starting Airflow on SQLite in {home}. This can take a minute.")
        cleanup.callback(stop, stack)
        stack.migrate()
        stack.start()
        airflow = Client(stack)
        airflow.connect(CONN_ID, vendor.port)
        tell_story(airflow, vendor)
        if not args.exit:
            stay_up(stack, vendor)


if __name__ == "__main__":
    main()
