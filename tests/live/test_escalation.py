import email
import email.policy
import json
import threading
from datetime import datetime

import pytest
from aiosmtpd.controller import Controller

from harness.service import Answer, throttled
from harness.waiting import free_port


def events(service, name):
    return [json.loads(call.body) for call in service.calls(f"/{name}")]


def kinds(service, name):
    return [event["kind"] for event in events(service, name)]


def when(line):
    return datetime.fromisoformat(line["at"].replace("Z", "+00:00"))


def test_the_sla_runs_on_through_a_crash(airflow, start, service):
    service.script("/work", throttled(20), Answer(body="die"), throttled(3600), 200)
    run = start("escalating")
    run.until(lambda: service.calls("/boss"), "the escalation")
    (first,), (second,) = events(service, "team"), events(service, "boss")
    assert (first["kind"], first["owner"], first["level"], first["next_owner"]) == (
        "blocked",
        "team",
        1,
        "boss",
    )
    assert (second["kind"], second["owner"], second["cause"]) == ("escalated", "boss", first["cause"])
    assert first["checkpoint"]["blocked_reason"] == "external_rate_limit"
    assert first["link"].startswith(airflow.stack.url)
    history = {line["kind"]: line for line in run.show("work")["history"]}
    assert (when(history["escalated"]) - when(history["blocked"])).total_seconds() >= 60
    assert second["since"] == first["since"]

    run.until(lambda: len(service.calls("/work")) == 3, "the block after the crash")
    run.wait_parked()
    airflow.cli("resume", first["cause"])
    assert run.wait() == "success"
    assert (kinds(service, "team"), kinds(service, "boss")) == (
        ["blocked", "cleared"],
        ["escalated", "cleared"],
    )


@pytest.mark.everywhere
def test_an_acknowledged_block_passes_to_nobody(airflow, start, service):
    service.script("/work", throttled(75), 200)
    run = start("escalating")
    (event,) = run.until(lambda: events(service, "team"), "the message")
    airflow.cli("ack", event["cause"])
    with pytest.raises(SystemExit, match="already acknowledged"):
        airflow.cli("ack", event["cause"])
    assert run.wait() == "success"
    assert service.calls("/boss") == []
    assert [line["kind"] for line in run.show("work")["history"] if line["actor"]] == ["ack"]


def test_nobody_is_paged_about_the_block_of_a_failed_run(airflow, start, service):
    service.script("/work", throttled(3600))
    run = start("quiet_at_first")
    run.wait_parked()
    cause = run.blocks()[0]["cause"]
    airflow.rest("PATCH", run.path, {"state": "failed"})
    run.until(lambda: airflow.blocked("show", cause)["ended_at"], "the cause to close")
    assert airflow.sql("select escalate_at from blocked_cause where id = :id", id=int(cause[1:])) == [(None,)]
    assert service.calls("/team") == []


def test_a_short_block_and_a_retry_page_nobody(start, service):
    service.script("/work", throttled(1), 500, 200)
    assert start("quiet_at_first").wait() == "success"
    assert service.calls("/team") == []


def test_a_hundred_tasks_send_one_message_a_level(airflow, start, service):
    service.script("/work", 503)
    run = start("many_behind_one")
    run.wait_parked(99)
    run.until(lambda: service.calls("/boss"), "the escalation")
    airflow.cli("cancel", *run.ids)
    assert run.wait() == "failed"
    assert (kinds(service, "team"), kinds(service, "boss")) == (["blocked"], ["escalated"])


@pytest.mark.parametrize("trouble", ["raises", "hangs"])
def test_a_broken_notifier_is_shown_and_retried_and_harms_nothing(airflow, start, service, trouble):
    mended = threading.Event()
    service.script("/team", lambda call: 200 if mended.wait(600 if trouble == "hangs" else 0) else 500)
    service.script("/work", throttled(3600), 200)
    run = start("two_notifiers")
    run.wait_parked()
    assert "page " in run.until(lambda: run.show("work")["undelivered"], "the failure to show")[0]
    mended.set()
    run.until(lambda: not run.show("work")["undelivered"], "the retry")
    assert len({event["id"] for event in events(service, "team")}) == 1
    assert len(service.calls("/async")) == 1
    assert run.tries() == {1}


def test_the_nearest_escalation_hears_of_a_failure(start, service):
    service.script("/work", 400)
    assert start("nearest").wait() == "failed"
    (event,) = events(service, "team")
    assert (event["kind"], event["owner"]) == ("failed", "node")
    assert "must replay" in event["text"]
    assert service.calls("/boss") == []


def test_a_spent_budget_is_escalated(start, service):
    service.script("/work", 500)
    assert start("out_of_budget").wait() == "failed"
    assert kinds(service, "team") == ["budget_spent"]


def test_an_escalation_made_in_the_body_is_told_later_too(start, service):
    run = start("own_escalation")
    (event,) = run.until(lambda: events(service, "team"), "the message")
    assert event["owner"] == "made"


def test_with_a_notifier_an_adopted_task_waits_for_a_person(airflow, start, service):
    service.script("/work", 503, 200)
    run = start("adopted_and_heard")
    run.wait_parked()
    (block,) = run.blocks()
    assert (block["reason"], block["next_check_at"]) == ("external_service_unavailable", None)
    assert (len(service.calls("/send")), kinds(service, "team")) == (1, ["blocked"])
    airflow.cli("resume", block["id"])
    assert run.wait() == "success"
    assert len(service.calls("/send")) == 2


class Mailbox:
    def __init__(self):
        self.mails = []

    async def handle_DATA(self, server, session, envelope):
        self.mails.append(
            (envelope.rcpt_tos, email.message_from_bytes(envelope.content, policy=email.policy.default))
        )
        return "250 OK"


def test_real_notifiers_get_a_message_to_act_on_in_which_text_stays_text(airflow, start, service):
    mailbox = Mailbox()
    smtp = Controller(mailbox, hostname="127.0.0.1", port=free_port(), server_hostname="localhost")
    smtp.start()
    try:
        plain = json.dumps({"disable_ssl": True, "disable_tls": True, "from_email": "airflow@example.com"})
        airflow.connect("mail", smtp.port, conn_type="smtp", extra=plain)
        airflow.connect("chat", 1, conn_type="slackwebhook", password=f"{service.url}/slack")
        run = start("real_notifiers")
        run.wait_parked()
    finally:
        smtp.stop()
    (block,) = run.blocks()
    (chat,) = events(service, "slack")
    assert "{{ 6 * 7 }} &lt;!channel&gt; &lt;script&gt;" in chat["text"]
    assert f"airflow blocked resume {block['cause']}" in chat["text"]
    assert "Owner: payments." in chat["text"]

    ((recipients, mail),) = mailbox.mails
    assert (recipients, mail["Bcc"]) == (["oncall@example.com"], None)
    assert mail["Subject"].startswith("Blocked: real_notifiers.work (policy_guardrail): {{ 6 * 7 }}")
    assert "{{ 6 * 7 }} &lt;!channel&gt; &lt;script&gt;" in mail.get_body().get_content()
