"""
The ledger under any order of commands, repeats, stale requests, kills and people's actions.

The workers are played here, command by command, so that they can overlap. Airflow is the simulation's.
For a longer search, set TEST_EXAMPLES=500.
"""

import os
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from itertools import count

import msgspec
from airflow.models.taskinstance import TaskInstance
from airflow.sdk import DAG, task
from airflow.sdk.execution_time import comms
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from sqlalchemy import select

from airflow_blocked.core import protocol as p
from airflow_blocked.core.rules import Chain, Level, Limits, Need, NodeRules, PlanRules
from airflow_blocked.core.states import Reason
from airflow_blocked.core.verdict import Verdict
from airflow_blocked.ledger import actions, commands, effects, plans, settling
from airflow_blocked.ledger.tables import Block, Cause, Effect, Message, Node, Plan
from airflow_blocked.provider.marks import RESUME_METHOD
from airflow_blocked.provider.metadata.views import PARKED
from airflow_blocked.testing import Approve, Signal
from airflow_blocked.testing.stage import staged

SECOND, MINUTE = timedelta(seconds=1), timedelta(minutes=1)
RUN = ("machine", "run")
CHAIN = Chain("chain", (Level("team", MINUTE, 1), Level("boss", MINUTE, 1)), notify_after=20 * SECOND)

with DAG(RUN[0]) as dag:
    work = task.blockable(lambda n: None, task_id="work", retries=1, retry_delay=20 * SECOND)
    work.expand(n=[0, 1, 2])

OUTAGE = p.Failure("down", Verdict(Reason.EXTERNAL_SERVICE_UNAVAILABLE, refused=True))
FAILURES = (
    OUTAGE,
    p.Failure("500"),
    p.Failure("502", Verdict(Reason.EXTERNAL_SERVICE_UNAVAILABLE, may_hide_write=True)),
    p.Failure("429", Verdict(Reason.EXTERNAL_RATE_LIMIT, retry_after=MINUTE, refused=True)),
    p.Failure("401", Verdict(Reason.CREDENTIAL_OR_PERMISSION_MISSING, refused=True)),
    p.Failure("422", Verdict(Reason.NON_RETRYABLE_ERROR, refused=True)),
    p.Failure("not yet", Verdict(Reason.MISSING_INPUT), raised=True),
)
limits = st.builds(
    Limits,
    threshold=st.integers(1, 2),
    concurrency=st.sampled_from([None, 1, 2]),
    interval=st.sampled_from([None, 5 * SECOND]),
)
needs = st.builds(Need, name=st.just("vendor"), limits=limits, has_probe=st.booleans())
node_rules = st.builds(
    NodeRules,
    attempts=st.integers(2, 3),
    delays=st.just((20 * SECOND,)),
    crashes=st.integers(1, 2),
    on_fatal=st.sampled_from(["block", "fail"]),
    park=st.sampled_from(["auto", "reschedule"]),
    escalation=st.just(CHAIN),
    needs=st.tuples(needs),
    adopted=st.booleans(),
    max_blocked=st.sampled_from([None, None, None, 2 * MINUTE]),
)
plan_rules = st.builds(
    PlanRules,
    retry_budget=st.sampled_from([1, 2, None]),
    on_exhausted=st.sampled_from(["block", "fail"]),
    fail_fast=st.booleans(),
    timeout=st.sampled_from([None, None, None, 3 * MINUTE]),
)
EFFECTS = ("plain", "idempotent")
anyone = st.integers(0, 11)


def blocked(reason, **on):
    return p.Failure("waits", Verdict(reason), raised=True, **on)


@dataclass
class Worker:
    address: tuple
    launch: str
    requests: count = field(default_factory=lambda: count(1))
    #: The effect that it is in the middle of: its name, and the ledger's key.
    making: tuple | None = None


class Ledger(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.cleanup = ExitStack()
        self.stage = self.cleanup.enter_context(staged(dag, datetime(2030, 1, 1, tzinfo=timezone.utc)))
        self.stage.scheduler.trigger(RUN[1], {})
        self.launches = count()
        self.workers = {}
        self.sent = []
        #: The idempotency key of each change that may be out there.
        self.out_there = {}
        #: The retries that each task has been granted, and those that people have added.
        self.retried = Counter()
        self.added = 0
        self.has_begun = False

    @initialize(node=node_rules, plan=plan_rules, opening=st.sampled_from(["outage", "kill", None]))
    def declare(self, node, plan, opening):
        """The openings lead at once to states that few steps would rarely reach."""
        self.declaration = p.Declaration(node, plan, dag.get_task("work").retries, "input")
        self.has_begun = True
        self.let_pass(0)
        if opening == "outage":
            self.all_bodies_raise(OUTAGE)
        elif opening == "kill":
            self.a_body_begins_an_effect(0, "plain")
            self.a_worker_is_killed(0)

    # A worker's side of the protocol.

    def send(self, worker, command):
        """``None`` if the ledger has refused it, which ends the launch."""
        self.stage.clock.advance(SECOND / 1000)
        sequence = next(worker.requests)
        request = p.Request(worker.launch, sequence, command, self.declaration if sequence == 1 else None)
        try:
            with self.stage.begin() as tx:
                commands.apply(tx, worker.address, request)
                reply = commands.read(tx, worker.address, f"{worker.launch}/{sequence}")
        except p.Refusal:
            with self.stage.begin() as tx:
                assert tx.airflow.task(worker.address).state != "running", "A live launch was refused."
            self.workers.pop(worker.address, None)
            return None
        self.sent.append((worker.address, request))
        reply = msgspec.json.decode(reply, type=p.Reply)
        for letter in reply.mail:
            self.send(worker, p.Delivered(letter.id, (0,)))
        return reply.order

    def obey(self, worker, order):
        now = self.stage.clock.now
        match order:
            case p.Go() | None:
                return
            case p.Park(mode="reschedule"):
                ending = comms.RescheduleTask(reschedule_date=now + order.wait, end_date=now)
            case p.Park(mode="defer"):
                parked = {"next_method": RESUME_METHOD, "trigger_timeout": order.wait}
                ending = comms.DeferTask(classpath="timer", trigger_kwargs={}, **parked)
            case p.Park(mode="await_input"):
                ending = comms.AwaitInputTask(next_method=RESUME_METHOD, timeout=order.wait)
            case p.RetryLater():
                self.retried[worker.address] += 1
                delay = None if order.delay is None else order.delay.total_seconds()
                ending = comms.RetryTask(end_date=now, retry_delay_seconds=delay)
            case p.Fail():
                ending = comms.TaskState(state="failed", end_date=now)
            case p.Noted():
                ending = comms.SucceedTask(end_date=now)
            case _:
                raise AssertionError(f"No worker expects {order}.")
        self.stage.api.answer(worker.address, ending)
        del self.workers[worker.address]

    def stop(self, worker, failure):
        if worker.making:
            name, key = worker.making
            outcome, worker.making = "refused" if failure.verdict.refused else "in_doubt", None
            if self.send(worker, p.EndEffect(key, outcome)) and outcome == "refused":
                self.out_there[name].pop()
        self.obey(worker, self.send(worker, p.Report(failure)))

    def begin_effect(self, worker, name):
        self.confirm_effect(worker)
        window = None if name == "plain" else timedelta(days=1)
        turn = self.send(worker, p.BeginEffect(name, "key", "key", "plan", {"x": "input"}, "here", window))
        if turn and turn.move == "run":
            earlier = self.out_there.setdefault(name, [])
            assert set(earlier) <= ({turn.idempotency_key} if name == "idempotent" else set()), "Made twice."
            earlier.append(turn.idempotency_key)
            worker.making = name, turn.effect
        elif turn and turn.move == "doubt":
            self.stop(worker, blocked(Reason.POLICY_GUARDRAIL, on=("effect", turn.effect)))

    def confirm_effect(self, worker):
        if worker.making:
            self.send(worker, p.EndEffect(worker.making[1], "confirmed", "null"))
            worker.making = None

    def finish(self, worker):
        """A body that returns has been through each effect that any has begun."""
        for name in list(self.out_there):
            if worker.address in self.workers:
                self.begin_effect(worker, name)
        if worker.address in self.workers:
            self.confirm_effect(worker)
            self.obey(worker, self.send(worker, p.Done("succeeded")))

    def pick(self, index):
        return list(self.workers.values())[index % len(self.workers)]

    def let_pass(self, seconds, probes_pass=False):
        self.stage.clock.advance(seconds * SECOND)
        self.stage.tick()
        for address in self.stage.scheduler.schedule():
            self.stage.api.start(address)
            worker = self.workers[address] = Worker(address, f"launch{next(self.launches)}")
            self.obey(worker, self.send(worker, p.Enter(fired=probes_pass)))

    # What may happen next.

    @rule(seconds=st.sampled_from([11, 2, 30, 70]))
    def time_passes(self, seconds):
        self.let_pass(seconds)

    @precondition(lambda self: self.workers)
    @rule(who=anyone, failure=st.sampled_from(FAILURES))
    def a_body_raises(self, who, failure):
        self.stop(self.pick(who), failure)

    @precondition(lambda self: self.workers)
    @rule(failure=st.sampled_from(FAILURES))
    def all_bodies_raise(self, failure):
        for worker in list(self.workers.values()):
            self.stop(worker, failure)
        self.let_pass(21)

    @precondition(lambda self: len(self.workers) > 1)
    @rule(who=anyone)
    def a_body_returns(self, who):
        self.finish(self.pick(who))

    @precondition(lambda self: self.workers)
    @rule(who=anyone, name=st.sampled_from(EFFECTS))
    def a_body_begins_an_effect(self, who, name):
        self.begin_effect(self.pick(who), name)

    @precondition(lambda self: self.workers and not self.declaration.node.adopted)
    @rule(who=anyone, for_a_person=st.booleans())
    def a_body_asks(self, who, for_a_person):
        worker = self.pick(who)
        answer = self.send(
            worker, p.Ask("go", "go", "Go?", None, "shown") if for_a_person else p.AwaitSignal("go")
        )
        if answer and answer.status == "waiting":
            question = blocked(Reason.HUMAN_APPROVAL_REQUIRED, on=("question", "go"))
            self.stop(worker, question if for_a_person else blocked(Reason.MISSING_INPUT, signal="go"))

    @precondition(lambda self: self.workers)
    @rule(who=anyone)
    def a_worker_is_killed(self, who):
        self.stage.scheduler.lose(self.workers.pop(self.pick(who).address).address)

    @rule(who=anyone, state=st.sampled_from(["up_for_retry", "failed", "success"]))
    def airflow_ends_a_parked_try(self, who, state):
        """Falsely, or because a person has marked the task."""
        with self.stage.begin() as tx:
            parked = tx.all(select(TaskInstance).where(TaskInstance.state.in_(PARKED)))
            for ti in parked[who % 3 :][:1]:
                ti.prepare_db_for_next_try(tx.session)
                ti.state, ti.end_date, ti.next_method = state, tx.now, None

    @rule()
    def the_probe_passes(self):
        with self.stage.begin() as tx:
            for block in tx.all(select(Block).where(Block.watching, Block.ended_at.is_(None))):
                tx.airflow.wake(block.node.address)
        self.let_pass(11, probes_pass=True)

    @rule(age=st.integers(0, 30))
    def a_request_arrives_again(self, age):
        with self.stage.begin() as tx:
            plans.lock(tx, tx.airflow.run(*RUN))  # Any request lets the ledger notice a clear.
        before = self.snapshot()
        with suppress(p.Refusal), self.stage.begin() as tx:
            commands.apply(tx, *self.sent[-1 - age % len(self.sent)])
        assert self.snapshot() == before

    @rule(
        who=anyone,
        what=st.sampled_from(["resume", "answer", "fail", "clear", "budget", "suspend", "lift", "cancel"]),
    )
    def a_person_acts(self, who, what):
        with suppress(p.Refusal), self.stage.begin() as tx:
            waiting = tx.all(select(Block).where(Block.ended_at.is_(None)))
            block = waiting[who % len(waiting)] if waiting else None
            if what == "answer":
                self.answer_all(tx)
            elif what == "resume" and block:
                self.resume(tx, block)
            elif what == "fail" and block:
                actions.fail_block(tx, block, "person")
            elif what == "clear" and (address := (*RUN, "work", who % 3)) not in self.workers:
                tx.airflow.clear(*RUN, [address[2:]])
                del self.retried[address]
            elif what == "budget":
                actions.add_retries(tx, *RUN, 1, "person")
                self.added += 1
            elif what == "suspend":
                actions.suspend(tx, *RUN, "person")
            elif what == "lift":
                self.lift_suspension(tx)
            elif what == "cancel" and who == 1:
                actions.cancel(tx, *RUN, "person")

    def resume(self, tx, block):
        actions.resume_block(tx, block, "person")
        self.added += 1

    def lift_suspension(self, tx):
        if tx.session.scalar(select(Plan.suspended_by)) and not tx.airflow.run(*RUN).has_ended:
            actions.resume_plan(tx, *RUN, "person")

    def answer_all(self, tx):
        for block in tx.all(select(Block).where(Block.ended_at.is_(None))):
            actions.lock_node(tx, block)  # The watchdog may not have seen a clear yet.
        Approve().take(tx, *RUN)
        for effect in tx.all(select(Effect)):
            if effects.needs_person(effect):
                settling.settle_effect(tx, effect, happened=False, actor="person")
                self.out_there[effect.name].clear()
        with suppress(p.Refusal):
            Signal("go").take(tx, *RUN)

    # What must hold.

    def snapshot(self):
        with self.stage.begin() as tx:
            tables = (Plan, Node, Block, Cause, Effect, Message)
            return [tx.session.execute(select(table.__table__)).all() for table in tables]

    @invariant()
    def no_budget_is_overspent(self):
        rules, budget = self.declaration.node, self.declaration.plan.retry_budget
        assert max(self.retried.values(), default=0) <= rules.attempts - 1 + self.added
        assert budget is None or self.retried.total() <= budget + self.added

    def check_that_ended_tasks_have_no_block(self):
        with self.stage.begin() as tx:
            for block in tx.all(select(Block).where(Block.ended_at.is_(None))):
                assert not tx.airflow.task(block.node.address).has_ended, block.message

    def check_that_due_messages_were_handed_out(self):
        with self.stage.begin() as tx:
            late = Message.due_at < tx.now - MINUTE
            if tx.session.scalar(select(Plan.stop)):
                # Its tasks get no last launch, so their letters wait for the Dag's next run or the fallback.
                late &= Message.kind.in_(["blocked", "escalated"])
            assert [(each.kind, each.note) for each in tx.all(select(Message).where(late))] == []

    def see_it_through(self):
        """With the trouble over and people answering, all tasks end, long before any fallback timer."""
        for round in range(22):
            for worker in list(self.workers.values()):
                self.finish(worker)
            self.let_pass(25)
            if self.stage.scheduler.runs()[RUN[1]] != "running":
                break
            if round >= 4:
                self.check_that_ended_tasks_have_no_block()
                self.check_that_due_messages_were_handed_out()
                self.do_what_is_asked_of_people()
        else:
            raise AssertionError(f"Nothing wakes a waiter: {self.snapshot()}")
        self.let_pass(120)
        self.check_that_due_messages_were_handed_out()
        with self.stage.begin() as tx:
            assert tx.all(select(Block.message).where(Block.ended_at.is_(None))) == []
            assert tx.all(select(Cause.message).where(Cause.closed_at.is_(None))) == []

    def do_what_is_asked_of_people(self):
        with self.stage.begin() as tx:
            self.answer_all(tx)
            self.lift_suspension(tx)
            for block in tx.all(select(Block).where(Block.ended_at.is_(None), Block.waiting)):
                if block.manual or block.cause.kind == "credential":
                    with suppress(p.Refusal):
                        self.resume(tx, block)

    def teardown(self):
        with self.cleanup:
            if self.has_begun:
                self.see_it_through()


TestLedger = Ledger.TestCase
TestLedger.settings = settings(max_examples=int(os.environ.get("TEST_EXAMPLES", 8)), stateful_step_count=25)
