import time
import tracemalloc

from airflow.sdk import DAG, task

from airflow_blocked import Blocked, effect, restore, save, step


@step
def square(number):
    return {"number": number, "square": number * number}


@effect(key="{number}")
def change(number):
    return {"id": number}


def each(count, work):
    start = time.perf_counter()
    for number in range(count):
        work(number)
    return (time.perf_counter() - start) / count


with DAG("costs"):

    @task.blockable
    def costs(task_state_store=None):
        # In turns, so that a change in the machine's load falls on all alike.
        rounds = []
        for turn in range(10):
            write = each(30, lambda number: task_state_store.set("cursor", number))
            effects = each(30, lambda number, turn=turn: change(turn * 30 + number))
            start = time.perf_counter()
            each(1000, lambda number, turn=turn: square(turn * 1000 + number))
            save("flushed", turn)
            rounds.append([write, (time.perf_counter() - start) / 1000, effects])
        return rounds

    costs()

with DAG("growth", max_active_tasks=1):

    @task.blockable
    def loop(count, measure):
        if measure == "memory":
            tracemalloc.start()
        start = time.perf_counter()
        live = restore("live")  # The read of the journal counts.
        each(count, square)
        save("flushed", True)
        figure = tracemalloc.get_traced_memory()[1] if measure == "memory" else time.perf_counter() - start
        if live is None:
            save("live", figure)
            raise Blocked("missing_input", "Replay it.", retry_after="10s")
        return [count, measure, live, figure]

    loop.expand(count=[1_000, 10_000], measure=["time", "time", "time", "memory"])
