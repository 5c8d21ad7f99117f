"""Tool-call plans from the NESTFUL benchmark (IBM Research, Apache-2.0), where they are to be had."""

import json
from pathlib import Path

PATH = Path(__file__).parents[2].parent / "shared" / "plans" / "nestful.jsonl"
RECORDS = [json.loads(line) for line in PATH.read_text().splitlines()] if PATH.exists() else []
SOUND = [record for record in RECORDS if not record["faults"]]
#: The one with the most edges, and one that refers to an item of a list.
SAMPLE = SOUND and [
    max(SOUND, key=lambda record: len(record["edges"])),
    next(record for record in SOUND if "[0]}" in json.dumps(record)),
]
