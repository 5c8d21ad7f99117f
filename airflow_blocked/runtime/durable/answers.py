"""Blocking in the middle of a function, for a signal or a person."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, cast

import msgspec
from msgspec import Raw

from airflow_blocked.core import values
from airflow_blocked.core.errors import ApprovalTimeout, Rejected, Waiting, WaitTimeout
from airflow_blocked.core.escalation import Escalation
from airflow_blocked.core.fingerprint import fingerprint
from airflow_blocked.core.protocol import Answer, Ask, AwaitSignal, Subject
from airflow_blocked.core.replay.calls import KEY_LENGTH, STRAND, Call, key_of, scope_of
from airflow_blocked.core.replay.journal import Outcome, Passed
from airflow_blocked.core.states import Reason
from airflow_blocked.core.text import span
from airflow_blocked.core.values import Duration
from airflow_blocked.provider.redaction import without_known_secrets
from airflow_blocked.runtime.durable import ending
from airflow_blocked.runtime.durable.driving import Ending, Logic, drive
from airflow_blocked.runtime.durable.run import Run
from airflow_blocked.runtime.durable.strands import Here
from airflow_blocked.runtime.durable.waits import here_to_wait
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


class _Asked:
    """The questions and waits for signals of one node: those on record, and this run's."""

    def __init__(self, run: Run) -> None:
        self._run, self._places = run, run.replay.places
        #: Signals are numbered as they are taken, so one thread asks at a time.
        self.turn = threading.Lock()
        self._by_name: dict[str, dict[str, Outcome]] = defaultdict(dict)
        for outcome in run.record.outcomes.values():
            if outcome.kind == "answer":
                self._by_name[outcome.name][outcome.id] = outcome

    def note(self, outcome: Outcome) -> Outcome:
        self._by_name[outcome.name][outcome.id] = outcome
        return outcome

    def number(self, call: Call, at_least: int = 0) -> int:
        """Its own among those of its name. An open one is taken over from a step whose input has changed."""
        known = self._by_name[call.name].values()
        for each in known:
            is_like = each.status == "pending" and each.number and key_of(each.id) == call.key
            if is_like and STRAND not in each.id + call.id and self._places.is_unclaimed(each.id):
                self._run.replay.write(Passed((each.id,)))
                self._places.passed.add(each.id)
                return each.number
        return max([at_least, *(each.number for each in known)]) + 1

    def rounds_before(self, call: Call) -> int:
        """Those that were answered, but for any that this call stands in place of, with another text."""
        answered = (each for each in self._by_name[call.name].values() if each.status != "pending")
        return sum(
            not (scope_of(each.id) == call.scope.id and self._places.is_unclaimed(each.id))
            for each in answered
        )

    def signals_taken(self, call: Call) -> int:
        return sum(each.status == "returned" for each in self._by_name[call.name].values())


def _answer(
    at: Here,
    name: str,
    key: str,
    command: Callable[[Call, _Asked, int], Ask | AwaitSignal],
    wait: Callable[[int], Waiting],
    read: Callable[[Answer], Any],
    asked_as: str | None = None,
) -> Logic[Ending]:
    """
    :param command: Asks the ledger. It and ``wait`` are given the call's number among those of its name.
    :param read: Returns what an answer means, or raises it.
    :param asked_as: The author's key, if it is a question for a person.
    """
    run = at.run
    call = run.begin(at, "answer", name, key, has_input=asked_as is not None)
    recorded, outcome = call.recorded, None
    if recorded and recorded.status != "pending":
        call.replayed, answer = True, msgspec.json.decode(recorded.value, type=Answer)
        yield from run.await_turn(call)
    else:
        with run.lock:
            asked: _Asked = run.shared.get(_Asked) or run.shared.setdefault(_Asked, _Asked(run))
        with asked.turn:
            with run.lock:
                number = (recorded and recorded.number) or _new(run, call, asked, asked_as)
                if isinstance(number, Waiting):
                    # With no number yet, it only keeps its place.
                    place = None if recorded else Outcome(call.id, "answer", "pending", name)
                    return None, run.hold(call, number, place)
                asking = command(call, asked, number)
            answer = cast("Answer", run.client.ask(asking))
            if answer.status == "waiting":
                return None, run.hold(call, wait(number), rank=number)
            is_yes = answer.status == "given" and (asked_as is None or answer.payload["approved"])
            value = Raw(msgspec.json.encode(answer))
            outcome = Outcome(
                call.id, "answer", "returned" if is_yes else "raised", name, value, number=number
            )
            asked.note(outcome)
    try:
        result, error = read(answer), None
    except (Rejected, WaitTimeout) as raised:
        result, error = None, raised
    run.end(call, "raised" if error else "returned", error, outcome)
    if outcome:
        run.client.flush_soon()
    return result, error


def _new(run: Run, call: Call, asked: _Asked, asked_as: str | None) -> int | Waiting:
    """Give a call its number. A person is shown one question at a time, so no second one is opened."""
    if run.replay.asks_again(call):
        ending.put_back(run, "change")
        raise run.start_over()
    old, highest = run.format1.question_number(call, asked_as) if run.format1 and asked_as else (None, 0)
    if asked_as and not old and (wait := run.holds.open_question()):
        return wait
    number = old or asked.number(call, highest)
    run.replay.remember(call, asked.note(Outcome(call.id, "answer", "pending", call.name, number=number)))
    return number


def _script(launch: Launch, section: str) -> Mapping[str, Any]:
    """Answers from the run's conf. They have no force outside `airflow dags test`."""
    script = (launch.context["dag_run"].conf or {}).get(section) if launch.go and launch.go.is_test else None
    if not isinstance(script, Mapping | None):
        raise ValueError(f"{section} in the run's conf must map names to answers.")
    return script or {}


def wait_for(name: str, timeout: Duration | None = None) -> Any:
    """
    Block until ``airflow blocked signal`` sends ``name`` to this run, and return its payload.

    The task then runs again from the top, and this call returns. A signal that came earlier counts.
    Each call takes the next signal of that name, so in a loop each round waits for its own.

    :raises WaitTimeout: if ``timeout`` passes first.
    """
    return await_signal(name, timeout, Reason.MISSING_INPUT)


def await_signal(name: str, timeout: Duration | None, reason: Reason) -> Any:
    limit = values.optional_duration("timeout", timeout)
    at = here_to_wait("wait_for")
    script = _script(at.run.launch, "blocked_signals")
    scripted = (script[name],) if values.name("name", name) in script else None

    def command(call: Call, asked: _Asked, number: int) -> AwaitSignal:
        return AwaitSignal(name, number, asked.signals_taken(call) + 1, limit, scripted)

    def wait(number: int) -> Waiting:
        text = f"Waiting for the signal {name!r}."
        return Waiting(reason, text, ("signal", str(number)), until=SignalTrigger(name))

    def read(answer: Answer) -> Any:
        if answer.status == "timed_out":
            raise WaitTimeout(
                f"The signal {name!r} did not come within timeout={span(limit or timedelta(0))}."
            )
        return answer.payload

    return drive(_answer(at, f"wait_for {name}", fingerprint(["wait_for", name])[:16], command, wait, read))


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
    at, question = here_to_wait("approve"), subject
    launch = at.run.launch
    launch.diagnosis.escalation = values.instance("escalation", escalation, Escalation)
    script = _script(launch, "blocked_answers")
    scripted = script.get(values.name("key", key), script.get("*"))
    shown = fingerprint([subject, body, people])

    def numbered(number: int) -> str:
        return key if number == 1 else f"{key}#{number}"

    def command(call: Call, asked: _Asked, number: int) -> Ask:
        return Ask(
            key=numbered(number),
            label=numbered(asked.rounds_before(call) + 1),
            subject=without_known_secrets(question, MAX_SUBJECT),
            body=body and without_known_secrets(body, MAX_BODY),
            shown=shown,
            approvers=people,
            timeout=limit,
            scripted=values.choice(
                f"blocked_answers[{key!r}]", scripted, None, "approve", "reject", "timeout"
            ),
        )

    def wait(number: int) -> Waiting:
        on: Subject = ("question", numbered(number))
        return Waiting(Reason.HUMAN_APPROVAL_REQUIRED, question, on, escalation=escalation)

    def read(answer: Answer) -> Approval:
        if answer.status == "timed_out":
            raise ApprovalTimeout(f"Nobody answered within timeout={span(limit or timedelta(0))}: {question}")
        given = msgspec.convert(answer.payload, Approval)
        if not answer.payload["approved"]:
            said = f" ({given.comment})" if given.comment else ""
            raise Rejected(f"{given.by} rejected{said}: {question}", given.by, given.comment)
        return given

    call_key = fingerprint([key, shown])[:KEY_LENGTH]
    logic = _answer(at, f"approve {key}", call_key, command, wait, read, asked_as=key)
    return cast("Approval", drive(logic))
