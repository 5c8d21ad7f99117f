"""How long blocks wait."""

from __future__ import annotations

from datetime import timedelta

MIN_RECHECK = timedelta(seconds=10)
MAX_RECHECK = timedelta(minutes=1)
#: The timer of a task that waits to be woken. The watchdog keeps putting it off.
FALLBACK_TIMER = timedelta(minutes=10)
#: A node that waits for its parents is launched after this long, unless the ledger renews its hold.
HOLD = timedelta(minutes=2)
#: A task that has run again for this long without an error is past its block.
PROVEN_AFTER = timedelta(minutes=5)
#: A leader that is this late is replaced.
LEAD_PATIENCE = timedelta(minutes=1)
#: A canary checks on a probe that has been silent for this many rechecks.
PROBE_PATIENCE = 6
#: A start under a rate is granted this far ahead, so that the time it takes to ask slows no one down.
RATE_LEAD = timedelta(milliseconds=250)
#: Past the number of starts at which a service last asked for a pause, this many go this far apart.
WARY_STARTS, WARY_GAP = 3, timedelta(seconds=1)

_FIRST_WAVE = 4
_WAVE_GAP = timedelta(seconds=1)


def recheck(so_far: timedelta, fixed: timedelta | None = None) -> timedelta:
    return fixed or min(max(so_far / 10, MIN_RECHECK), MAX_RECHECK)


def throttle_backoff(checks: int, roll: float) -> timedelta:
    """The wait after a rate limit that named none: 2 s, doubling up to 5 minutes, with jitter."""
    return timedelta(seconds=min(2 << min(checks, 8), 300) * (0.75 + roll / 2))


def wave_delay(position: int) -> timedelta:
    """When the waiter at ``position`` is released: 4 at once, then 8, 16 and so on."""
    return _WAVE_GAP * ((position // _FIRST_WAVE + 1).bit_length() - 1)


def default_sla(needs_person: bool) -> timedelta:
    return timedelta(hours=4 if needs_person else 1)


def default_max_blocked(needs_person: bool) -> timedelta:
    return timedelta(days=7 if needs_person else 1)
