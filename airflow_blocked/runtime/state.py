"""Cursors, artifacts, spending and generations. Outside Airflow they keep nothing."""

from __future__ import annotations

from decimal import Decimal
from typing import Any, NoReturn

from airflow_blocked.core import values
from airflow_blocked.core.errors import ContinueAsNew
from airflow_blocked.core.protocol import Sync
from airflow_blocked.provider import runner
from airflow_blocked.provider.redaction import safe_text
from airflow_blocked.runtime import calls, results
from airflow_blocked.runtime.activity import within


def save(key: str, value: Any) -> None:
    """Keep a cursor for this task, for ``restore`` to read. It is durable when this returns."""
    values.name("key", key)
    calls.check_not_in_predicate("save")
    if (launch := calls.launch_for("save")) and launch.client.memory().save(
        key, results.pack(launch.ti.dag_id, value, f"The value of {key!r}")
    ):
        if runner.holds_up_a_request():
            launch.client.flush_soon()
        else:
            launch.client.tell(Sync())


def restore(key: str, default: Any = None) -> Any:
    """
    Read a cursor.

    :return: What this task last saved under ``key``, else what the last generation passed on, else
        ``default``.
    """
    calls.check_not_in_predicate("restore")
    if (launch := calls.launch_for("restore")) is None:
        return default
    if (saved := launch.client.memory().restore(key)) is not None:
        return results.unpack(
            bytes(saved), f"The value of {key!r}", getattr(launch.task, "python_callable", None)
        )
    return inherited().get(key, default)


def inherited() -> dict[str, Any]:
    """All that the last generation passed on."""
    if (launch := calls.launch_for("restore")) is None or not (carried := launch.client.memory().carried):
        return {}
    body = getattr(launch.task, "python_callable", None)
    return dict(results.unpack(carried.encode(), "The last generation's state", body))


def artifact(uri: object) -> None:
    """Name an output of this task, such as a file's URL, in its checkpoint."""
    if launch := calls.launch_for("artifact"):
        launch.client.memory().add_artifact(safe_text(str(uri)))
        launch.client.checkpoint_has_changed()
        launch.client.flush_soon()


def spend(**amounts: float | Decimal) -> None:
    """
    Charge the plan's ``limits``, as in ``spend(usd=0.02, tokens=350)``.

    Call it inside a step or an effect, so that a replay charges nothing. That call finishes and is
    remembered. At a limit, the next step or effect blocks.
    """
    checked = values.amounts("spend", amounts)
    if launch := calls.launch_for("spend"):
        if not within.get():
            raise RuntimeError(
                "spend works only inside a step or an effect, so that a replay charges nothing."
            )
        launch.client.memory().charge(checked)
        launch.client.flush_soon()


def continue_as_new(**state: Any) -> NoReturn:
    """End this generation and start the next run of the plan, where ``restore`` reads ``state``."""
    if calls.launch_for("continue_as_new") and within.get():
        raise RuntimeError("continue_as_new goes in the task's body, not inside a step or an effect.")
    raise ContinueAsNew(state)
