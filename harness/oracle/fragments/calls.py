"""Steps and effects, one after another."""

from __future__ import annotations

from harness.oracle.writer import Writer


def step(w: Writer) -> None:
    if w.feature("step", "equal steps") == "step":
        w.assign(f"{w.shared('fetch')}({w.value()})")
    else:
        for _ in range(w.random.randint(1, 2)):
            w.assign(f"{w.shared('new_id')}()")


def effect(w: Writer) -> None:
    if not w.values:
        step(w)
    w.assign(f"{w.effect('pay')}({w.ref()}, {w.value()})")


def nested(w: Writer) -> None:
    name = w.name("outer")
    inner = w.pick("new_id()", "fetch(what)")
    w.shared(inner.partition("(")[0])
    second = f"{w.shared('new_id')}()"
    if w.feature("nested steps", "effect in a step") == "effect in a step":
        second = f"{w.effect('pay')}(ref, first)"
    w.define(f"""
        @step
        def {name}(ref, what):
            first = {inner}
            second = {second}
            return "+".join([first, second, world.read("{name}", what)])""")
    w.assign(f"{name}({w.ref()}, {w.value()})")


def random_key(w: Writer) -> None:
    w.feature("random key")
    w.program.needs_nobody = False
    w.assign(f'{w.effect("wire")}(world.random("{w.name("random")}"), {w.value()})')
