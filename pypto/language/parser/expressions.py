"""Names, attributes, and the expressions that build lists, dicts and strings."""

from __future__ import annotations

import ast
import enum
import functools
import re
import types
from typing import Any

from pypto_core import DataType, ProgramError

from ...ops.standard import SPELLINGS, memory
from ..annotations import Annotation, DynVar
from ..unsupported import Unsupported
from .binding import bind
from .branches import condition
from .captures import as_python, is_ours
from .constants import python
from .items import (
    Description,
    FrozenDict,
    FrozenList,
    Guarded,
    RunTime,
    Tile,
    Unusable,
    described,
    is_constant,
    wrapped,
)
from .sizes import MAX_CONSTANT_ITEMS, check_size, listed
from .state import Parser, reads

_MAX_COMPREHENSION_STEPS = MAX_CONSTANT_ITEMS >> 4


def annotation(parser: Parser, node: ast.expr) -> Any:
    """Evaluate a type, in which a `pl.dynamic` name stands for itself."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        text = node.value
        with parser.at(node):
            quoted = python(lambda: ast.parse(text, mode="eval").body)
        node = ast.increment_lineno(quoted, node.lineno - 1)
    with parser.setting(in_annotation=True):
        return parser.evaluate(node)


def usable(parser: Parser, item: Any) -> Any:
    """What a body sees of a Python value: a `pl.dynamic` name is its extent."""
    if isinstance(item, Unsupported):
        item.refuse()
    if not isinstance(item, DynVar) or parser.in_annotation:
        return item
    if item.name not in parser.dimensions:
        raise ProgramError(
            f"the dynamic dimension {item.name!r} is no axis of a parameter of `{parser.source.name}`",
            fix="use it in a parameter's annotation or in bind_dynamic, or read it with pl.tensor.dim",
        )
    return wrapped(memory.dim(*parser.dimensions[item.name]))


@reads(ast.Name)
def _name(parser: Parser, node: ast.Name) -> Any:
    if node.id in parser.variables.names:
        found = parser.variables.names[node.id]
        if isinstance(found, Unusable):
            found.refuse()
        if isinstance(found, Tile):
            parser.variables.content(found)  # so that the error underlines the name
        if isinstance(found, Guarded) and found.complaint:
            return parser.present(found)
    else:
        read = parser.source.lookup(node.id)
        if read is None:
            fix = "give it a value before this line, and before the loop if an earlier iteration sets it"
            raise ProgramError(f"`{node.id}` is not defined", fix=fix, code="name")
        found = parser.outer_names[node.id] = parser.constants.capture((parser.source, node.id), read)
    return usable(parser, found) if isinstance(found, DynVar) else found


def _is_undefined_self(parser: Parser, node: ast.expr) -> bool:
    is_self = isinstance(node, ast.Name) and node.id == "self"
    return is_self and "self" not in parser.variables.names and parser.source.lookup("self") is None


@reads(ast.Attribute)
def _attribute(parser: Parser, node: ast.Attribute) -> Any:
    source, name = parser.source, node.attr
    if source.siblings is not None and getattr(node.value, "id", "") == source.tree.args.args[0].arg:
        if name not in source.siblings:
            fix = f"call one of: {', '.join(source.siblings)}"
            raise ProgramError(f"the program has no function `{name}`", fix=fix, code="name")
        return source.siblings[name]
    if _is_undefined_self(parser, node.value):
        # Upstream makes jit functions the methods of one class, so a body may already name them that way.
        return parser.evaluate(ast.copy_location(ast.Name(name, ast.Load()), node))
    owner = parser.present(parser.evaluate(node.value))
    if isinstance(owner, RunTime):
        return _property(parser, owner, name)
    if not source.trusted and not _is_public(owner, name):
        raise ProgramError(f"text cannot reach `{name}`", fix="use only the names of pypto.language", code="name")
    if isinstance(owner, FrozenList) and not hasattr(owner, name) and hasattr(list, name):
        raise ProgramError("a list cannot be changed in a body", fix="build a new one, as in `items = items + [item]`")
    if not is_ours(owner) or isinstance(owner, Annotation):
        return usable(parser, parser.constants.capture((id(owner), name), functools.partial(getattr, owner, name)))
    try:
        return usable(parser, getattr(owner, name))
    except AttributeError:
        import difflib

        close = difflib.get_close_matches(name, dir(owner))
        fix = f"did you mean {' or '.join(close)}?" if close else "see the op reference"
        raise ProgramError(f"there is no `{ast.unparse(node)}`", fix=fix, code="name") from None


def _property(parser: Parser, owner: RunTime, name: str) -> Any:
    value = parser.variables.content(owner)
    if name == "shape":
        return wrapped(tuple(memory.dim(value, axis) for axis in range(len(value.shape))))
    if name == "dtype":
        return value.dtype
    if name == "ndim":
        return len(value.shape)
    fix = f"write pl.{name}(...)" if name in SPELLINGS else "use an op; it has only .shape, .dtype and .ndim"
    raise ProgramError(f"{described(owner)} has no attribute `{name}`", fix=fix)


def _is_public(owner: Any, name: str) -> bool:
    if name.startswith("_") or not is_ours(owner):
        return False
    if isinstance(owner, types.ModuleType):
        return name in (*getattr(owner, "__all__", (name,)), "distributed") or not hasattr(owner, name)
    return isinstance(owner, enum.EnumMeta | DataType | Unsupported) or hasattr(owner, "_spellings")


def sequence(parser: Parser, nodes: list[ast.expr]) -> list[Any]:
    """The items of a display or of a call, with each `*items` spread."""
    items: list[Any] = []
    for node in nodes:
        items += items_of(parser, node.value) if isinstance(node, ast.Starred) else [parser.evaluate(node)]
    return items


def items_of(parser: Parser, node: ast.expr, fix: str = "") -> tuple[Any, ...]:
    """The items of something that Python can loop over while compiling."""
    iterable = parser.present(parser.evaluate(node))
    with parser.at(node):
        if isinstance(iterable, tuple):
            return iterable
        if isinstance(iterable, RunTime) or not hasattr(iterable, "__iter__") or hasattr(iterable, "__next__"):
            raise ProgramError(f"{described(iterable)} is no list that is known while compiling", fix=fix)
        return parser.constants.pure(listed, iterable)  # type: ignore[no-any-return]


@reads(ast.Tuple, ast.List)
def _display(parser: Parser, node: ast.Tuple | ast.List) -> tuple[Any, ...]:
    items = sequence(parser, node.elts)
    return check_size(FrozenList(items) if isinstance(node, ast.List) else tuple(items))


@reads(ast.Dict)
def _dict(parser: Parser, node: ast.Dict) -> FrozenDict:
    pairs = []
    for key, item in zip(node.keys, node.values, strict=True):
        if key is None:
            raise ProgramError("** cannot stand in a dict here", fix="write each key")
        pairs.append((parser.evaluate(key), parser.evaluate(item)))
    return python(lambda: FrozenDict(pairs))  # type: ignore[no-any-return]


@reads(ast.ListComp, ast.GeneratorExp)
def _comprehension(parser: Parser, node: ast.ListComp | ast.GeneratorExp) -> tuple[Any, ...]:
    return check_size(FrozenList(element() for element in elements_of(parser, node)))


def elements_of(parser: Parser, node: ast.ListComp | ast.GeneratorExp) -> list[Any]:
    """For each step of a comprehension, a function that evaluates its element."""
    own = {part.id for loop in node.generators for part in ast.walk(loop.target) if isinstance(part, ast.Name)}
    steps = 0

    def within(bindings: dict[str, Any], step: int, compute: Any) -> Any:
        """The names of a comprehension hide those of the function, and only while it runs."""
        hidden = {name: parser.variables.names[name] for name in own if name in parser.variables.names}
        parser.variables.names.update(bindings)
        try:
            with parser.setting(iterations=(*parser.iterations, (node, step)), outputs={}, attributes={}):
                return compute()
        finally:
            for name in own:
                parser.variables.names.pop(name, None)
            parser.variables.names.update(hidden)

    def passes(loop: ast.comprehension, item: Any) -> dict[str, Any] | None:
        bind(parser, loop.target, item)
        for test in loop.ifs:
            holds = condition(parser, test)
            if isinstance(holds, RunTime):
                raise ProgramError(f"{described(holds)} is known only at run time", parser.source.span(test))
            if not holds:
                return None
        return {name: parser.variables.names[name] for name in own if name in parser.variables.names}

    def expand(loops: list[ast.comprehension], bindings: dict[str, Any]) -> list[Any]:
        nonlocal steps
        if not loops:
            return [functools.partial(within, bindings, steps, lambda: parser.evaluate(node.elt))]
        found = []
        for item in within(bindings, steps, lambda: items_of(parser, loops[0].iter)):
            steps += 1
            if steps > _MAX_COMPREHENSION_STEPS:
                raise ProgramError(f"a comprehension may take {_MAX_COMPREHENSION_STEPS} steps", fix="use a loop")
            parser.assembly.count_unrolled()
            inner = within(bindings, steps, functools.partial(passes, loops[0], item))
            found += [] if inner is None else expand(loops[1:], inner)
        return found

    return expand(node.generators, {})


@reads(ast.JoinedStr)
def _f_string(parser: Parser, node: ast.JoinedStr) -> str | Description:
    parts = [parser.evaluate(part) for part in node.values]
    text = "".join(part.text if isinstance(part, Description) else part for part in parts)
    return Description(text) if any(isinstance(part, Description) for part in parts) else check_size(text)


@reads(ast.FormattedValue)
def _field(parser: Parser, node: ast.FormattedValue) -> str | Description:
    item = parser.evaluate(node.value)
    if isinstance(item, Description):
        return item
    if not is_constant(item):
        parser.assembly.note_stand_in(parser.source.span(node))
        return Description(described(item))
    spec = parser.evaluate(node.format_spec) if node.format_spec else ""
    if not isinstance(spec, str) or re.search(r"\d{5}", spec):
        raise ProgramError(f"{described(spec)} is no format that can be used here", fix="use a short, constant one")
    return parser.constants.pure(_formatted, item, node.conversion, spec)  # type: ignore[no-any-return]


def _formatted(item: Any, conversion: int, spec: str) -> str:
    convert = {ord("s"): str, ord("r"): repr, ord("a"): ascii}.get(conversion)
    item = as_python(item)
    return format(convert(item) if convert else item, spec)


@reads(ast.Slice)
def _slice(parser: Parser, node: ast.Slice) -> slice:
    return slice(*(part and parser.evaluate(part) for part in (node.lower, node.upper, node.step)))
