"""Run benchmarks, and put their results in the docs."""

from __future__ import annotations

import argparse
import time

from tabulate import tabulate

from benchmarks import isolation, plot, results, table
from harness import docs

#: In the order of the table.
NAMES = (
    "outage",
    "large_outage",
    "rate_limit",
    "crowd",
    "overhead",
    "steps",
    "effects",
    "waits",
    "parsing",
    "imports",
    "messages",
    "board",
    "interfaces",
    "plans",
    "simulate",
)


def _run(name: str) -> None:
    start = time.monotonic()
    rows = isolation.run(name)
    printed = tabulate(table.cells({name: rows}), table.HEADS, disable_numparse=True)
    print(f"\n{printed}\n{name} took {time.monotonic() - start:.0f} s.", flush=True)
    known = {**results.load(), name: rows}
    results.store({each: known[each] for each in NAMES if each in known})


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"by default all: {', '.join(NAMES)}")
    parser.add_argument("--redraw", action="store_true", help="run none, and only write the table and plot")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in NAMES]:
        parser.error(f"There is no benchmark {unknown[0]!r}. Choose from: {', '.join(NAMES)}.")
    try:
        for name in () if arguments.redraw else arguments.names or NAMES:
            _run(name)
    finally:
        docs.rewrite()
        plot.draw(row for rows in results.load().values() for row in rows)


if __name__ == "__main__":
    main()
