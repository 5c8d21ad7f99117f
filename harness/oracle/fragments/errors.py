"""Errors that the program catches."""

from __future__ import annotations

from harness.oracle.writer import Writer

_FOR_GOOD = 1_000


def _handler(w: Writer) -> str:
    return f"except {w.pick('Exception', 'OSError', '(HTTPError, ConnectionError)')} as error:"


def _call(w: Writer, stem: str, refusals: tuple[int, ...] = (0,), ref: str | None = None) -> str:
    """A call of a new step or effect, of which some of the first are refused."""
    if w.feature("caught step", "caught effect") == "caught step":
        name, arguments = w.step(stem), ref or w.value()
    else:
        name, arguments = w.effect(stem), f"{ref or w.ref()}, {w.value()}"
    if count := w.random.choice(refusals):
        w.program.refusals[name] = count
    return f"{name}({arguments})"


def fallback(w: Writer) -> None:
    kind = w.feature("fallback step", "fallback effect", "error ignored")
    result = w.name("v")
    with w.block("try:"):
        w.write(f"{result} = {_call(w, 'primary', (0, 1, 1, _FOR_GOOD))}")
    with w.block(_handler(w)):
        w.note(f"{w.shared('describe')}(error)")
        if kind == "fallback step":
            w.write(f"{result} = {w.step('backup')}({w.value()})")
        elif kind == "fallback effect":
            w.write(f"{result} = {w.effect('invoice')}({w.ref()}, {w.value()})")
        else:
            w.write(f'{result} = "none"')
    w.keep(result)


def first_that_works(w: Writer) -> None:
    result, last = w.name("v"), w.name("last")
    if w.feature("retry loop", "providers loop") == "retry loop":
        head, call = "for _ in range(3):", _call(w, "flaky", (0, 1, 2))
    else:
        head = 'for provider in ["p", "q", "r"]:'
        call = _call(w, "send", (0, 1, 2), f"provider + {w.item}" if w.item else "provider")
    with w.block(head):
        with w.block("try:"):
            w.write(f"{result} = {call}\nbreak")
        with w.block(_handler(w)):
            w.write(f"{last} = error")
            w.note(f"{w.shared('describe')}(error)")
    with w.block("else:"):
        w.write(f"raise {last}")
    w.keep(result)


def collect(w: Writer) -> None:
    w.feature("failures collected")
    failures = w.name("failures")
    w.write(f"{failures} = []")
    with w.block(f"for each in {w.items()}:"):
        with w.block("try:"):
            w.assign(_call(w, "sync", (0, 1), "each"))
        with w.block(_handler(w)):
            w.write(f"{failures}.append(error)")
    with w.block(f"if {failures}:"):
        summary = 'RuntimeError("Some failed.")'
        w.write(f"raise {w.pick(f'{failures}[0]', summary, f'{summary} from {failures}[0]')}")
