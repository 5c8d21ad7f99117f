"""From a seed to a program."""

from __future__ import annotations

from harness.oracle.fragments import calls, errors, flow, objects, parallel, waits
from harness.oracle.program import Program
from harness.oracle.writer import Writer

_WEIGHTS: dict[flow.Fragment, int] = {
    calls.step: 3,
    calls.effect: 5,
    calls.nested: 3,
    calls.random_key: 1,
    errors.fallback: 5,
    errors.first_that_works: 3,
    errors.collect: 2,
    flow.branch: 2,
    flow.loop: 3,
    flow.cursor_loop: 4,
    flow.unpaid_loop: 2,
    objects.lookalikes: 2,
    objects.local_closure: 1,
    objects.pager: 1,
    objects.attribute: 1,
    objects.accounts: 1,
    parallel.fan_out: 5,
    parallel.race: 2,
    waits.approval: 2,
    waits.poll: 3,
}


def generate(seed: int) -> Program:
    w = Writer(seed)
    size = w.random.choice((1, 2, 2, 3))
    for fragment in w.random.choices(list(_WEIGHTS), list(_WEIGHTS.values()), k=size):
        fragment(w)
        w.mark()
    return w.finish()
