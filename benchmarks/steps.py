"""A loop of steps and its replay, beside DBOS and LangGraph on the same PostgreSQL."""

from __future__ import annotations

from collections import defaultdict
from contextlib import ExitStack

from benchmarks.dags import records
from benchmarks.growth import growth, ledger_bytes
from benchmarks.peers import dbos, langgraph
from benchmarks.results import Row
from benchmarks.rig import airflow_with
from harness.client import Client

SIZES = SMALL, LARGE = 1_000, 10_000
ROUNDS = 3
PEERS = {"DBOS": dbos, "LangGraph": langgraph}
STEP_TARGETS, REPLAY_TARGETS = {"DBOS": 0.2, "LangGraph": 0.5}, {"DBOS": 0.1, "LangGraph": 0.5}
#: How many steps are given the large argument.
REVIEWS = 200


def _ours(airflow: Client, count: int, measure: str, *, large: bool = False) -> list[float]:
    """Live, and replayed."""
    dag_run = airflow.trigger("steps", count=count, trace=measure == "bytes", large=large)
    dag_run.wait()
    return [cost[measure] for cost in dag_run.xcom("loop", "costs")]


def run() -> list[Row]:
    #: By system and count, in milliseconds.
    live, replayed = defaultdict(list), defaultdict(list)
    peaks, stored = {}, {}
    with ExitStack() as cleanup:
        airflow, _ = cleanup.enter_context(airflow_with("steps.py", "records.py"))
        for count in SIZES:
            before = ledger_bytes(airflow)
            peaks[count] = [max(_ours(airflow, count, "bytes"))]
            stored[count] = [ledger_bytes(airflow) - before]
        url = str(airflow.engine.url.set(drivername="postgresql"))
        peers = {name: cleanup.enter_context(peer.on(url)) for name, peer in PEERS.items()}
        for peer in peers.values():
            peer.record("long", LARGE)
        for turn in range(ROUNDS):
            for count in SIZES:
                for samples, seconds in zip((live, replayed), _ours(airflow, count, "seconds"), strict=True):
                    samples["ours", count].append(1e3 * seconds)
            for name, peer in peers.items():
                live[name, SMALL].append(1e3 * peer.record(f"short {turn}", SMALL))
                records.made.clear()
                replayed[name, LARGE].append(1e3 * peer.replay("long", LARGE))
                assert not records.made
            live["ours", REVIEWS].append(1e3 * _ours(airflow, REVIEWS, "seconds", large=True)[0])
            live["DBOS", REVIEWS].append(1e3 * peers["DBOS"].record(f"large {turn}", REVIEWS, large=True))

    def ours(samples: dict[tuple[str, int], list[float]]) -> dict[int, list[float]]:
        return {count: [1e3 * each for each in samples["ours", count]] for count in (SMALL, LARGE)}

    return [
        *(
            Row(f"{SMALL:,} steps", peer, live["ours", SMALL], live[peer, SMALL], "ms", target)
            for peer, target in STEP_TARGETS.items()
        ),
        *(
            Row(
                f"Replay of {LARGE:,} steps",
                peer,
                replayed["ours", LARGE],
                replayed[peer, LARGE],
                "ms",
                target,
            )
            for peer, target in REPLAY_TARGETS.items()
        ),
        Row(f"{REVIEWS} steps, given 100 KB", "DBOS", live["ours", REVIEWS], live["DBOS", REVIEWS], "ms"),
        growth("One step of {}: time", ours(live), "µs"),
        growth("One step of {}: time to replay", ours(replayed), "µs"),
        growth("One step of {}: memory", peaks, "B"),
        growth("One step of {}: ledger", stored, "B"),
    ]
