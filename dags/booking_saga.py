"""
Books a flight, a hotel and a car through the Connection `vendor`.

If one cannot be booked, the others are cancelled, newest first, and the run stays failed.
"""

from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import chain, dag, task

from airflow_blocked import Plan, effect


def cancel(booking):
    HttpHook("POST", "vendor").run(f"cancel?booking={booking}")


@effect(key="{what}", idempotent=True, undo=cancel)
def book(what, *, idempotency_key):
    headers = {"Idempotency-Key": idempotency_key}
    return HttpHook("POST", "vendor").run(f"book?what={what}", headers=headers).json()


@dag(doc_md=__doc__)
def booking_saga():
    @task.blockable(needs="vendor")
    def reserve(what):
        return book(what)

    chain(*(reserve.override(task_id=what)(what) for what in ("flight", "hotel", "car")))


Plan(compensate=True, timeout="1h").apply(booking_saga())
