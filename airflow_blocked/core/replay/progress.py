"""Whether what blocked a node has now got through. Only that restarts its SLA and ``max_blocked``."""

from __future__ import annotations

from airflow_blocked.core.replay import sites
from airflow_blocked.core.replay.calls import Call
from airflow_blocked.core.replay.journal import Stop
from airflow_blocked.core.replay.sites import Site


class Progress:
    def __init__(self, stop: Stop | None) -> None:
        self._stop = stop
        self._blocked = set(stop.blocked if stop else ())
        #: The run has got as far as the one that stopped, so a new call that returns is further.
        self._is_level = not (stop and stop.last)
        self._moved_cursors: set[str] = set()

    def by_call(self, call: Call) -> bool:
        """Of one that has returned."""
        is_new = not call.replayed and (call.recorded is None or call.recorded.status == "pending")
        is_further = is_new and self._is_level and (not self._blocked or self._is_where_it_blocked(call))
        has_progressed = is_further or (call.id in self._blocked and not call.replayed)
        if has_progressed:
            self._blocked = set()
        self._is_level = self._is_level or has_progressed or bool(self._stop and call.id == self._stop.last)
        return has_progressed

    def _is_where_it_blocked(self, call: Call) -> bool:
        """The call that blocked may have another input in each run."""
        place = sites.place_of(call.site)
        is_alone = not (call.scope.call or call.strand.parent)
        return is_alone and self._stop is not None and self._stop.place[: len(place)] == place

    def by_cursor(self, key: str, site: Site) -> bool:
        """Of a new value for a cursor that the body has restored. A count of its runs is no progress."""
        has_made_a_round = key in self._moved_cursors
        self._moved_cursors.add(key)
        if has_made_a_round or self._stop is None:
            return True
        for saved, stopped in zip(sites.place_of(site), self._stop.place, strict=False):
            if saved != stopped:
                return saved[0] == stopped[0] and saved[1] > stopped[1]
        return False
