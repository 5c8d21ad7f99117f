"""The ratios that have a target, as one picture."""

from __future__ import annotations

from collections.abc import Iterable

import matplotlib
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, NullLocator

from benchmarks.results import STORE, Row
from benchmarks.table import figure

PICTURE = STORE.parent / "images" / "benchmarks.svg"
AHEAD, BEHIND, MISSED = "#0072b2", "#8c8c8c", "#d55e00"
#: A logarithmic axis has no place for a ratio of 0, or of infinity.
LEAST, MOST = 1e-3, 1e2


def chart(rows: Iterable[Row]) -> Figure:
    shown = [row for row in rows if row.theirs and row.target is not None]
    picture = Figure(figsize=(11, 1.2 + 0.27 * len(shown)), layout="constrained")
    axes = picture.subplots()
    for place, row in enumerate(shown):
        low, middle, high = (min(max(ratio, LEAST), MOST) for ratio in row.quartiles)
        colour = MISSED if row.misses else BEHIND if row.loses else AHEAD
        axes.barh(place, middle - 1, left=1, height=0.6, color=colour)
        axes.plot([low, high], [place, place], color="black", linewidth=1)
        axes.plot(row.target, place, marker="d", markersize=5, color="black", markerfacecolor="white")
        axes.text(
            1.01, place, figure(row.quartiles[1]), transform=axes.get_yaxis_transform(), va="center_baseline"
        )
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlabel="Our cost over theirs. Left is better.", ylim=(len(shown) - 0.4, -0.6))
    axes.use_sticky_edges = False
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5), numticks=20))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_yticks(range(len(shown)), [f"{row.work}, beside {row.beside}" for row in shown], fontsize=9)
    axes.grid(color="#e5e5e5")
    axes.set_axisbelow(True)
    labels = {AHEAD: "costs less", BEHIND: "costs more, within the target", MISSED: "misses the target"}
    legend = [
        *(Line2D([], [], color=colour, linewidth=8, label=label) for colour, label in labels.items()),
        Line2D([], [], color="black", linewidth=1, label="quartiles"),
        Line2D([], [], color="black", marker="d", markerfacecolor="white", linestyle="", label="target"),
    ]
    picture.legend(handles=legend, loc="outside upper center", ncols=len(legend), frameon=False)
    return picture


def draw(rows: Iterable[Row]) -> None:
    # Equal results make an equal file.
    with matplotlib.rc_context({"svg.hashsalt": "benchmarks"}):
        chart(rows).savefig(PICTURE, metadata={"Date": None, "Creator": None})
