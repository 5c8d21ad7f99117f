"""PyGithub."""

from __future__ import annotations

from datetime import datetime
from typing import Any

from airflow_blocked.classify import meanings
from airflow_blocked.classify.introspection import class_names
from airflow_blocked.classify.meanings import Finding, Rules
from airflow_blocked.classify.status import (
    by_status,
)


def _github_error(error: Any, now: datetime) -> Finding:
    # A rate limit can be a 403, and a secondary one can come with no header to say so.
    throttled = "github.RateLimitExceededException" in class_names(error)
    return by_status(
        error.status, now, headers=error.headers, means=meanings.THROTTLED if throttled else None
    )


RULES: Rules = {"github.GithubException": _github_error}
