"""What ``airflow blocked doctor`` checks. It sees the database, and the configuration of this machine."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

from airflow import plugins_manager
from airflow.configuration import conf
from airflow.sdk.module_loading import import_string
from pydantic import BaseModel
from sqlalchemy import func, select
from sqlalchemy.exc import SQLAlchemyError

from airflow_blocked.core.protocol import Refusal
from airflow_blocked.core.settings import Settings
from airflow_blocked.core.text import hide_secrets, plural
from airflow_blocked.ledger.tables import Message
from airflow_blocked.ledger.transaction import Transaction
from airflow_blocked.provider import database, settings
from airflow_blocked.provider.backend import LedgerCommands
from airflow_blocked.provider.plugin import BlockedPlugin

Status = Literal["ok", "warning", "error"]


class Finding(BaseModel):
    check: str
    status: Status
    finding: str
    fix: str | None = None


def _check(name: str, holds: object, good: str, bad: str, fix: str, level: Status = "error") -> Finding:
    if holds:
        return Finding(check=name, status="ok", finding=good)
    return Finding(check=name, status=level, finding=bad, fix=fix)


def _failed(name: str, error: Exception, fix: str) -> Finding:
    text = hide_secrets(str(error).partition("\n")[0])
    return Finding(check=name, status="error", finding=text, fix=fix)


def findings() -> Iterator[Finding]:
    yield _backend()
    loaded = any(
        plugin["name"] == BlockedPlugin.name for plugin in plugins_manager.get_plugin_info(["source"])
    )
    yield _check(
        "plugin",
        loaded,
        "Airflow has loaded it.",
        "Airflow has not loaded it, so there is no page, watchdog or listener.",
        "Install airflow-blocked here again. `airflow plugins -v` shows why it failed.",
    )
    try:
        options = settings.read()
    except Exception as error:
        yield _failed("settings", error, "Correct it in the [blocked] section.")
        return
    yield from _settings(options)
    try:
        with database.begin() as tx:
            yield Finding(check="migration", status="ok", finding="The tables are up to date.")
            yield from _processes(tx)
    except Refusal:
        bad = "The tables are missing or out of date."
        yield Finding(check="migration", status="error", finding=bad, fix="Run `airflow db migrate`.")
    except SQLAlchemyError as error:
        yield _failed("migration", error, "Check [database] sql_alchemy_conn with `airflow db check`.")


def _backend() -> Finding:
    name = conf.get("state_store", "backend")
    try:
        backend = import_string(name)
    except Exception as error:
        return _failed("backend", error, "Correct [state_store] backend, or leave it unset.")
    bases = backend.__mro__ if isinstance(backend, type) else ()
    before = bases[: bases.index(LedgerCommands)] if LedgerCommands in bases else None
    # A base that comes first, and is not built on the mixin, would answer the commands itself.
    heard = before is not None and all(issubclass(b, LedgerCommands) or "set" not in vars(b) for b in before)
    return _check(
        "backend",
        heard,
        f"{name} takes the ledger's commands.",
        f"{name} does not take the ledger's commands, so no guarded task can run.",
        f"Leave [state_store] backend unset, or put {LedgerCommands.__module__}.LedgerCommands first among "
        "its bases. Then restart the API server.",
    )


def _settings(options: Settings) -> Iterator[Finding]:
    yield _check(
        "listener",
        options.listener,
        "It is on.",
        "It is off, so lost tries and marks from the UI are recorded later, by the watchdog.",
        "Set [blocked] listener to True, and restart the scheduler and the API server.",
        "warning",
    )
    yield _check(
        "links",
        options.base_url.startswith("http") and conf.get("api", "base_url", fallback=""),
        f"Messages link to {hide_secrets(options.base_url)}.",
        "[api] base_url names no host, so links in messages work only on this machine, or not at all.",
        "Set [api] base_url to the address at which people open Airflow.",
        "warning",
    )
    if options.fallback_notifier:
        try:
            import_string(options.fallback_notifier)
        except Exception as error:
            yield _failed(
                "fallback", error, "Set [blocked] fallback_notifier to a path that can be imported."
            )
        else:
            yield Finding(check="fallback", status="ok", finding=f"{options.fallback_notifier} imports.")


def _processes(tx: Transaction) -> Iterator[Finding]:
    yield _check(
        "watchdog",
        tx.watchdog_runs,
        "It runs in an API server.",
        "None runs, so tasks wake only on their own timers, and late.",
        "Start `airflow api-server` with airflow-blocked installed and the `core` app among its --apps.",
    )
    yield _check(
        "scheduler",
        tx.airflow.is_running("scheduler"),
        "One is running.",
        "None is running, so no task goes on.",
        "Start `airflow scheduler`.",
    )
    yield _check(
        "triggerer",
        tx.airflow.is_running("triggerer"),
        "One is running.",
        "None is running, so tasks park by rescheduling and no probe runs.",
        "Start `airflow triggerer`.",
        "warning",
    )
    is_stuck = Message.error.is_not(None) | (Message.created_at < tx.now - tx.settings.fallback_after)
    count = (
        tx.session.scalar(select(func.count(Message.id)).where(Message.due_at.is_not(None), is_stuck)) or 0
    )
    yield _check(
        "messages",
        not count,
        "None is waiting to be delivered.",
        f"{plural(count, 'message')} could not be delivered.",
        "Mend the notifier, or set [blocked] fallback_notifier. The Blocked page shows each.",
        "warning",
    )
