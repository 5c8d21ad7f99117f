"""Who answers for a cause, and by when."""

from __future__ import annotations

from datetime import timedelta

from airflow_blocked.core import pacing
from airflow_blocked.core.rules import Chain
from airflow_blocked.ledger.tables import Cause
from airflow_blocked.ledger.transaction import Transaction


def join(tx: Transaction, cause: Cause, chain: Chain | None, *, needs_person: bool) -> None:
    """A node has blocked on ``cause``. The first escalation that reaches anyone is the cause's."""
    if chain and (not cause.chain or (chain.heard and not cause.chain.heard)):
        cause.chain, cause.owner = chain, chain.levels[0].owner
    cause.needs_person = cause.needs_person or needs_person
    if cause.chain:
        at_once = cause.needs_person or not cause.chain.heard
        quiet = timedelta(0) if at_once else cause.chain.notify_after
        cause.sla_at = cause.opened_at + quiet + cause.chain.levels[0].sla
    else:
        cause.sla_at = cause.opened_at + pacing.default_sla(cause.needs_person)
