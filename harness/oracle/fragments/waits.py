"""Approvals, and polls that end in the body's own ``Blocked``."""

from __future__ import annotations

from harness.oracle.fragments import parallel
from harness.oracle.writer import Writer


def approval(w: Writer) -> None:
    key, what = w.name("ask"), w.value()
    subject = f'"Go on with {key}?"'
    if w.feature("approval", "approval with fixed text") == "approval":
        subject = f'"Pay " + {what} + " in {key}?"'
    w.write(f'approve("{key}", subject={subject})')
    w.assign(f"{w.effect('pay')}({w.ref()}, {what})")


def poll(w: Writer) -> None:
    kind = w.feature("poll", "poll", "two polls", "poll and a logging step")
    how = w.pick("in turn", "gather") if kind == "two polls" and not w.item else "in turn"
    names = [w.step("status", is_async=how == "gather") for _ in range(2 if kind == "two polls" else 1)]
    w.program.pending[w.pick(*names)] = w.random.randint(1, 2)
    statuses = parallel.run_all(w, how, [(name, w.value()) for name in names])
    if kind == "poll and a logging step":
        w.write(f"{w.step('log')}({statuses[0]})")
    with w.block("if " + " or ".join(f'{status}.startswith("pending")' for status in statuses) + ":"):
        if w.random.random() < 0.5:
            w.feature("notice while waiting")
            w.program.notices.add(notice := w.effect("notice"))
            w.write(f'{notice}({w.item or repr("job")}, "We are waiting.")')
        w.write('raise Blocked("missing_input", "The job is pending.", retry_after="1m")')
