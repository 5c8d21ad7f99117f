"""Filling in a template. Jinja escapes every value, so users' text stays text."""

from __future__ import annotations

from datetime import timedelta
from typing import Any
from urllib.parse import quote, urlencode

from airflow.configuration import conf
from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from airflow_blocked.core.links import Links, run_path
from airflow_blocked.core.states import NodeState, Reason
from airflow_blocked.core.text import moment, plural, span, storable, task_label
from airflow_blocked.web import assets
from airflow_blocked.web.visitor import Visitor

REASONS = {
    Reason.MISSING_INPUT: "Missing input",
    Reason.UPSTREAM_DEPENDENCY: "Upstream dependency",
    Reason.EXTERNAL_RATE_LIMIT: "Rate limit",
    Reason.EXTERNAL_SERVICE_UNAVAILABLE: "Service unavailable",
    Reason.RESOURCE_CAPACITY: "No capacity",
    Reason.HUMAN_APPROVAL_REQUIRED: "Approval required",
    Reason.CREDENTIAL_OR_PERMISSION_MISSING: "Credential or permission",
    Reason.POLICY_GUARDRAIL: "Policy guardrail",
    Reason.NON_RETRYABLE_ERROR: "Non-retryable error",
}
_LEAST_REFRESH_SECONDS = 3


def _readable(text: object) -> object:
    """A control character could hide or reorder the words around it, so it is spelled out."""
    if type(text) is not str or text.isprintable():
        return text
    return "".join(c if c.isprintable() or c.isspace() else c.encode("unicode_escape").decode() for c in text)


_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_readable,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters.update(
    span=lambda length: span(timedelta(seconds=round(length.total_seconds()))),
    moment=moment,
    plural=plural,
    cut=storable,
    words=lambda name: str(name).replace("_", " ").capitalize(),
    segment=lambda text: quote(text, safe=""),
)
_templates.globals.update(
    REASONS=REASONS, STATES=list(NodeState), task_label=task_label, run_path=run_path, timedelta=timedelta
)


def render(
    request: Request, template: str, visitor: Visitor | None, status: int = 200, **values: Any
) -> HTMLResponse:
    def with_query(**changes: object) -> str:
        return "?" + urlencode({name: v for name, v in {**request.query_params, **changes}.items() if v})

    page = _templates.get_template(template).render(
        links=Links(request.scope["root_path"].removesuffix("/blocked")),
        version=assets.VERSION,
        refresh=max(conf.getint("api", "auto_refresh_interval"), _LEAST_REFRESH_SECONDS),
        visitor=visitor,
        now=visitor and visitor.tx.now,
        status=status,
        with_query=with_query,
        **{"in_tab": False, **values},
    )
    return HTMLResponse(page, status)
