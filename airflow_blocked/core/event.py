"""The one event that notifiers are given."""

from __future__ import annotations

from datetime import datetime, timedelta
from html import escape
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from airflow_blocked.core.checkpoint import Checkpoint
from airflow_blocked.core.states import Reason
from airflow_blocked.core.text import moment, one_line, plural, span

Kind = Literal["blocked", "escalated", "cleared", "budget_spent", "failed"]


def as_text(text: str) -> str:
    """One line in which neither Slack nor HTML finds markup: the two escape alike."""
    return escape(one_line(" ".join(text.split())), quote=False)


class BlockEvent(BaseModel):
    """A message about one cause, however many tasks wait for it."""

    model_config = ConfigDict(frozen=True)

    id: str = Field(description="The same at every delivery of this message. Use it to drop repeats.")
    kind: Kind = Field(description="Why it is sent.")
    cause: str | None = Field(description="The cause's id, for `airflow blocked`. Null for a failure.")
    subject: str = Field(description="What is waited for, or the task that failed.")
    reason: Reason | None = Field(description="Why the tasks are blocked. Null for a plain failure.")
    message: str = Field(description="The error, the question or the author's words, redacted.")
    owner: str = Field(description="Who answers for it now.")
    level: int = Field(description="Their place in the escalation, from 1.")
    next_owner: str | None = Field(description="Whom it passes to if nobody acknowledges it.")
    waiting: int = Field(description="How many tasks wait.")
    tasks: list[str] = Field(description="The first 20 of them, as `dag_id/run_id/task_id`.")
    since: datetime = Field(description="When the first of them blocked.")
    blocked_for: timedelta = Field(description="The time since then.")
    sla_at: datetime | None = Field(description="When the owner's SLA runs out.")
    resume_condition: str = Field(description="What would let them go on.")
    checkpoint: Checkpoint | None = Field(description="The checkpoint of one of them.")
    commands: list[str] = Field(description="Commands that would settle it.")
    link: str = Field(description="Where to look in the Airflow UI.")
    title: str = Field(default="", description="One line, fit for the subject of a mail.")
    text: str = Field(default="", description="The whole message, with `&`, `<` and `>` escaped, for chat.")
    html: str = Field(default="", description="The whole message, for the body of a mail.")

    def worded(self) -> BlockEvent:
        verb = self.kind.replace("_", " ").capitalize()
        title = f"{verb}: {self.subject}" + (f" ({self.reason})" if self.reason else "")
        lines = [as_text(line) for line in (title, self.message, *self._details())]
        link = escape(self.link)
        html = f'<p><b>{lines[0]}</b></p><p>{"<br>".join(lines[1:])}</p><p><a href="{link}">{link}</a></p>'
        text = "\n".join([*lines, as_text(self.link)])
        return self.model_copy(
            update={"title": one_line(" ".join(title.split())), "text": text, "html": html}
        )

    def _details(self) -> list[str]:
        if self.kind == "cleared":
            return [f"It lasted {span(self.blocked_for)}."]
        commands = [f"To act: {' | '.join(self.commands)}"] if self.commands else []
        if self.cause is None:
            return [self.resume_condition, f"Owner: {self.owner}.", *commands]
        named = ", ".join(self.tasks[:3]) + (f" and {self.waiting - 3:,} more" if self.waiting > 3 else "")
        sla = f" The SLA ends at {moment(self.sla_at)}" if self.sla_at else ""
        then = f", and then it passes to {self.next_owner}." if self.next_owner else "." * bool(sla)
        return [
            f"{plural(self.waiting, 'task')} blocked for {span(self.blocked_for)}: {named}",
            f"Goes on when {self.resume_condition}.",
            f"Owner: {self.owner}.{sla}{then}",
            *commands,
        ]

    def for_templates(self) -> BlockEvent:
        """With every text safe to put in a chat message, a page or a mail header."""
        texts = ("subject", "message", "owner", "resume_condition", "title")
        safe = {name: as_text(getattr(self, name)) for name in texts}
        return self.model_copy(update={**safe, "tasks": list(map(as_text, self.tasks))})
