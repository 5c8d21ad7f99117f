"""Waiting for a Connection or a Variable."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Iterable
from typing import Any

from airflow.triggers.base import BaseTrigger, TriggerEvent

from airflow_blocked.core import values
from airflow_blocked.core.values import Duration
from airflow_blocked.core.verdict import Credential
from airflow_blocked.provider import secrets


class CredentialTrigger(BaseTrigger):
    """
    Fires when the named Connections and Variables all exist.

    :param changed: Fire instead when any of them appears, changes or goes, after the task defers.
    :param interval: The time between two looks.
    :param baseline: A hash of the values at the time of deferral. The trigger sets it.
    """

    def __init__(
        self,
        connections: str | Iterable[str] = (),
        variables: str | Iterable[str] = (),
        changed: bool = False,
        interval: Duration = "5s",
        baseline: str | None = None,
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.connections: list[str] = sorted(values.several(connections))
        self.variables: list[str] = sorted(values.several(variables))
        if not self.connections and not self.variables:
            raise ValueError("CredentialTrigger needs at least one name in connections or variables.")
        self.changed = changed
        self.interval = values.duration("interval", interval).total_seconds()
        self.baseline = baseline

    def __repr__(self) -> str:
        return f"<CredentialTrigger {', '.join(map(str, self._credentials))}>"

    @property
    def _credentials(self) -> list[Credential]:
        connections = [Credential("connection", name) for name in self.connections]
        return connections + [Credential("variable", name) for name in self.variables]

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{__name__}.CredentialTrigger", {
            "connections": self.connections,
            "variables": self.variables,
            "changed": self.changed,
            "interval": self.interval,
            "baseline": self.baseline or (secrets.hash_values(self._credentials) if self.changed else None),
        }

    async def run(self) -> AsyncIterator[TriggerEvent]:
        while not await asyncio.to_thread(self._is_met):
            await asyncio.sleep(self.interval)
        yield TriggerEvent({"status": "success"})

    def _is_met(self) -> bool:
        if self.changed:
            return secrets.hash_values(self._credentials) != self.baseline
        return all(secrets.value_of(credential) is not None for credential in self._credentials)
