"""Release 0.1.0 parks tasks half way, and the checkout migrates and finishes them."""

import pytest

from harness.service import Answer, throttled
from harness.upgrade import extract

pytestmark = pytest.mark.xdist_group("upgrade")

# It outlasts the test, so the task stays parked until it is resumed.
LATER = throttled(3600)
QUESTION, GUARDRAIL = "human_approval_required", "policy_guardrail"
OUTAGE = "external_service_unavailable"
QUOTE = "Quote(source='quote#1', price=Decimal('9.90'), days=(datetime.date(2026, 1, 2),))"


def start_until(story, dag_id, what, **conf):
    story.refusals = {what: LATER}
    run = story.start(dag_id, **conf)
    return run, story.parks_at(run, what)


def go_on_until(story, run, block, what):
    story.refusals = {what: LATER}
    story.resume(block)
    return story.parks_at(run, what)


def finish(story, run, block):
    story.refusals = {}
    story.resume(block)
    story.ends(run)


def settle(story, run, **verdict):
    (effect,) = [each for each in story.effects(run) if each["needs_person"]]
    story.ledger("POST", f"/effects/{effect['id']}/settle", verdict)


def questions_asked(story, run):
    return [wait["id"] for wait in story.plan(run, "/tasks/work")["waits"] if wait["reason"] == QUESTION]


def test_no_step_is_paid_again(story):
    run, block = start_until(story, "steps", "half whole")
    assert story.served() == [
        *("plain", "equal", "equal", "done part", "done whole", "stock north tea", "stock south tea"),
        *("translate fr tea", "translate de tea", "local 1", "quote", "customer", "offer 9.90 new"),
        "half part",
    ]

    story.upgrade()
    # The last launch replays steps that both versions have written.
    block = go_on_until(story, run, block, "gate")
    assert story.served() == ["half whole", "equal"]
    finish(story, run, block)
    assert story.served() == ["gate", "equal"]
    assert run.xcom("work") == [
        *("plain#1", "equal#1", "equal#2", "done part#1", "done whole#1"),
        *("stock north tea#1", "stock south tea#1", "translate fr tea#1", "translate de tea#1", "local 1#1"),
        *("offer 9.90 new#1", "half part#1", "half whole#1", "equal#3", "gate#1", "equal#4"),
        *(QUOTE, "Customer(source='customer#1', tags={'new'})"),
    ]


def test_a_task_with_xcom_and_object_arguments_keeps_its_steps(story):
    run, block = start_until(story, "arguments", "gate")
    assert story.served() == ["order", "tax order#1 reduced eu"]

    story.upgrade()
    finish(story, run, block)
    assert story.served() == ["gate"]
    assert run.xcom("work") == ["tax order#1 reduced eu#1", "gate#1", run.run_id]


def test_a_loop_goes_on_from_its_cursor_and_can_block_again(story):
    run, block = start_until(story, "cursor", "gate 2")
    assert story.served() == [
        "opening",
        *("ticket", "pay 0 ticket#1", "gate 0"),
        *("ticket", "pay 1 ticket#2", "gate 1"),
        *("ticket", "pay 2 ticket#3"),
    ]

    story.upgrade()
    block = go_on_until(story, run, block, "gate 3")
    assert story.served() == ["gate 2", "ticket", "pay 3 ticket#4"]
    finish(story, run, block)
    assert story.served() == ["gate 3", "ticket", "pay 4 ticket#5", "gate 4"]
    assert run.xcom("work") == "opening#1"


def test_the_receipts_of_a_plan_hold(story):
    run, block = start_until(story, "receipts", "gate")
    made = ["pay rest 90", "reserve north tea 2", "mail billing ann", "accept 9.90 30"]
    assert story.served() == ["pay deposit 10", *made]

    story.upgrade()
    finish(story, run, block)
    assert story.served() == ["gate", "pay tip 5"]
    assert run.xcom("work") == [f"{what}#1" for what in (*made, "pay deposit 10", "pay tip 5")]
    assert [effect["status"] for effect in story.effects(run)] == ["confirmed"] * 6


def test_the_receipts_of_a_dag_hold_for_new_runs_too(story):
    run, block = start_until(story, "for_good", "gate", gift="mug")
    assert story.served() == ["welcome ann mug", "enrol ann"]

    story.upgrade()
    # The new run comes first, so it meets the receipts just as the release left them.
    story.refusals = {}
    story.ends(new := story.start("for_good", gift="mug"))
    finish(story, run, block)
    assert new.xcom("work") == ["welcome ann mug#1", "enrol ann#1", "gate#1"]
    assert run.xcom("work") == ["welcome ann mug#1", "enrol ann#1", "gate#2"]
    assert story.served() == ["gate", "gate"]


def test_an_old_receipt_is_not_given_for_other_input(story):
    story.ends(story.start("other_gift", gift="mug"))
    assert story.served() == ["welcome ann mug"]

    story.upgrade()
    story.parks(story.start("other_gift", gift="car"), GUARDRAIL, "welcome")
    assert story.served() == []


def test_an_effect_inside_a_step_is_not_repeated(story):
    run, block = start_until(story, "effect_in_step", "confirm 2")
    assert story.served() == ["price 1", "pay 1 price 1#1", "confirm 1", "price 2", "pay 2 price 2#1"]

    story.upgrade()
    finish(story, run, block)
    assert story.served() == ["confirm 2"]
    assert run.xcom("work") == ["pay 1 price 1#1#1", "confirm 1#1", "pay 2 price 2#1#1", "confirm 2#1"]


@pytest.mark.parametrize(
    ("verdict", "made", "result"),
    [
        (["--happened", "--result", '"by hand"'], [], "by hand"),
        (["--not-happened"], ["pay 1 price#1"], "pay 1 price#1#1"),
    ],
    ids=["happened", "not_happened"],
)
def test_a_person_settles_an_old_doubt(story, verdict, made, result):
    story.refusals = {"pay 1 price#1": Answer(500)}
    run = story.start("doubt")
    story.parks(run, GUARDRAIL)
    (effect,) = story.effects(run)
    assert (effect["status"], story.served()) == ("in_doubt", ["price"])

    story.upgrade()
    story.refusals = {}
    assert [(each["id"], each["status"]) for each in story.effects(run)] == [(effect["id"], "in_doubt")]
    story.airflow.cli("effects", effect["id"], *verdict)
    story.ends(run)
    assert story.served() == [*made, "pay 2 20"]
    assert len(story.calls("pay 1 price#1")) == 1 + len(made)
    assert run.xcom("work") == [result, "pay 2 20#1"]


def test_an_idempotent_effect_in_doubt_is_sent_again_with_the_same_key(story):
    story.refusals = {"charge 1 price#1": Answer(503, headers=LATER.headers)}
    run = story.start("idempotent")
    block = story.parks(run, OUTAGE)
    assert ([effect["status"] for effect in story.effects(run)], story.served()) == (["in_doubt"], ["price"])

    story.upgrade()
    finish(story, run, block)
    assert story.served() == ["charge 1 price#1", "charge 2 20"]
    first, again, other = (c.query["key"] for c in story.service.calls("/do") if c.method == "POST")
    assert first == again != other
    assert run.xcom("work") == ["charge 1 price#1#1", "charge 2 20#1"]


@pytest.mark.parametrize(
    ("happened", "paid"),
    [(True, ["pay 1 100"]), (False, ["pay 1 100", "pay 1 900"])],
    ids=["same", "separate"],
)
def test_a_ruling_on_a_conflict_stands(story, happened, paid):
    story.refusals = {"gate": LATER}
    run = story.start("conflict")
    story.parks(run, GUARDRAIL)
    settle(story, run, happened=happened)
    block = story.parks_at(run, "gate")
    assert story.served() == paid

    story.upgrade()
    finish(story, run, block)
    assert story.served() == ["gate"]
    assert run.xcom("work") == ["pay 1 100#1", f"{paid[-1]}#1", "gate#1"]


def test_a_person_rules_on_an_old_conflict_once(story):
    run = story.start("conflict")
    story.parks(run, GUARDRAIL)
    assert story.served() == ["pay 1 100"]

    story.upgrade()
    settle(story, run, happened=False)
    story.ends(run)
    assert story.served() == ["pay 1 900", "gate"]
    assert run.xcom("work") == ["pay 1 100#1", "pay 1 900#1", "gate#1"]


def test_no_question_is_asked_twice(story):
    run = story.start("questions")
    story.approve(answered := story.parks(run, QUESTION, "Spend price#1?"), "go ahead")
    still_open = story.parks(run, QUESTION, "Launch?")
    assert story.served() == ["price", "pay 1 price#1"]
    request = f"{run.path}/taskInstances/work/-1/hitlDetails"
    yes, _ = story.airflow.rest("GET", request)["options"]

    story.upgrade()
    # The person answers in Airflow's Required Actions, on a form that the release made.
    story.airflow.rest("PATCH", request, {"chosen_options": [yes]})
    story.ends(run)
    assert story.served() == ["pay 2 20"]
    assert run.xcom("work") == ["admin", "go ahead", "pay 1 price#1#1", "admin", "pay 2 20#1"]
    assert questions_asked(story, run) == [answered["id"], still_open["id"]]


@pytest.mark.parametrize("answered", [False, True], ids=["open", "answered"])
def test_each_round_of_a_loop_has_one_approval_of_its_own(story, answered):
    story.refusals = {"gate 1": LATER}
    run = story.start("approval_rounds")
    story.approve(first := story.parks(run, QUESTION), "first")
    second = story.parks(run, QUESTION)
    if answered:
        story.approve(second, "second")
        block = story.parks_at(run, "gate 1")
    assert story.served() == ["gate 0", "pay 0 first"]

    story.upgrade()
    story.refusals = {}
    if answered:
        story.resume(block)
    else:
        story.approve(second, "second")
    third = story.parks(run, QUESTION)
    assert story.served() == ["gate 1", "pay 1 second"]
    story.approve(third, "third")
    story.ends(run)
    assert story.served() == ["gate 2", "pay 2 third"]
    assert questions_asked(story, run) == [first["id"], second["id"], third["id"]]


def test_old_signals_are_kept_and_an_old_wait_hears_a_new_one(story):
    run = story.start("signals")
    story.signal(run, "early", {"number": 1})
    story.signal(run, "kept", ["unread"])
    story.parks(run, "missing_input", "late")
    assert story.served() == ["price"]

    story.upgrade()
    story.signal(run, "late", "at last")
    story.ends(run)
    assert story.served() == []
    assert run.xcom("work") == [{"number": 1}, "price#1", "at last", ["unread"]]


def test_a_parked_probe_frees_the_waiters_of_a_breaker(story):
    def breaker():
        rows = story.ledger("GET", "/dependencies")["dependencies"]
        return next((row["breaker"], row["waiting"]) for row in rows if row["name"] == "vendor")

    story.airflow.connect("vendor", story.service.port)
    story.service.script("/health", 503)
    story.refusals = {"vendor 1": Answer(503)}
    story.parks(first := story.start("breaker", orders=[1]), OUTAGE)
    story.parks(second := story.start("breaker", orders=[2, 3]), OUTAGE)
    story.until(lambda: breaker() == ("open", 3), "all three to wait")
    story.until(lambda: story.service.calls("/health"), "the probe to run")
    assert story.served() == ["price 1", "pay 1 price 1#1"]

    story.upgrade()
    probes = len(story.service.calls("/health"))
    story.until(lambda: len(story.service.calls("/health")) > probes, "the probe to run again")
    assert breaker() == ("open", 3)
    story.refusals = {}
    story.service.script("/health", 200)
    story.ends(first)
    story.ends(second)
    assert sorted(story.served()) == [
        *("pay 2 price 2#1", "pay 3 price 3#1", "price 2", "price 3"),
        *("vendor 1", "vendor 2", "vendor 3"),
    ]
    assert len(story.calls("vendor 1")) == 2
    assert first.xcom("work", map_index=0) == ["pay 1 price 1#1#1", "vendor 1#1"]
    assert breaker() == ("closed", 0)


def test_a_second_generation_keeps_its_state_its_receipts_and_its_spending(story):
    story.refusals = {"gate 2": LATER}
    story.ends(first := story.start("generations"))
    block = story.parks_at(second := story.generation(first, 2), "gate 2")
    assert story.served() == ["quote", "pay fee 10", "think 1", "gate 1", "pay deposit 50", "think 2"]

    story.upgrade()
    finish(story, second, block)
    story.ends(third := story.generation(first, 3))
    assert story.served() == ["gate 2", "think 3", "gate 3"]
    assert third.xcom("work") == ["pay fee 10#1", "think 3#1", "pay deposit 50#1", QUOTE]
    assert float(story.plan(third)["budget"]["spent"]["usd"]) == 3


def test_old_effects_are_undone_when_their_plan_fails(story):
    run, block = start_until(story, "saga", "gate")
    assert story.served() == ["book flight", "book hotel"]

    story.upgrade()
    story.refusals = {"confirm": Answer(400)}
    story.resume(block)
    story.ends(run, "failed")
    assert story.served() == [
        "gate",
        "book car",
        "cancel car 30: book car#1",
        "cancel hotel 80: book hotel#1",
        "cancel flight Decimal('99.50'): book flight#1",
    ]
    assert [effect["status"] for effect in story.effects(run)] == ["undone"] * 3


def test_a_missing_release_is_said_plainly(tmp_path):
    with pytest.raises(RuntimeError, match="git fetch --unshallow"):
        extract("0" * 40, tmp_path)
