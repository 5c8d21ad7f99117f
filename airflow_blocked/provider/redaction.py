"""Keeping secrets out of what a worker or a triggerer sends."""

from __future__ import annotations

from airflow.sdk._shared.secrets_masker import redact

from airflow_blocked.core.text import MAX_MESSAGE, hide_secrets, storable


def safe_text(text: str, limit: int = MAX_MESSAGE) -> str:
    """Redacted here, because only this process knows its secrets; then cut, so that none is cut in half."""
    return storable(hide_secrets(str(redact(text))[: limit * 10]), limit)


def without_known_secrets(text: str, limit: int) -> str:
    """For text that a person must read whole: what only looks like a secret may be the point of it."""
    return storable(str(redact(text)), limit)
