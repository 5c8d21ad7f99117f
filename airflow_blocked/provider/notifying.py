"""Handing an event to callables and Airflow notifiers. None of them can fail or hold up its caller."""

from __future__ import annotations

import asyncio
import copy
import inspect
import threading
import time
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any

from airflow.sdk import BaseNotifier

from airflow_blocked.core.event import BlockEvent
from airflow_blocked.core.text import span
from airflow_blocked.provider.redaction import safe_text

#: Fields of common notifiers, and what goes in one that the author has left empty.
_READY_MADE = {"text": "text", "message": "text", "subject": "title", "html_content": "html"}


def send(
    notifiers: Sequence[Any],
    event: BlockEvent,
    context: Mapping[str, Any],
    timeout: timedelta,
    *,
    in_turn: bool = False,
) -> list[str | None]:
    """Each notifier's error, or ``None``."""
    errors: list[str | None] = [f"{_name(each)} did not return within {span(timeout)}." for each in notifiers]

    def work(index: int) -> None:
        try:
            _notify(notifiers[index], event, context)
            errors[index] = None
        except BaseException as error:
            errors[index] = safe_text(f"{_name(notifiers[index])} raised {type(error).__name__}: {error}")

    threads = [threading.Thread(target=work, args=(index,), daemon=True) for index in range(len(notifiers))]
    for thread in threads:
        thread.start()
        if in_turn:
            thread.join(timeout.total_seconds())
    deadline = time.monotonic() + (0 if in_turn else timeout.total_seconds())
    for thread in threads:
        thread.join(max(deadline - time.monotonic(), 0))
    return list(errors)


def _name(notifier: Any) -> str:
    return str(getattr(notifier, "__name__", type(notifier).__name__))


def _is_unset(notifier: BaseNotifier, field: str) -> bool:
    parameter = inspect.signature(type(notifier).__init__).parameters.get(field)
    return not getattr(notifier, field) or (
        parameter is not None and getattr(notifier, field) == parameter.default
    )


def _notify(notifier: Any, event: BlockEvent, context: Mapping[str, Any]) -> None:
    if not isinstance(notifier, BaseNotifier):
        result = notifier(event)
    else:
        # A notifier renders its templates once, in place.
        result = notifier = copy.copy(notifier)
        for field, part in _READY_MADE.items():
            if field in notifier.template_fields and _is_unset(notifier, field):
                setattr(notifier, field, f"{{{{ blocked.{part} }}}}")
        notifier.context = {**context, "blocked": event.for_templates()}
        if type(notifier).notify is not BaseNotifier.notify:
            result = notifier(notifier.context)
    if inspect.isawaitable(result):
        asyncio.run(_wait(result))


async def _wait(result: Any) -> None:
    await result
