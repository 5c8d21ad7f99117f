"""Where the boxes and edges of a run's graph go: in columns, from left to right."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from itertools import pairwise
from statistics import fmean

from airflow_blocked.ledger.queries import Box

WIDTH, HEIGHT = 176, 52
_GUTTER, _GAP, _MARGIN = 48, 14, 6


@dataclass(eq=False)
class _Spot:
    """A box, or a gap that is kept free for the edges that pass through a column."""

    column: int
    height: int
    after: list[_Spot] = field(default_factory=list)
    middle: float = 0

    @property
    def left(self) -> int:
        return _MARGIN + self.column * (WIDTH + _GUTTER)


@dataclass(frozen=True)
class Drawing:
    width: int
    height: int
    #: Each box with its left and its top, parents first.
    boxes: list[tuple[Box, int, int]]
    #: Each edge's SVG path, and whether it leads to a root cause. Those that do come last, to lie on top.
    edges: list[tuple[str, bool]]


def draw(boxes: Sequence[Box]) -> Drawing:
    spots: dict[int, _Spot] = {}
    gaps: dict[tuple[int, int], _Spot] = {}
    routes: list[tuple[list[_Spot], bool]] = []
    for index in TopologicalSorter({i: box.parents for i, box in enumerate(boxes)}).static_order():
        box = boxes[index]
        spot = spots[index] = _Spot(max((spots[p].column + 1 for p in box.parents), default=0), HEIGHT)
        for parent in box.parents:
            route = [spots[parent]]
            for column in range(spots[parent].column + 1, spot.column):
                route.append(gaps.setdefault((parent, column), _Spot(column, 0, [route[-1]])))
            spot.after.append(route[-1])
            routes.append(([*route, spot], parent in box.held_by))

    every = [*(spots[index] for index in sorted(spots)), *gaps.values()]
    height = _stack(every)
    return Drawing(
        width=max((spot.left for spot in every), default=0) + WIDTH + _MARGIN,
        height=height,
        boxes=[(boxes[index], spot.left, round(spot.middle - HEIGHT / 2)) for index, spot in spots.items()],
        edges=sorted(((_path(route), held) for route, held in routes), key=lambda edge: edge[1]),
    )


def _stack(spots: Sequence[_Spot]) -> int:
    """Order each column by where its parents are, so that few edges cross. Returns the whole height."""
    columns: dict[int, list[_Spot]] = defaultdict(list)
    for spot in spots:
        columns[spot.column].append(spot)
    sizes = {column: sum(spot.height + _GAP for spot in each) - _GAP for column, each in columns.items()}
    tallest = max(sizes.values(), default=0)
    for column in sorted(columns):
        # In a tall graph, centred columns would be out of sight at first.
        top = _MARGIN + max(min(tallest, 7 * (HEIGHT + _GAP)) - sizes[column], 0) / 2
        for spot in sorted(columns[column], key=lambda spot: fmean([p.middle for p in spot.after] or [0])):
            spot.middle = top + spot.height / 2
            top += spot.height + _GAP
    return tallest + 2 * _MARGIN


def _path(route: Sequence[_Spot]) -> str:
    parts: list[str] = []
    for start, end in pairwise(route):
        x, bend = start.left + WIDTH, start.left + WIDTH + _GUTTER // 2
        y, to = round(start.middle), round(end.middle)
        parts.append(f"{'L' if parts else 'M'}{x} {y}C{bend} {y} {bend} {to} {end.left - 1} {to}")
    return "".join(parts)
