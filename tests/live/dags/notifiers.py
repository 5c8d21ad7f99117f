from airflow.providers.slack.notifications.slack_webhook import SlackWebhookNotifier
from airflow.providers.smtp.notifications.smtp import SmtpNotifier
from airflow.sdk import DAG, task

from airflow_blocked import Blocked, Escalation

notify = [
    SlackWebhookNotifier(slack_webhook_conn_id="chat", text="{{ blocked.text }}"),
    SmtpNotifier(
        to="oncall@example.com", smtp_conn_id="mail", subject="{{ blocked.title }}: {{ blocked.message }}"
    ),
]

with DAG("real_notifiers"):

    @task.blockable(escalation=Escalation("payments", "30m", notify))
    def work():
        raise Blocked("policy_guardrail", "{{ 6 * 7 }} <!channel> <script>x</script>\nBcc: other@example.com")

    work()
