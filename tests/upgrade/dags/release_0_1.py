"""Dags as a user of 0.1.0 wrote them. They must not follow later changes of the API."""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal

from airflow.sdk import DAG, task
from outside import call, conf
from pydantic import BaseModel

import airflow_blocked
from airflow_blocked import (
    Dependency,
    HttpHealthTrigger,
    Plan,
    Retry,
    approve,
    continue_as_new,
    effect,
    restore,
    save,
    spend,
    step,
    wait_for,
)

# With no retry, an error after the upgrade shows at once.
work = task.blockable(task_id="work", retry=Retry(attempts=1))
retried_work = task.blockable(task_id="work", retry=Retry(attempts=3, delays=1))


def get(what):
    return call("/do", what=what, package=airflow_blocked.__file__)


def post(what, **query):
    return call("/do", "POST", what=what, package=airflow_blocked.__file__, **query)


@step
def fetch(what):
    return get(what)


@effect(key="{order}")
def pay(order, amount):
    return post(f"pay {order} {amount}")


@step
def bundle(name):
    return [fetch(f"{name} part"), get(f"{name} whole")]


class Shop:
    def __init__(self, name):
        self.name = name

    @step
    def stock(self, item):
        return get(f"stock {self.name} {item}")

    @effect(key="{item}")
    def reserve(self, item, count):
        return post(f"reserve {self.name} {item} {count}")


def translator(language):
    @step
    def translate(word):
        return get(f"translate {language} {word}")

    return translate


to_french, to_german = translator("fr"), translator("de")


@dataclass(frozen=True)
class Quote:
    source: str
    price: Decimal
    days: tuple[date, ...]


class Customer(BaseModel):
    source: str
    tags: set[str]


@step
def quote():
    return Quote(get("quote"), Decimal("9.90"), (date(2026, 1, 2),))


@step
def customer():
    return Customer(source=get("customer"), tags={"new"})


@step
def offer(quote, customer):
    return get(f"offer {quote.price} {min(customer.tags)}")


with DAG("steps"):

    @work
    def steps():
        prefix = "local"

        @step
        def local(number):
            return get(f"{prefix} {number}")

        seen = [fetch("plain"), fetch("equal"), fetch("equal"), *bundle("done")]
        seen += [Shop("north").stock("tea"), Shop("south").stock("tea")]
        seen += [to_french("tea"), to_german("tea"), local(1)]
        quoted, known = quote(), customer()
        seen += [offer(quoted, known), *bundle("half"), fetch("equal"), fetch("gate"), fetch("equal")]
        return [*seen, repr(quoted), repr(known)]

    steps()


class Tariff:
    def __init__(self, name, percent):
        self.name, self.percent = name, percent


@dataclass
class Region:
    code: str
    since: date


@step
def tax(order, tariff, region):
    return get(f"tax {order['id']} {tariff.name} {region.code}")


with DAG("arguments"):

    @task
    def order():
        return {"id": get("order"), "lines": [1, 2.5, None]}

    @work
    def arguments(order, tariff, region, note):
        return [tax(order, tariff, region), fetch("gate"), note]

    arguments(order(), Tariff("reduced", 7), region=Region("eu", date(2026, 1, 2)), note="{{ run_id }}")

with DAG("cursor"):

    @work
    def cursor():
        opening = fetch("opening")
        for number in range(restore("next", 0), 5):
            pay(number, fetch("ticket"))
            fetch(f"gate {number}")
            save("next", number + 1)
        return opening

    cursor()


def mailer(sender):
    @effect(key="{to}")
    def mail(to):
        return post(f"mail {sender} {to}")

    return mail


mail = mailer("billing")


@effect(key=lambda quote: quote.price)
def accept(quote, terms):
    return post(f"accept {quote.price} {terms['days']}")


with DAG("receipts"):

    @task.blockable
    def deposit():
        return pay("deposit", 10)

    @work
    def receipts():
        made = [pay("rest", 90), Shop("north").reserve("tea", 2), mail("ann")]
        made.append(accept(Quote("list", Decimal("9.90"), ()), terms={"days": 30}))
        fetch("gate")
        return [*made, pay("deposit", 10), pay("tip", 5)]

    deposit() >> receipts()


@effect(key="{user}", scope="dag")
def welcome(user, gift):
    return post(f"welcome {user} {gift}")


class Registry:
    @effect(key="{user}", scope="dag")
    def enrol(self, user):
        return post(f"enrol {user}")


with DAG("for_good"):

    @work
    def for_good():
        return [welcome("ann", conf("gift")), Registry().enrol("ann"), fetch("gate")]

    for_good()

with DAG("other_gift"):

    @work
    def other_gift():
        return welcome("ann", conf("gift"))

    other_gift()


@step
def checkout(order):
    return [pay(order, fetch(f"price {order}")), get(f"confirm {order}")]


with DAG("effect_in_step"):

    @work
    def effect_in_step():
        return [*checkout(1), *checkout(2)]

    effect_in_step()

with DAG("doubt"):

    @retried_work
    def doubt():
        return [pay(1, fetch("price")), pay(2, 20)]

    doubt()


@effect(key="{order}", idempotent=True)
def charge(order, amount, *, idempotency_key):
    return post(f"charge {order} {amount}", key=idempotency_key)


with DAG("idempotent"):

    @retried_work
    def idempotent():
        return [charge(1, fetch("price")), charge(2, 20)]

    idempotent()

with DAG("conflict"):

    @work
    def conflict():
        return [pay(1, 100), pay(1, 900), fetch("gate")]

    conflict()

with DAG("questions"):

    @work
    def questions():
        price = fetch("price")
        first = approve("budget", f"Spend {price}?", body="It is **urgent**.", approvers="admin")
        paid = pay(1, price)
        second = approve("launch", "Launch?", body=f"We have {paid}.", timeout="1d")
        return [first.by, first.comment, paid, second.by, pay(2, 20)]

    questions()

with DAG("approval_rounds"):

    @work
    def approval_rounds():
        for number in range(restore("next", 0), 3):
            # The questions look alike, so only its round tells one from another.
            approval = approve("order", "Pay the next order?")
            fetch(f"gate {number}")
            pay(number, approval.comment)
            save("next", number + 1)

    approval_rounds()

with DAG("signals"):

    @work
    def signals():
        return [wait_for("early"), fetch("price"), wait_for("late", timeout="1d"), wait_for("kept")]

    signals()

# No recheck falls within the test, so only the probe can free the waiters.
vendor = Dependency(
    "vendor", probe=HttpHealthTrigger("vendor", "health", interval="1s"), threshold=1, recheck="1h"
)

with DAG("breaker"):

    @task
    def orders():
        return conf("orders")

    @task.blockable(task_id="work", needs=vendor)
    def breaker(order):
        return [pay(order, fetch(f"price {order}")), fetch(f"vendor {order}")]

    breaker.expand(order=orders())


@step
def think(number):
    spend(usd=1)
    return get(f"think {number}")


with DAG("generations") as generations:

    @work
    def turn():
        number, quoted = restore("number", 1), restore("quoted") or quote()
        made = [pay("fee", 10), think(number)]
        fetch(f"gate {number}")
        made.append(pay("deposit", 50))
        if number < 3:
            continue_as_new(number=number + 1, quoted=quoted)
        return [*made, repr(quoted)]

    turn()
Plan(limits={"usd": 10}).apply(generations)


def cancel(what, price, booking):
    post(f"cancel {what} {price!r}: {booking}")


@effect(key="{what}", undo=cancel)
def book(what, price):
    return post(f"book {what}")


with DAG("saga") as saga:

    @task.blockable
    def flight():
        book("flight", Decimal("99.50"))

    @work
    def stay():
        book("hotel", 80)
        fetch("gate")
        book("car", 30)
        fetch("confirm")

    flight() >> stay()
Plan(compensate=True).apply(saga)
