"""
A planner writes a plan, a node of it fails for good, and a second plan finishes the job.

It needs nothing but Airflow:

    airflow dags test replanning_agent

In the second generation the hotel is not booked again: only what has changed runs.
"""

from airflow.sdk import dag, task

from airflow_blocked import Plan, Retry, Setback, effect, run_plan


class SoldOut(Exception):
    pass


def find_trip(city):
    """The hotel, the flight and the train for a city."""
    return {"hotel": f"Hotel {city}", "flight": "LH 1166", "train": "IC 521"}


@effect(key="{what}")
def book(what):
    """Book a hotel, a flight or a train."""
    if what.startswith("LH"):
        raise SoldOut(f"{what} has no seat left.")
    print(f"Booked {what}.")
    return {"reference": what.replace(" ", "-").upper()}


def write(text):
    """Write to the traveller."""
    return text


def model(setback: Setback | None = None):
    """Stands in for a language model. Give a real one `plan_schema(tools)` and the setback."""
    way = "train" if setback and "travel" in setback.failures else "flight"
    return {
        "nodes": [
            {"id": "trip", "tool": "find_trip", "args": {"city": "Lisbon"}},
            {"id": "hotel", "tool": "book", "args": {"what": "${trip.hotel}"}},
            {"id": "travel", "tool": "book", "args": {"what": "${trip." + way + "}"}},
            {"id": "mail", "tool": "write", "args": {"text": "${hotel.reference} and ${travel.reference}"}},
        ]
    }


@dag(doc_md=__doc__)
def replanning_agent():
    @task.blockable
    def planner():
        return model()

    @task
    def report(results):
        print(f"Booked: {results['mail']}")

    retry = Retry(non_retryable=SoldOut)
    report(run_plan(planner(), [find_trip, book, write], replan=model, retry=retry))


Plan(max_generations=3, timeout="1h").apply(replanning_agent())
