"""The tools that the tests' plans call."""

import json
import re
from dataclasses import dataclass

from airflow.sdk.exceptions import AirflowSkipException
from outside import call

from airflow_blocked import effect, spend, step


@dataclass
class Order:
    total: float
    items: list


def echo(**arguments):
    return arguments


def get(path, **query):
    return call(path, **query)


async def order():
    return Order(12.5, [{"name of it": "tea"}])


@effect(key="{what}", undo=lambda what: call("/unpay", "POST", what=what))
def pay(what):
    return call("/pay", "POST", what=what)


@step
def think(number):
    spend(usd=1)
    return call("/think", number=number)


def ponder(times):
    return [think(number) for number in range(times)]


def skip():
    raise AirflowSkipException("Nothing to do.")


TOOLS = [echo, get, order, pay, ponder, skip]


class Anything(dict):
    """A tool for each name in a plan, whose result has each field that the plan refers to."""

    def __init__(self, plan):
        super().__init__({node["tool"]: self._stub for node in plan["nodes"]})
        self._fields = re.findall(r"\$\{[^.}]+\.([^.\[}]+)", json.dumps(plan))

    def _stub(self, **arguments):
        return {"given": arguments, **{field: [field] for field in self._fields}}
