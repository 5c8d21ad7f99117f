"""Sending the ledger's letters through the author's notifiers."""

from __future__ import annotations

import logging
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from airflow_blocked.core.escalation import Escalation, made_for
from airflow_blocked.core.event import BlockEvent
from airflow_blocked.core.protocol import Delivered, Letter
from airflow_blocked.provider import notifying, runner
from airflow_blocked.runtime.node import Node

log = logging.getLogger("airflow_blocked")

#: The pauses between the tries of a letter that no waiting task would carry again.
_LAST_LETTER_PAUSES = (1, 2)


def _escalation(letter: Letter, node: Node, raised: Escalation | None) -> Escalation | None:
    if letter.own:
        is_about_its_block = letter.event["kind"] in ("blocked", "escalated")
        fits = raised and (is_about_its_block or raised.chain.key == letter.chain.key)
        return raised if fits else made_for(letter.chain)
    needs = [need for need in node.settings.needs if letter.dependency in (None, need.name)]
    of_dependency = next((need.escalation for need in needs if need.escalation), None)
    return node.settings.escalation or of_dependency or node.plan.escalation


@contextmanager
def _timeout_paused() -> Iterator[None]:
    """A slow notifier must not use up the task's ``execution_timeout``."""
    left, _ = signal.setitimer(signal.ITIMER_REAL, 0)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, left)


def send(letter: Letter, node: Node, raised: Escalation | None, context: Any) -> Delivered:
    escalation = _escalation(letter, node, raised)
    if escalation is None:
        return Delivered(
            letter.id, letter.reached, "The task no longer has this escalation.", needs_body=letter.own
        )
    notifiers: list[Any] = []
    for notifier in (each for level in letter.levels for each in escalation.notifiers(level)):
        if notifier not in notifiers:
            notifiers.append(notifier)

    event, reached, error = BlockEvent.model_validate(letter.event), set(letter.reached), None
    pauses = () if event.kind in ("blocked", "escalated") else _LAST_LETTER_PAUSES
    started = time.monotonic()
    with _timeout_paused():
        for pause in (0, *pauses):
            time.sleep(pause)
            left = [index for index in range(len(notifiers)) if index not in reached]
            errors = notifying.send(
                [notifiers[i] for i in left], event, context, letter.timeout, in_turn=runner.is_in_process()
            )
            reached.update(index for index, each in zip(left, errors, strict=True) if each is None)
            error = next(filter(None, errors), None)
            if not error or time.monotonic() - started >= letter.timeout.total_seconds():
                break
    if error:
        log.warning("%s could not be told, and will be tried again. %s", event.owner, error)
    else:
        log.info("%s was told (%s).", event.owner, event.kind)
    return Delivered(letter.id, tuple(sorted(reached)), error)
