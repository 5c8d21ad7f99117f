"""
Effects in a ``finally`` block or an ``__exit__``, on the way out of an error.

A resumed task would go on inside a block whose cleanup has been done. So that waits until the task really
leaves the block, as it does behind one of our own waits.
"""

from __future__ import annotations

import sys

from airflow_blocked.core.errors import Waiting, find_blocked
from airflow_blocked.core.replay import sites
from airflow_blocked.core.replay.calls import Call
from airflow_blocked.core.states import Reason
from airflow_blocked.runtime import failures
from airflow_blocked.runtime.diagnosis import is_final, outcome_of
from airflow_blocked.runtime.durable import strands
from airflow_blocked.runtime.durable.run import Run


def _will_resume(run: Run, error: BaseException) -> bool:
    if not (run.launch.node.may_run_again and (isinstance(error, Exception) or find_blocked(error))):
        return False
    failure, _ = failures.describe(error, run.launch.node)
    reason = failure.verdict.reason
    if failure.final or reason is Reason.NON_RETRYABLE_ERROR or outcome_of(error) or is_final(error):
        return False
    return reason is not None or run.client.retries_left > 0


def put_off(run: Run, call: Call) -> BaseException | None:
    """The error to raise again in place of making this effect, if it is a cleanup that can wait."""
    error = sys.exc_info()[1]
    if error is None or run.replay.path.is_known(call.effect):
        return None
    if not sites.is_cleanup(call.site, strands.site_of(error)):
        return None
    if run.launch.must_clean_up or not _will_resume(run, error):
        call.is_cleanup = True
        return None
    run.has_put_off_cleanup = True
    return error


def is_overdue(run: Run, ending: BaseException | None) -> bool:
    """Whether a cleanup was put off for nothing, as the body has gone on. The next run then makes it."""
    if run.has_put_off_cleanup and not (ending and _will_resume(run, ending)):
        run.launch.must_clean_up = True
        return True
    return False


def dead_end(run: Run) -> Waiting | None:
    """What keeps a task from going on after it has cleaned up and failed."""
    made = [run.replay.path.made[each].title for each in run.record.cleanups if each in run.replay.path.made]
    if not made or run.launch.node.settings.on_divergence != "block":
        return None
    text = (
        f"An earlier run made {', '.join(made)} to clean up after an error. This one would go on from "
        "before that error, as if it had not."
    )
    return Waiting(Reason.POLICY_GUARDRAIL, text, ("divergence", ""))
