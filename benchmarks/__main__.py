"""``python -m benchmarks [NAME ...]``"""

import sys
from importlib import import_module

from benchmarks.rig import report

NAMES = ("imports", "overhead", "checkpoints", "outage", "crowd", "messages", "board", "plans", "simulate")

for name in sys.argv[1:] or NAMES:
    if name not in NAMES:
        raise SystemExit(f"There is no benchmark {name!r}. Choose from: {', '.join(NAMES)}.")
    report(name, import_module(f"benchmarks.{name}").run())
