import math

import pytest

from benchmarks import results, table
from benchmarks.growth import growth
from benchmarks.results import Row


def test_the_ratio_is_taken_pair_by_pair():
    assert Row("work", "peer", [1, 20, 300], [2, 10, 100], "s").quartiles == [1.25, 2, 2.5]


@pytest.mark.parametrize(("ours", "theirs", "ratio"), [(0, 5, 0), (0, 0, 1), (5, 0, math.inf)])
def test_a_cost_may_be_nothing(ours, theirs, ratio):
    assert Row("work", "peer", [ours] * 3, [theirs] * 3, "calls").quartiles[1] == ratio


def test_samples_must_pair():
    with pytest.raises(ValueError, match="do not pair"):
        Row("work", "peer", [1, 2], [1], "s")


@pytest.mark.parametrize(
    ("theirs", "target", "verdict"),
    [
        ([4], None, ""),
        ([4], 0.5, "met"),
        ([4], 0.4, "**missed**"),
        ([1], None, "**costs more**"),
        ([1], 3, "met"),
        ([], 1, "**missed**"),
        ([], 2, "met"),
    ],
)
def test_the_table_marks_losses_and_misses(theirs, target, verdict):
    (cells,) = table.cells({"name": [Row("work", "peer", [2], theirs, "s", target)]})
    assert cells[-1] == verdict


def test_growth_compares_the_cost_of_one_item():
    row = growth("One of {}", {100: [1], 1000: [20]}, "s")
    assert (row.work, row.quartiles[1], row.misses) == ("One of 1,000", 2, True)


def test_stored_rows_are_read_back(tmp_path, monkeypatch):
    monkeypatch.setattr(results, "STORE", tmp_path / "benchmarks.json")
    rows = {"a": [Row("work", "peer", [1.5], [2], "µs", 0.5)], "b": [Row("plain", "", [3], [], "s")]}
    results.store(rows)
    assert results.load() == rows
