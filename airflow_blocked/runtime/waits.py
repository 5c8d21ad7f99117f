"""Blocking in the middle of a function, for a signal or a person."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import msgspec

from airflow_blocked.core import values
from airflow_blocked.core.errors import ApprovalTimeout, Blocked, Rejected, Waiting, WaitTimeout
from airflow_blocked.core.escalation import Escalation
from airflow_blocked.core.fingerprint import fingerprint
from airflow_blocked.core.protocol import Answer, Ask, AwaitSignal
from airflow_blocked.core.states import Reason
from airflow_blocked.core.text import span
from airflow_blocked.core.values import Duration
from airflow_blocked.provider.redaction import without_known_secrets
from airflow_blocked.runtime import calls, launches
from airflow_blocked.runtime.activity import IN_EFFECT, within
from airflow_blocked.runtime.launch import Launch
from airflow_blocked.triggers.signal import SignalTrigger

MAX_SUBJECT = 1_000
MAX_BODY = 50_000

#: A user's name, which with Airflow's simple auth manager is also their id; or ``{"id": ..., "name": ...}``.
Approver = str | Mapping[str, str]


@dataclass(frozen=True)
class Approval:
    """What ``approve`` returns: who said yes (``by``), when (``at``), and their ``comment``, if any."""

    by: str
    at: datetime
    comment: str | None = None


def _launch(feature: str) -> Launch:
    launch = launches.require(feature)
    if not launch.node.may_run_again:
        raise RuntimeError(
            f"{feature} runs the task again from its top. Say that it may, with @task.blockable."
        )
    calls.check_not_in_predicate(feature)
    if within.get() == IN_EFFECT:
        raise RuntimeError(f"{feature} goes before an effect, not inside it.")
    launch.client.unloaded_memory.keep_last()
    return launch


def _script(launch: Launch, section: str) -> Mapping[str, Any]:
    """Answers from the run's conf. They have no force outside `airflow dags test`."""
    script = (launch.context["dag_run"].conf or {}).get(section) if launch.go and launch.go.is_test else None
    if not isinstance(script, Mapping | None):
        raise ValueError(f"{section} in the run's conf must map names to answers.")
    return script or {}


def _answer(launch: Launch, command: Ask | AwaitSignal) -> Answer:
    answer = launch.client.ask(command)
    assert isinstance(answer, Answer)
    return answer


def wait_for(name: str, timeout: Duration | None = None) -> Any:
    """
    Block until ``airflow blocked signal`` sends ``name`` to this run, and return its payload.

    The task then runs again from the top, and this call returns. A signal that came earlier counts.

    :raises WaitTimeout: if ``timeout`` passes first.
    """
    return await_signal(name, timeout, Reason.MISSING_INPUT)


def await_signal(name: str, timeout: Duration | None, reason: Reason) -> Any:
    limit = values.optional_duration("timeout", timeout)
    launch = _launch("wait_for")
    script = _script(launch, "blocked_signals")
    answer = _answer(
        launch, AwaitSignal(values.name("name", name), limit, (script[name],) if name in script else None)
    )
    if answer.status == "waiting":
        raise Blocked(reason, f"Waiting for the signal {name!r}.", until=SignalTrigger(name))
    if answer.status == "timed_out":
        raise WaitTimeout(f"The signal {name!r} did not come within timeout={span(limit or timedelta(0))}.")
    return answer.payload


def parse_approvers(approvers: Approver | Iterable[Approver] | None) -> tuple[tuple[str, str], ...]:
    given = (approvers,) if isinstance(approvers, Mapping) else values.several(approvers)
    if approvers is not None and not given:
        raise ValueError("approvers is empty, so nobody could answer. Leave it out to let anyone.")
    pairs = (
        (each.get("id", ""), each.get("name", "")) if isinstance(each, Mapping) else (each, each)
        for each in given
    )
    return tuple(
        sorted((values.name("approvers", user_id), values.name("approvers", name)) for user_id, name in pairs)
    )


def approve(
    key: str,
    subject: str | None = None,
    body: str | None = None,
    approvers: Approver | Iterable[Approver] | None = None,
    timeout: Duration | None = None,
    escalation: Escalation | None = None,
) -> Approval:
    """
    Block until a person approves, in Airflow's Required Actions or with ``airflow blocked approve``.

    The task then runs again from the top, and this call returns. The answer holds only for the
    ``subject`` and ``body`` that were shown: if they change, it asks again.

    :param key: Tells this question from the task's others.
    :param subject: The question, in one line.
    :param body: The details, which Airflow shows as Markdown.
    :param approvers: Who may answer. By default, anyone whom Airflow lets.
    :param escalation: Who is told of the question.
    :raises Rejected: if the answer is no, or ``timeout`` passes first (then an ``ApprovalTimeout``).
    """
    subject = f"Approve {values.name('key', key)}?" if subject is None else str(subject)
    body = None if body is None else str(body)
    for name, text, most in (("subject", subject, MAX_SUBJECT), ("body", body or "", MAX_BODY)):
        if len(text) > most:
            raise ValueError(f"The {name} has {len(text):,} characters, and the limit is {most:,}.")
    people, limit = parse_approvers(approvers), values.optional_duration("timeout", timeout)
    launch = _launch("approve")
    launch.diagnosis.escalation = values.instance("escalation", escalation, Escalation)
    script = _script(launch, "blocked_answers")
    scripted = script.get(key, script.get("*"))
    # One key in a loop is one question for each round.
    memory, rounds = launch.client.memory(), fingerprint(["approve", values.name("key", key)])
    answered = memory.pinned(within.get(), rounds)
    number = answered or memory.next_number(rounds)
    key = key if number == 1 else f"{key}#{number}"
    answer = _answer(
        launch,
        Ask(
            key=key,
            subject=without_known_secrets(subject, MAX_SUBJECT),
            body=body and without_known_secrets(body, MAX_BODY),
            shown=fingerprint([subject, body, people]),
            approvers=people,
            timeout=limit,
            scripted=values.choice(
                f"blocked_answers[{key!r}]", scripted, None, "approve", "reject", "timeout"
            ),
        ),
    )
    if answer.status == "waiting":
        raise Waiting(Reason.HUMAN_APPROVAL_REQUIRED, subject, ("question", key), escalation=escalation)
    if not answered:
        memory.pin(within.get(), rounds, number)
    if answer.status == "timed_out":
        raise ApprovalTimeout(f"Nobody answered within timeout={span(limit or timedelta(0))}: {subject}")
    given = msgspec.convert(answer.payload, Approval)
    if not answer.payload["approved"]:
        said = f" ({given.comment})" if given.comment else ""
        raise Rejected(f"{given.by} rejected{said}: {subject}", given.by, given.comment)
    return given
