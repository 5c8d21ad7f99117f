"""Text that is fit to store and to show."""

from __future__ import annotations

import re
from datetime import datetime, timedelta

MAX_MESSAGE = 1000

# Airflow's masker knows only the secrets that it has handed out. These are the shapes in which
# client libraries quote the others.
_SECRET_SHAPES = re.compile(
    r"""(?ix)
      (?P<userinfo> ://[^/\s:@]{0,200}: ) [^/\s]{1,500} (?=@)
    | (?P<scheme> \b(?:bearer|basic)\s ) (?=[a-z]*[^a-z\s]) [\w.~+/=-]{8,}
    | (?P<query> [?&](?:key|sig|code|auth)= ) [^\s&'"]+
    | (?P<field> (?:password|passwd|secret|token|api[_-]?key|access[_-]?key|signature|credential)
                 (?: = | ["']\s?:\s? ) ["']? ) [^\s&,;'"]+
    | (?P<hook> hooks\.slack\.com/services/ ) [\w/]+
    """
)


def hide_secrets(text: str) -> str:
    return _SECRET_SHAPES.sub(lambda match: f"{match[match.lastgroup or 0]}***", text)


def storable(text: str, limit: int = MAX_MESSAGE) -> str:
    """Cut to length, and without the characters that a database or JSON would refuse."""
    if len(text) > limit:
        text = text[: limit - 1] + "…"
    return text.replace("\0", "\ufffd").encode(errors="replace").decode()


def one_line(text: str) -> str:
    """With control characters spelled out, so that it cannot steer a terminal or forge a line."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def sentence(text: str) -> str:
    return text if text.endswith((".", "?", "!", "…")) else f"{text}."


def span(length: timedelta) -> str:
    """A duration in its two largest units, as authors write it: ``1h30m``."""
    seconds = length.total_seconds()
    if seconds < 10:
        return f"{round(max(seconds, 0), 3):.2g}s"
    rest = round(seconds)
    parts: list[str] = []
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1)):
        amount, rest = divmod(rest, size)
        if amount or parts:
            parts.append(f"{amount}{unit}" if amount else "")
    return "".join(parts[:2])


def moment(at: datetime) -> str:
    return at.strftime("%Y-%m-%d %H:%M:%S UTC")


def plural(amount: int, noun: str, nouns: str | None = None) -> str:
    return f"{amount:,} {noun if amount == 1 else nouns or noun + 's'}"


def task_label(task_id: str, map_index: int) -> str:
    return task_id if map_index < 0 else f"{task_id}[{map_index}]"
