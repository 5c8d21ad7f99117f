"""Which calls a body skips when it goes on from a cursor."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from airflow_blocked.core.replay import sites
from airflow_blocked.core.replay.calls import Call, Strand
from airflow_blocked.core.replay.sites import Region, Site


class _Begun(NamedTuple):
    id: str
    site: Site
    strand: Strand
    #: ``None`` for the start of a strand.
    call: Call | None


@dataclass
class _Cursor:
    #: Who restored it, and where.
    reader: Strand
    site: Site
    #: How many calls had begun when it last moved.
    start: int
    #: The calls that lead into its loop, in the current round of a loop around that.
    outer: list[_Begun] = field(default_factory=list)


class Cursors:
    def __init__(self) -> None:
        #: The calls and strands that have begun since a cursor was first restored.
        self._begun: list[_Begun] = []
        self._restored: dict[str, _Cursor] = {}
        #: The cursor that a strand has saved in the round that it is still in, and that round's loop.
        self._just_saved: dict[Strand, tuple[str, Region]] = {}

    def __contains__(self, key: str) -> bool:
        return key in self._restored

    def __len__(self) -> int:
        return len(self._restored)

    def note(self, call_id: str, site: Site, strand: Strand, call: Call | None = None) -> None:
        if self._restored:
            self._begun.append(_Begun(call_id, site, strand, call))
            if strand in self._just_saved and not self._just_saved[strand][1].has_later(site):
                del self._just_saved[strand]

    def saved_before(self, call: Call) -> str | None:
        """The cursor that has already been moved past this call's round."""
        return self._just_saved[call.strand][0] if call.strand in self._just_saved else None

    def restore(self, key: str, site: Site, strand: Strand) -> None:
        self._restored.setdefault(key, _Cursor(strand, site, len(self._begun)))

    def save(self, key: str, site: Site, strand: Strand) -> tuple[str, ...]:
        """The calls that the new value stands for."""
        if (cursor := self._restored.get(key)) is None:
            return ()
        while strand.parent and len(site) == len(strand.site):
            strand = strand.parent  # It was started only to make this call.
        begun = self._begun[cursor.start :]
        if regions := sites.skipped_by_cursor(site, len(strand.site)):
            cursor.start = len(self._begun)
            passed = [each for each in begun if any(each.site in region for region in regions)]
            if passed and not any(regions[0].has_later(each.site) for each in passed[-1:]):
                self._just_saved[strand] = key, regions[0]
            loops = [each for each in sites.loops_around(site, len(strand.site)) if cursor.site not in each]
            return tuple(each.id for each in (*passed, *self._outer_rounds(cursor, begun, regions, loops)))
        own = [each for each in begun if strand in each.strand.lineage()]
        if strand is not cursor.reader:
            return tuple(each.id for each in own)  # A job that ticks itself off is skipped whole.
        # The body will come this way again, for its next item. Only the changes for this one are behind it.
        return tuple(
            each.id for each in own if each.call and each.call.effect and each.call.status == "returned"
        )

    @staticmethod
    def _outer_rounds(
        cursor: _Cursor, begun: list[_Begun], regions: list[Region], loops: list[Region]
    ) -> list[_Begun]:
        """The calls in finished rounds of the loops around its own, as when it names a file and a row."""
        passed: list[_Begun] = []
        leading: list[_Begun] = []
        for each in begun:
            loop = next((loop for loop in loops if each.site in loop), None)
            if loop and not any(each.site in region for region in regions):
                (passed if loop.has_later(each.site) else leading).append(each)
        again = {each.site for each in leading}
        passed += [each for each in cursor.outer if each.site in again]
        cursor.outer = [*(each for each in cursor.outer if each.site not in again), *leading]
        return passed
