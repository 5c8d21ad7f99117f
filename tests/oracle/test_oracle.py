"""Generated programs keep the promise of replay, and the oracle can tell when they do not."""

import inspect
from collections import defaultdict
from functools import wraps

import pytest

import airflow_blocked
from airflow_blocked import Blocked
from harness.oracle import report, trials
from harness.oracle.backend import Ending, named
from harness.oracle.generator import generate
from harness.oracle.interruptions import Interruption
from harness.oracle.program import loaded

SEEDS = range(150)


@pytest.mark.parametrize(
    ("backend", "seeds", "points"),
    [
        *(("simulate", range(first, first + 5), 4) for first in range(0, 30, 5)),
        *(("rules", range(first, first + 40), 8) for first in range(100, 260, 40)),
    ],
)
def test_interrupted_programs_are_safe_and_need_nobody(backend, seeds, points):
    for program in map(generate, seeds):
        # A starved thread can see two results of a race at once. If it picks the other, a person is asked.
        allowed = ("fine", "liveness") if "thread race" in program.features else ("fine",)
        for trial in trials.run_all(program, named(backend), points):
            assert trial.verdict in allowed, report.show(trial, backend)


class Killed(BaseException):
    pass


class Rerun:
    """Outside Airflow the decorators keep nothing, so each launch does everything again."""

    launches = 10

    def __init__(self, monkeypatch):
        monkeypatch.setattr(airflow_blocked, "approve", lambda key, subject: self.asked.append(subject))

    def run(self, body):
        for _ in range(self.launches):
            self.asked, self.is_dead = [], False
            try:
                result = body()
            except (OSError, RuntimeError, Blocked, Killed):
                continue
            if not self.is_dead:
                return self.ending(result)
        return Ending("needs_person")

    def ending(self, result):
        return Ending("success", result, tuple(self.asked))

    def kill(self):
        self.is_dead = True
        raise Killed


class Once(Rerun):
    """It never resumes, so each of its green runs is an uninterrupted one."""

    launches = 1


class SwapsResults(Once):
    def ending(self, result):
        return super().ending(result[::-1])


class SharesAnswers(Once):
    def ending(self, result):
        return Ending("success", result, tuple(set(self.asked)))


class AsksTwice(Once):
    def ending(self, result):
        return Ending("success", result, tuple(self.asked * 2))


class ReusesResults(Once):
    """Equal calls of a step all get the first one's result."""

    def __init__(self, monkeypatch):
        super().__init__(monkeypatch)
        monkeypatch.setattr(airflow_blocked, "step", self.step)

    def run(self, body):
        self.results = defaultdict(dict)
        return super().run(body)

    def step(self, function):
        @wraps(function)
        def call(*args):
            known = self.results[function]
            if args not in known:
                known[args] = function(*args)
            return known[args]

        return function if inspect.iscoroutinefunction(function) else call


def everything(backend, points=None):
    return (trial for seed in SEEDS for trial in trials.run_all(generate(seed), backend, points))


def test_an_uninterrupted_run_raises_no_alarm(monkeypatch):
    green = [trial for trial in everything(Once(monkeypatch)) if trial.ending.state == "success"]
    # A plain function that swallows a lost reply does leave a change that its result does not explain.
    judged = [trial for trial in green if not any(each.kind == "lost" for each in trial.world.met)]

    assert len(judged) > len(SEEDS)
    assert [report.show(trial, "") for trial in judged if trial.verdict != "fine"] == []


@pytest.mark.parametrize(
    ("backend", "verdict", "reason"),
    [
        (Rerun, "safety", "also makes pay"),
        (Rerun, "safety", "was made twice"),
        (SwapsResults, "safety", "where an uninterrupted run has"),
        (ReusesResults, "safety", "new_id(), and no such real call is left"),
        (SharesAnswers, "safety", "more went ahead on them"),
        (AsksTwice, "liveness", "was asked 2 times"),
        (Once, "liveness", "it ended as needs_person"),
    ],
)
def test_a_wrong_back_end_is_caught(monkeypatch, backend, verdict, reason):
    found = everything(backend(monkeypatch), points=5)

    assert any(trial.verdict == verdict and reason in trial.reason for trial in found)


def test_a_violation_can_be_run_again_from_its_report(monkeypatch):
    backend = Rerun(monkeypatch)
    first = next(
        trial
        for trial in everything(backend)
        if trial.verdict == "safety" and trial.interruptions and "threads" not in trial.program.features
    )
    printed = report.show(first, "").partition("--at ")[2].splitlines()[0].split()

    again = trials.run_one(generate(first.program.seed), backend, list(map(Interruption.parse, printed)))

    assert (again.reason, again.world.events) == (first.reason, first.world.events)


def test_a_program_has_source_as_a_file_does():
    program = generate(0)
    with loaded(program) as module:
        assert inspect.getsource(module) == program.source
        assert program.source.endswith(inspect.getsource(module.body))
