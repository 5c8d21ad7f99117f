"""Branches and loops, which hold other fragments."""

from __future__ import annotations

from collections.abc import Callable

from harness.oracle.fragments import calls, errors, waits
from harness.oracle.writer import Writer

Fragment = Callable[[Writer], None]

#: These keep their keys apart in a loop.
REPEATABLE: tuple[Fragment, ...] = (
    calls.step,
    calls.effect,
    calls.effect,
    calls.nested,
    errors.fallback,
    errors.first_that_works,
    waits.approval,
    waits.poll,
)


def branch(w: Writer) -> None:
    w.feature("branch")
    calls.step(w)
    for head in (f"if {w.shared('is_odd')}({w.values[-1]}):", "else:"):
        with w.block(head):
            w.random.choice(REPEATABLE)(w)


def _round(w: Writer, item: str) -> None:
    w.item = item
    w.random.choice((*REPEATABLE, branch))(w)


def loop(w: Writer) -> None:
    w.feature("loop")
    with w.block(f"for {(item := w.name('item'))} in {w.items()}:"):
        _round(w, item)


def cursor_loop(w: Writer) -> None:
    cursor, index, item, done = (w.name(stem) for stem in ("start", "index", "item", "done"))
    keeps_notes = w.feature("cursor", "cursor with results") == "cursor with results"
    shares_a_step, restores_first = w.random.random() < 0.5, w.random.random() < 0.5
    restoring = f'{cursor} = restore("{cursor}", 0)'
    if keeps_notes:
        restoring = f'{cursor}, {done} = restore("{cursor}", [0, []])'
    if restores_first:
        w.write(restoring)
    if shares_a_step:
        w.feature("equal step before and in a cursor loop")
        batch = w.assign(f"{w.shared('new_id')}()")
        if w.random.random() < 0.5:
            w.assign(f'{w.effect("open_batch")}({batch}, "x")')
    if not restores_first:
        w.write(restoring)
    with w.block(f"for {index} in range({cursor}, {w.random.choice((2, 2, 3))}):"):
        w.notes = done if keeps_notes else None
        w.write(f'{item} = "abc"[{index}]')
        if shares_a_step:
            w.assign("new_id()")
        _round(w, item)
        w.mark()
        w.write(f'save("{cursor}", {f"[{index} + 1, {done}]" if keeps_notes else f"{index} + 1"})')
    if keeps_notes:
        w.write(f"seen.extend({done})")


def unpaid_loop(w: Writer) -> None:
    w.feature("unpaid loop")
    w.program.needs_nobody = False
    pay, item = w.effect("pay"), w.name("item")
    with w.block(f'for {item} in world.unpaid("{pay}", {w.items()}):'):
        w.item, w.notes = item, None
        if w.random.random() < 0.5:
            calls.step(w)
        if w.random.random() < 0.4:
            w.feature("approval with fixed text")
            w.write(f'approve("{pay}", subject="Go on with {pay}?")')
        w.write(f"{pay}({item}, {w.value()})")
        w.mark()
