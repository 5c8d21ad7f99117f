"""Effects whose key comes from a clock or a random number, found by reading a body and its helpers."""

from __future__ import annotations

import ast
import builtins
import inspect
import random
import re
from collections import ChainMap
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, is_dataclass, replace
from string import Formatter
from typing import Any

from airflow_blocked.core.replay.inputs import EFFECT_MARK, STEP_MARK
from airflow_blocked.plans.lint import sources
from airflow_blocked.runtime.durable.effects import effect
from airflow_blocked.runtime.durable.steps import step

#: They bound the time that one task takes.
_MAX_CALLS, _MAX_DEPTH = 2000, 12
#: These call their first argument with the others.
_CALLERS = ("submit", "to_thread", "partial")
_ANY = object()


@dataclass(frozen=True)
class _Value:
    """What is known of an expression."""

    #: The object itself, or a ``_Function`` or an ``_Instance``.
    known: Any = None
    #: The unstable call that it, or a part of it, comes from.
    source: str | None = None
    #: Its items or fields, where they can be told apart.
    parts: Mapping[Any, _Value] | None = None

    def part(self, name: Any) -> _Value:
        if self.parts is None:
            return _Value(source=self.source)
        return (
            _either(self.parts.values())
            if name is _ANY
            else self.parts.get(name, self.parts.get(_ANY, _STABLE))
        )


_STABLE = _Value()
_Scope = ChainMap[str, Any]


@dataclass(frozen=True)
class _Instance:
    kind: type


@dataclass(frozen=True)
class _Function:
    name: str
    node: sources.Definition | None
    scope: _Scope
    is_step: bool = False
    #: An effect's key, and the arguments that it names if its own code cannot be read.
    key: _Value | None = None
    in_key: list[str] = field(default_factory=list)
    bound: tuple[_Value, ...] = ()


def _source(values: Iterable[_Value]) -> str | None:
    return next((each.source for each in values if each.source), None)


def _either(values: Iterable[_Value]) -> _Value:
    """An unstable one of them, if there is one."""
    return max(values, key=lambda each: (bool(each.source), each.known is not None), default=_STABLE)


def _made_of(parts: Mapping[Any, _Value], known: Any = None) -> _Value:
    return _Value(known, _source(parts.values()), parts)


def _of(thing: Any) -> _Value:
    """Of an object that exists. A function of the author's is made ready to be read."""
    if inspect.ismethod(thing) and isinstance(function := _of(thing.__func__).known, _Function):
        return _Value(replace(function, bound=(_Value(thing.__self__),)))
    if not inspect.isfunction(thing):
        return _Value(thing)
    spec, is_step = getattr(thing, EFFECT_MARK, None), hasattr(thing, STEP_MARK)
    plain = inspect.unwrap(spec.function if spec else thing)
    if not (
        inspect.isfunction(plain)
        and (spec or sources.is_authors(plain.__module__ or "", plain.__code__.co_filename))
    ):
        return _STABLE if is_step else _Value(thing)
    scope: _Scope = ChainMap({}, plain.__globals__, vars(builtins))
    for name, cell in zip(plain.__code__.co_freevars, plain.__closure__ or (), strict=True):
        with suppress(ValueError):
            scope[name] = cell.cell_contents
    function = _Function(plain.__name__, sources.definition(plain.__code__), scope, is_step)
    if spec:
        function = replace(function, name=spec.name, key=_of(spec.key), in_key=spec.names_in_key())
    return _Value(function)


def _attribute(value: _Value, name: str) -> _Value:
    owner = value.known
    if (value.parts and name in value.parts) or owner is None or isinstance(owner, _Function):
        return value.part(name)
    with suppress(Exception):
        if inspect.ismodule(owner) or inspect.isclass(owner):
            return _of(getattr(owner, name))
        if not isinstance(owner, _Instance):
            found = inspect.getattr_static(owner, name)  # A property is not run.
            is_method = inspect.isfunction(found) or type(found) is type(str.join)
            return _of(getattr(owner, name) if is_method else found)
        found = _of(getattr(owner.kind, name))
        if isinstance(found.known, _Function) and inspect.isfunction(
            inspect.getattr_static(owner.kind, name)
        ):
            return _Value(replace(found.known, bound=(value,)))
        return found
    return value.part(name)


def _collected(target: Any, args: list[_Value], kwargs: dict[str, _Value]) -> _Value | None:
    """A timestamp in each row must not make the rows' ids look unstable."""
    items = [each.part(_ANY) for each in args]
    if target is dict:
        return _made_of({**((args[0].parts or {}) if args else {}), **kwargs})
    if target is zip or target is enumerate:
        return _made_of({_ANY: _made_of(dict(enumerate(items, 0 if target is zip else 1)))})
    if items and any(target is each for each in (list, tuple, sorted, reversed, iter)):
        return _made_of({_ANY: items[0]})
    return None


def _combined(node: ast.AST, operands: list[_Value]) -> _Value:
    is_join = isinstance(getattr(node, "op", None), ast.Add | ast.BitOr | ast.Or)
    if is_join and (joined := _either(operands)).parts:
        return joined
    return _STABLE if isinstance(node, ast.Compare) else _Value(source=_source(operands))


def unstable_in(function: Any, owner: type) -> list[tuple[str, str]]:
    """Each effect's name, and the source of its key. ``owner`` is the class of the body's ``self``."""
    reader, body = _Reader(), _of(getattr(function, "func", function))
    is_method = getattr(function, "__name__", None) == "execute"
    # Code that nests too deep to read has its findings so far.
    with suppress(RecursionError):
        if isinstance(body.known, _Function):
            reader.call(body, [_Value(_Instance(owner))] if is_method else [], {})
    return list(dict.fromkeys(reader.found))


class _Reader:
    def __init__(self) -> None:
        self.found: list[tuple[str, str]] = []
        self._reading: list[ast.AST] = []
        self._calls = 0
        self._is_seeded = False

    def call(self, callee: _Value, args: list[_Value], kwargs: dict[str, _Value]) -> _Value:
        target, given = callee.known, _source([*args, *kwargs.values()])
        if isinstance(target, _Function):
            return self._enter(target, [*target.bound, *args], kwargs)
        if target is step or target is effect:
            return self._decorate(target, args, kwargs)
        if inspect.ismethod(target) and target == random.seed:
            self._is_seeded = bool(args or kwargs) and not given
        if source := sources.unstable(target, len(args) + len(kwargs), seeded=self._is_seeded):
            return _Value(source=source)
        if collection := _collected(target, args, kwargs):
            return collection
        if sources.is_pure(target):
            return _Value(source=given)
        if inspect.isclass(target):
            names = (
                getattr(target, "__match_args__", ())
                if is_dataclass(target) or issubclass(target, tuple)
                else ()
            )
            is_record = names or hasattr(target, "model_fields")
            return _made_of(
                dict(zip(names, args, strict=False), **kwargs) if is_record else {}, _Instance(target)
            )
        return _Value(source=callee.source)

    def _decorate(self, decorator: Any, args: list[_Value], kwargs: dict[str, _Value]) -> _Value:
        """A step or an effect that is declared in the body. Until it has a function, it has no node."""
        if decorator is effect:
            return _Value(_Function("", None, ChainMap(), key=args[0] if args else kwargs.get("key")))
        if not args:
            return _Value(step)
        function = args[0].known
        return _Value(replace(function, is_step=True)) if isinstance(function, _Function) else _STABLE

    def _enter(self, function: _Function, args: list[_Value], kwargs: dict[str, _Value]) -> _Value:
        if not function.name and args and isinstance(args[0].known, _Function):
            return _Value(replace(args[0].known, key=function.key))
        self._calls += 1
        node = function.node
        if not node or node in self._reading or self._calls > _MAX_CALLS or len(self._reading) > _MAX_DEPTH:
            return _STABLE
        self._reading.append(node)
        try:
            arguments = self._bind(node.args, function.scope, args, kwargs)
            if function.key:
                if source := self._source_of_key(function.key, function.in_key, arguments):
                    self.found.append((function.name, source))
                return _STABLE
            scope, returned = function.scope.new_child(dict(arguments)), list[_Value]()
            if isinstance(node, ast.Lambda):
                returned.append(self._value(node.body, scope))
            else:
                self._run(node.body, scope, returned)
            return _STABLE if function.is_step else _either(returned)
        finally:
            self._reading.pop()

    def _bind(
        self, taken: ast.arguments, scope: _Scope, args: list[_Value], kwargs: dict[str, _Value]
    ) -> dict[str, _Value]:
        positional = [each.arg for each in (*taken.posonlyargs, *taken.args)]
        named = [each.arg for each in taken.kwonlyargs]
        defaults = [
            *zip(positional[::-1], taken.defaults[::-1], strict=False),
            *zip(named, taken.kw_defaults, strict=True),
        ]
        arguments = dict.fromkeys([*positional, *named], _STABLE)
        arguments |= {name: self._value(default, scope) for name, default in defaults if default}
        arguments |= zip(positional, args, strict=False)
        rest = {name: value for name, value in kwargs.items() if name not in arguments}
        arguments |= {name: value for name, value in kwargs.items() if name in arguments}
        if taken.vararg:
            arguments[taken.vararg.arg] = _made_of(dict(enumerate(args[len(positional) :])))
        if taken.kwarg:
            arguments[taken.kwarg.arg] = _made_of(rest)
        return arguments

    def _source_of_key(self, key: _Value, in_key: list[str], arguments: dict[str, _Value]) -> str | None:
        if isinstance(key.known, str):
            used = []
            with suppress(ValueError):
                for path in filter(None, (each[1] for each in Formatter().parse(key.known))):
                    value = _made_of(arguments)
                    for name in re.findall(r"[^.\[\]]+", path):
                        value = value.part(int(name) if name.isdecimal() else name)
                    used.append(value)
            return _source(used)
        if isinstance(key.known, _Function) and key.known.node:
            return self.call(key, [], arguments).source
        return _source([self.call(key, [], {}), *(arguments.get(name, _STABLE) for name in in_key)])

    def _run(self, statements: Iterable[ast.AST], scope: _Scope, returned: list[_Value]) -> None:
        for node in statements:
            match node:
                case ast.FunctionDef() | ast.AsyncFunctionDef():
                    value = _Value(_Function(node.name, node, scope))
                    for decorator in reversed(node.decorator_list):
                        value = self.call(self._value(decorator, scope), [value], {})
                    scope[node.name] = value
                case ast.ClassDef():
                    scope[node.name] = _STABLE
                case ast.Import() | ast.ImportFrom():
                    scope.update(_imported(node))
                case ast.Assign():
                    value = self._value(node.value, scope)
                    for target in node.targets:
                        self._assign(target, value, scope)
                case ast.AnnAssign(value=ast.expr() as assigned):
                    self._assign(node.target, self._value(assigned, scope), scope)
                case ast.AugAssign():
                    both = [self._value(each, scope) for each in (node.target, node.value)]
                    self._assign(node.target, _combined(node, both), scope)
                case ast.Return(value=ast.expr() as result) | ast.Expr(ast.Yield(ast.expr() as result)):
                    value = self._value(result, scope)
                    returned.append(value if isinstance(node, ast.Return) else _made_of({_ANY: value}))
                case ast.If():
                    self._value(node.test, scope)
                    branches = [scope.new_child(), scope.new_child()]
                    for body, branch in zip((node.body, node.orelse), branches, strict=True):
                        self._run(body, branch, returned)
                    for name in {name for branch in branches for name in branch.maps[0]}:
                        scope[name] = _either(_named(name, branch) for branch in branches)
                case ast.For() | ast.AsyncFor():
                    self._assign(node.target, self._value(node.iter, scope).part(_ANY), scope)
                    self._run([*node.body, *node.orelse], scope, returned)
                case ast.withitem(optional_vars=ast.expr() as target):
                    self._assign(target, self._value(node.context_expr, scope), scope)
                case ast.expr():
                    self._value(node, scope)
                case _:
                    self._run(ast.iter_child_nodes(node), scope, returned)

    def _assign(self, target: ast.expr, value: _Value, scope: _Scope) -> None:
        match target:
            case ast.Name():
                scope[target.id] = value
            case ast.Tuple() | ast.List():
                for index, each in enumerate(target.elts):
                    self._assign(each, value.part(index), scope)
            case ast.Starred():
                self._assign(target.value, _STABLE, scope)
            case ast.Attribute(ast.Name(holder), name) | ast.Subscript(ast.Name(holder), ast.Constant(name)):
                _put(holder, name, value, scope)

    def _value(self, node: ast.AST, scope: _Scope) -> _Value:
        match node:
            case ast.Constant():
                return _Value(node.value)
            case ast.Name():
                return _named(node.id, scope)
            case ast.Attribute():
                return _attribute(self._value(node.value, scope), node.attr)
            case ast.Subscript():
                holder, index = self._value(node.value, scope), self._value(node.slice, scope)
                if index.source or isinstance(node.slice, ast.Slice):
                    return holder if holder.source else _Value(source=index.source)
                return holder.part(index.known if isinstance(index.known, str | int) else _ANY)
            case ast.Call():
                return self._call_at(node, scope)
            case ast.Lambda():
                return _Value(_Function("<lambda>", node, scope))
            case ast.Await():
                return self._value(node.value, scope)
            case ast.NamedExpr():
                self._assign(node.target, value := self._value(node.value, scope), scope)
                return value
            case ast.IfExp():
                self._value(node.test, scope)
                return _either([self._value(node.body, scope), self._value(node.orelse, scope)])
            case ast.Tuple() | ast.List():
                return _made_of(dict(enumerate(self._value(each, scope) for each in node.elts)))
            case ast.Dict():
                names = [each.value if isinstance(each, ast.Constant) else object() for each in node.keys]
                return _made_of({n: self._value(v, scope) for n, v in zip(names, node.values, strict=True)})
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp() | ast.DictComp():
                scope = scope.new_child()
                for loop in node.generators:
                    self._assign(loop.target, self._value(loop.iter, scope).part(_ANY), scope)
                    self._run(loop.ifs, scope, [])
                if isinstance(node, ast.DictComp):  # A loop over it meets its keys, which may well be stable.
                    self._run([node.key, node.value], scope, [])
                    return _STABLE
                return _made_of({_ANY: self._value(node.elt, scope)})
        return _combined(node, [self._value(each, scope) for each in ast.iter_child_nodes(node)])

    def _call_at(self, node: ast.Call, scope: _Scope) -> _Value:
        args = [self._value(each, scope) for each in node.args]
        # After a ``*``, nothing tells which argument is which.
        args = args[: next((i for i, each in enumerate(node.args) if isinstance(each, ast.Starred)), None)]
        kwargs = {each.arg or "**": self._value(each.value, scope) for each in node.keywords}
        kwargs |= {k: v for k, v in (kwargs.pop("**", _STABLE).parts or {}).items() if isinstance(k, str)}
        match node.func, args:
            case ast.Attribute(ast.Name(holder), "append"), [item]:
                _put(holder, _ANY, _either([_named(holder, scope).part(_ANY), item]), scope)
                return _STABLE
            case ast.Attribute(ast.Name(holder), "get"), [_Value(str(name)), *_] if _named(
                holder, scope
            ).parts:
                return _named(holder, scope).part(name)
        callee = self._value(node.func, scope)
        if not isinstance(callee.known, _Function) and callee.known is not step:
            # A library that is handed a function is likely to call it.
            passes_on = getattr(node.func, "attr", getattr(node.func, "id", None)) in _CALLERS
            for index, each in enumerate(args):
                if isinstance(each.known, _Function) and callee.known is not effect:
                    self.call(each, args[index + 1 :] if passes_on else [], kwargs if passes_on else {})
        return self.call(callee, args, kwargs)


def _named(name: str, scope: _Scope) -> _Value:
    found = scope.get(name)
    return found if isinstance(found, _Value) else _of(found)


def _put(holder: str, name: Any, value: _Value, scope: _Scope) -> None:
    old = _named(holder, scope)
    scope[holder] = _made_of({**(old.parts or {_ANY: old.part(_ANY)}), name: value}, old.known)


def _imported(node: ast.Import | ast.ImportFrom) -> dict[str, _Value]:
    names = {}
    for each in node.names:
        if isinstance(node, ast.Import):
            sources.module(each.name)
            name = each.name if each.asname else each.name.partition(".")[0]
            names[each.asname or name] = _Value(sources.module(name))
        elif node.level:
            names[each.asname or each.name] = _STABLE
        else:
            value = _attribute(_Value(sources.module(node.module or "")), each.name)
            is_found = value.known is not None
            names[each.asname or each.name] = (
                value if is_found else _Value(sources.module(f"{node.module}.{each.name}"))
            )
    return names
