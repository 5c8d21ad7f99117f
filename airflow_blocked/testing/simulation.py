"""``simulate``, and its loop."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import closing
from datetime import datetime, timedelta, timezone
from typing import Any

from airflow.sdk import DAG
from sqlalchemy import select

from airflow_blocked.core import values
from airflow_blocked.core.address import Address
from airflow_blocked.core.values import Duration
from airflow_blocked.ledger.tables import Block, Cause
from airflow_blocked.provider.sandbox import worker
from airflow_blocked.provider.sandbox.api import NotSimulated
from airflow_blocked.provider.sandbox.triggerer import Triggerer
from airflow_blocked.testing import agenda, result
from airflow_blocked.testing.launcher import Launcher
from airflow_blocked.testing.result import Simulation
from airflow_blocked.testing.script import Line, Script
from airflow_blocked.testing.stage import Stage, staged

RUN_ID = "simulated"
#: Each of the watchdog's chores that can move a task is due again after this long.
_TICK = timedelta(seconds=2)
#: Airflow acts only once a time is in the past.
_JUST_AFTER = timedelta(milliseconds=1)


def simulate(
    dag: DAG,
    *script: Line,
    conf: Mapping[str, Any] | None = None,
    start: datetime | None = None,
    stop_after: Duration = "30d",
    notify: bool = False,
    every_check: bool = False,
    seed: int = 0,
) -> Simulation:
    """
    Run the Dag once, with its later generations, on a virtual clock and a database in memory.

    The tasks' code really runs, in this process, so mock whatever it must not reach.

    :param script: What goes wrong, and what people do.
    :param conf: The run's conf.
    :param start: The time at which the clock starts, and the run's logical date. The default is now.
    :param stop_after: Stop there, though the run has not ended.
    :param notify: Call the escalations' notifiers too. Their messages are recorded either way.
    :param every_check: Make every recheck of a long wait. Otherwise they thin out, to save real time.
    :param seed: Seeds the jitter in retry delays.
    """
    if not isinstance(dag, DAG):
        raise TypeError(
            f"simulate takes a Dag, and got {dag!r}. Call a @dag function first: simulate(my_dag())."
        )
    if dag.fail_fast:
        raise NotSimulated("Airflow's own fail_fast is not simulated. Plan(fail_fast=True) is.")
    start = start or datetime.now(timezone.utc).replace(microsecond=0)
    if start.tzinfo is None:
        raise ValueError(f"start={start!r} needs a time zone.")
    end = start + values.duration("stop_after", stop_after)
    with staged(dag, start, seed) as stage:
        played = Script(script, stage.clock)
        launcher = Launcher(stage, played, end, notify=notify)
        stage.scheduler.trigger(RUN_ID, dict(conf or {}))
        with closing(_Loop(stage, played, launcher, end, every_check=every_check)) as loop:
            loop.run()
        found = result.read(stage, played, list(launcher.messages.values()), launcher.entries)
    if played.unused and found.state == "success":
        raise ValueError(
            f"The run has succeeded without meeting {played.unused[0]!r}, so it shows nothing about it. "
            f"Check its name and its time.\n{found.timeline}"
        )
    return found


class _Loop:
    def __init__(
        self, stage: Stage, script: Script, launcher: Launcher, end: datetime, *, every_check: bool
    ) -> None:
        self._stage = stage
        self._clock = stage.clock
        self._script = script
        self._launcher = launcher
        self._end = end
        self._every_check = every_check
        self._triggerer = Triggerer(
            lambda task: worker.connected(launcher.line_for(task)), self._probe_passes
        )
        self._tick_at = self._progress_at = stage.clock.now
        self._ended_tasks = 0
        #: Something has happened that the watchdog has yet to see.
        self._has_news = False

    def close(self) -> None:
        self._triggerer.close()

    def run(self) -> None:
        while self._clock.now < self._end and (run_id := self._live_run()):
            self._has_news |= self._script.act(self._stage.begin, self._stage.dag.dag_id, run_id)
            self._tick_if_due()
            scheduled = self._stage.scheduler.schedule()
            for address in scheduled:
                if self._clock.now < self._end:
                    self._tick_if_due()
                    self._launcher.launch(address)
                    self._has_news = True
            if not scheduled and not self._triggerer.poll() and self._live_run():
                self._clock.advance(self._next_moment() - self._clock.now)
        if self._has_news:
            self._stage.follow_airflow()

    def _live_run(self) -> str | None:
        runs = reversed(self._stage.scheduler.runs().items())
        return next((run_id for run_id, state in runs if state in ("queued", "running")), None)

    def _tick_if_due(self) -> None:
        if self._clock.now >= self._tick_at:
            self._stage.tick()
            self._tick_at, self._has_news = self._clock.now + _TICK, False

    def _next_moment(self) -> datetime:
        now = self._clock.now
        if (ended := self._stage.scheduler.count_ended()) != self._ended_tasks:
            self._ended_tasks, self._progress_at, self._has_news = ended, now, True
        if self._has_news:
            return min(self._tick_at, self._end)
        scripted = self._script.moments
        self._progress_at = max([self._progress_at, *(at for at in scripted if at <= now)])
        coming = (*scripted, *agenda.moments(self._stage, self._triggerer, self._thinned))
        soonest = min((at + _JUST_AFTER for at in coming if at and at >= now), default=self._end)
        return min(max(soonest, self._tick_at), self._end)

    def _thinned(self, since: datetime, due: datetime) -> datetime:
        if self._every_check:
            return due
        quiet = since - self._progress_at
        # The clock stops at the end of a scripted outage, so the checks before then matter little.
        return max(due, since + (quiet * 3 if self._script.is_in_timed_outage else quiet / 10))

    def _probe_passes(self, address: Address) -> bool | None:
        """The script stands in for the probe of a dependency that it speaks of."""
        with self._stage.begin() as tx:
            watchers = select(Block).join(Cause).where(Block.watching, Cause.kind == "dependency")
            for block in tx.all(watchers.where(Block.ended_at.is_(None))):
                if block.node.address == address:
                    return self._script.is_up(block.cause.subject)
        return None
