"""Which calls a body skips when it goes on from a cursor."""

from __future__ import annotations

from airflow_blocked.core.replay import sites
from airflow_blocked.core.replay.calls import Call, Strand
from airflow_blocked.core.replay.sites import Site


class Cursors:
    def __init__(self) -> None:
        #: The calls and strands that have begun since a cursor was first restored.
        self._begun: list[tuple[str, Site, Strand, Call | None]] = []
        #: For each restored cursor, the strand that did so, and how many had begun when it last moved.
        self._restored: dict[str, tuple[Strand, int]] = {}

    def __contains__(self, key: str) -> bool:
        return key in self._restored

    def __len__(self) -> int:
        return len(self._restored)

    def note(self, call_id: str, site: Site, strand: Strand, call: Call | None = None) -> None:
        if self._restored:
            self._begun.append((call_id, site, strand, call))

    def restore(self, key: str, strand: Strand) -> None:
        self._restored.setdefault(key, (strand, len(self._begun)))

    def save(self, key: str, site: Site, strand: Strand) -> tuple[str, ...]:
        """The calls that the new value stands for."""
        if key not in self._restored:
            return ()
        reader, start = self._restored[key]
        while strand.parent and len(site) == len(strand.site):
            strand = strand.parent  # It was started only to make this call.
        region = sites.skipped_by_cursor(site, len(strand.site))
        begun = self._begun[start:]
        if region:
            self._restored[key] = reader, len(self._begun)
            return tuple(call_id for call_id, at, _, _ in begun if at in region)
        own = [(call_id, call) for call_id, _, its, call in begun if strand in its.lineage()]
        if strand is not reader:
            return tuple(call_id for call_id, _ in own)  # A job that ticks itself off is skipped whole.
        # The body will come this way again, for its next item. Only the changes for this one are behind it.
        return tuple(call_id for call_id, call in own if call and call.effect and call.status == "returned")
