"""Methods and closures."""

from __future__ import annotations

from harness.oracle.fragments import parallel
from harness.oracle.writer import Writer


def lookalikes(w: Writer) -> None:
    """Two calls that differ only in ``self``, or in what they close over."""
    how = w.pick("in turn", "threads", "gather")
    define, name = "async def" if how == "gather" else "def", w.name("rows")
    if w.feature("list on self", "closure") == "list on self":
        w.define(f"""
            class {name.title()}:
                def __init__(self, tables):
                    self.tables = tables

                @step
                {define} read(self):
                    return world.read("{name}", *self.tables)""")
        calls = [f'{name.title()}(["{table}"]).read' for table in "ab"]
    else:
        use, *settings = w.random.choice(
            [
                ("setting", "0.5", "1.5"),
                ('setting["zone"]', '{"zone": "a"}', '{"zone": "b"}'),
                ("setting()", 'lambda: "a"', 'lambda: "b"'),
            ]
        )
        w.define(f"""
            def {name}(setting):
                @step
                {define} read():
                    return world.read("{name}", {use})

                return read""")
        calls = [f"{name}({setting})" for setting in settings]
    parallel.run_all(w, how, [(call,) for call in calls])


def local_closure(w: Writer) -> None:
    w.feature("closure in the body")
    name, rate = w.name("convert"), w.name("rate")
    w.write(f'@step\ndef {name}():\n    return world.read("{name}", {rate}, {w.value()})')
    with w.block(f"for {rate} in [0.5, 1.5]:"):
        w.assign(f"{name}()")


def pager(w: Writer) -> None:
    w.feature("pager")
    name = w.name("pager")
    w.define(f"""
        class {name.title()}:
            def __init__(self):
                self.offset = 0

            @step
            def next_page(self):
                page = world.page("{name}", self.offset)
                self.offset += 1
                return page""")
    w.write(f"{name} = {name.title()}()")
    with w.block("for _ in range(3):"):
        page = w.assign(f"{name}.next_page()")
        if w.random.random() < 0.4:
            w.assign(f"{w.effect('load')}({page}, {w.value()})")


def attribute(w: Writer) -> None:
    w.feature("effect sets an attribute")
    name = w.name("batch")
    w.define(f"""
        class {name.title()}:
            def __init__(self):
                self.number = "unset"

            @effect(key="{{ref}}")
            def open_{name}(self, ref):
                self.number = world.change("{name}", ref)""")
    w.write(f"{name} = {name.title()}()\n{name}.open_{name}({w.ref()})")
    w.assign(f"{name}.number")


def accounts(w: Writer) -> None:
    name = w.name("account")
    key = 'lambda self, month: f"{self.owners[0]}-{month}"'
    if w.feature("effect on two objects", "one key for two objects") == "one key for two objects":
        key, w.program.needs_nobody = '"{month}"', False
    w.define(f"""
        class {name.title()}:
            def __init__(self, owners):
                self.owners = owners

            @effect(key={key})
            def bill_{name}(self, month):
                return world.change("{name}", month, *self.owners)""")
    for owner in "ab":
        w.assign(f'{name.title()}(["{owner}"]).bill_{name}("jan")')
