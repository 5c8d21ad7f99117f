"""Interrupt generated programs at every point, and compare each run with an uninterrupted one."""

from __future__ import annotations

import argparse
import logging
import os
import sys
import time

from harness.oracle import backend, report, trials
from harness.oracle.generator import generate
from harness.oracle.interruptions import Interruption


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m harness.oracle", description=__doc__)
    add = parser.add_argument
    add("--programs", type=int, default=10, help="how many programs")
    add("--seed", type=int, default=0, help="the first program's seed; the others count on from it")
    add("--backend", default="simulate", help=f"{', '.join(backend.BACKENDS)}, or module:Class")
    add("--points", type=int, help="sample this many interruptions of each program, and not all")
    add("--show", type=int, default=3, help="how many violations to show")
    add("--at", nargs="*", type=Interruption.parse, help="show one run, with these interruptions or none")
    return parser


def main() -> int:
    options = _parser().parse_args()
    # Airflow would log several lines for each run.
    os.environ.setdefault("AIRFLOW__LOGGING__LOGGING_LEVEL", "CRITICAL")
    logging.disable(logging.WARNING)
    runner = backend.named(options.backend)
    if options.at is not None:
        trial = trials.run_one(generate(options.seed), runner, options.at)
        print(report.show(trial, options.backend))
        for missed in set(options.at) - set(trial.world.met):
            print(f"The run never came to {missed}.")
        return int(trial.is_violation)
    tally, began = report.Tally(options.show), time.perf_counter()
    for seed in range(options.seed, options.seed + options.programs):
        tally.add(list(trials.run_all(generate(seed), runner, options.points)))
    for trial in tally.examples:
        print(report.show(trial, options.backend))
    print(f"{tally}\nIt took {time.perf_counter() - began:.0f} s.")
    return int(tally.total["broken"] > 0)


if __name__ == "__main__":
    sys.exit(main())
