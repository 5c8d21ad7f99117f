"""Threads, ``gather`` and races."""

from __future__ import annotations

from collections.abc import Sequence

from harness.oracle.writer import Writer


def run_all(w: Writer, how: str, calls: Sequence[tuple[str, ...]]) -> list[str]:
    """Each call is a function and its arguments. Returns the variables that hold their outcomes."""
    written = [f"{function}({', '.join(arguments)})" for function, *arguments in calls]
    if how == "in turn":
        return [w.assign(call) for call in written]
    w.feature(how)
    results = [w.name("v") for _ in calls]
    if how == "threads":
        submitted = ", ".join(f"pool.submit({', '.join(call)})" for call in calls)
        with w.block(f"with ThreadPoolExecutor({len(calls)}) as pool:"):
            w.write(f"futures = [{submitted}]")
            w.write(f"{', '.join(results)} = [future.result() for future in futures]")
    else:
        name = w.name("together")
        outcomes = f"asyncio.run({name}())"
        if how == "return_exceptions":
            written.append("return_exceptions=True")
            outcomes = f"map({w.shared('describe')}, {outcomes})"
        with w.block(f"async def {name}():"):
            w.write(f"return await asyncio.gather({', '.join(written)})")
        w.write(f"{', '.join(results)} = {outcomes}")
    return [w.keep(result) for result in results]


def fan_out(w: Writer) -> None:
    how = w.pick("threads", "gather", "return_exceptions")
    is_async = how != "threads"
    kind = w.feature(*(f"parallel {what}" for what in ("steps", "equal steps", "effects", "approvals")))
    items = ['"a"', '"b"', '"c"'][: w.random.choice((2, 2, 3))]
    if kind.endswith("steps"):
        name = w.step("look", is_async=is_async)
        if how == "return_exceptions" and w.random.random() < 0.5:
            w.program.refusals[name] = 1
        if how == "threads" and "equal" in kind:
            # Which thread gets which outcome is up to the scheduler, so a replay may deal them otherwise.
            w.program.needs_nobody = False
        run_all(w, how, [(name, items[0] if "equal" in kind else item) for item in items])
        return
    define, wait = ("async def", "await ") if is_async else ("def", "")
    name, pay = w.name("handle"), w.effect("pay", is_async=is_async)
    if kind == "parallel approvals":
        first = f'approve("{name}", subject=f"Go on with {{item}} in {name}?")'
    else:
        w.program.beside_effects.add(price := w.step("price", is_async=is_async))
        first = f"what = {wait}{price}(item)"
    w.define(f"{define} {name}(item, what):\n    {first}\n    return {wait}{pay}(item, what)")
    what = w.value()
    run_all(w, how, [(name, item, what) for item in items])


def _thread_race(w: Writer, quote: str, best: str) -> None:
    w.define(f"""
        @step
        def {quote}(side):
            world.lag("{quote}", side)
            return world.read("{quote}", side)""")
    first = w.pick("next(as_completed(futures))", "wait(futures, return_when=FIRST_COMPLETED)[0].pop()")
    w.write(f"""
        with ThreadPoolExecutor(2) as pool:
            futures = [pool.submit({quote}, side) for side in range(2)]
            first = {first}
            world.decided("{quote}")
        {best} = first.result()""")


def _async_race(w: Writer, quote: str, best: str) -> None:
    w.define(f"""
        @step
        async def {quote}(side):
            await world.alag("{quote}", side)
            return world.read("{quote}", side)""")
    first = w.pick(
        "await next(iter(asyncio.as_completed(tasks)))",
        "(await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))[0].pop().result()",
    )
    loser = w.pick("await asyncio.gather(*tasks, return_exceptions=True)", "for task in tasks: task.cancel()")
    w.define(f"""
        async def race_{quote}():
            tasks = [asyncio.create_task({quote}(side)) for side in range(2)]
            best = {first}
            world.decided("{quote}")
            {loser}
            return best""")
    w.write(f"{best} = asyncio.run(race_{quote}())")


def race(w: Writer) -> None:
    write = _thread_race if w.feature("thread race", "async race") == "thread race" else _async_race
    write(w, w.name("quote"), best := w.name("v"))
    w.keep(best)
    w.assign(f"{w.effect('book')}({w.pick(best, w.ref())}, {best})")
