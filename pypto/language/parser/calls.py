"""Calls: to ops, to other functions of the program, and to the little Python that constants may use."""

from __future__ import annotations

import ast
import builtins
import functools
import math
import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import attrs

from pypto_core import (
    FunctionType,
    OpDef,
    OperandError,
    ProgramError,
    ScalarType,
    TensorType,
    UnsupportedError,
    Value,
    current_builder,
    describe,
    type_of,
    values_in,
    warn,
)

from ...ops import control, scalars
from ...ops.function_attributes import seen_by_passes
from ...ops.launch_options import LAUNCH_OPTIONS
from ...ops.primitives.arithmetic import cast_number
from ...ops.scalar_functions import COMPARISONS
from ...ops.standard import SPELLINGS, memory
from .. import syntax
from ..annotations import DynVar, MemRef, TensorView, TileView, dynamic
from ..source import Source
from ..unsupported import REMOVED
from .captures import Captures, identity_of, is_ours
from .desugar import spelling
from .expressions import SCALAR_OPERATORS, Expressions
from .merging import coerced
from .windows import Windows

if TYPE_CHECKING:
    from .assembly import Assembly

_PURE_BUILTINS = ("abs", "all", "any", "bool", "divmod", "float", "int", "len", "list", "max", "min", "range", "tuple")
TEXT_BUILTINS = {name: getattr(builtins, name) for name in _PURE_BUILTINS}
_LANGUAGE_FUNCTIONS = (
    dynamic,
    TensorView,
    TileView,
    MemRef,
    syntax.split,
    syntax.cross_core_slot,
    *syntax.CONSTANT_METHODS,
)
_BUILTINS_ON_VALUES: dict[Any, str] = {min: "min", max: "max", abs: "abs"}


class Submitted(tuple[Any, ...]):
    """A kernel's results and then its TaskId. It unpacks flat, or as `(results), tid`."""


@attrs.frozen
class _NoDep:
    tensor: Value


def _flattened(items: Any) -> list[Any]:
    return [leaf for item in items for leaf in _flattened(item)] if isinstance(items, tuple) else [items]


def _items(table: dict[str, Any]) -> tuple[Any, ...]:
    return tuple(table.items())


def _no_launch(callee: Source) -> ProgramError:
    what = "a Graph function" if callee.func_type is FunctionType.Graph else "not launched as one task here"
    return ProgramError(
        f"`{callee.name}` is {what}, so this call takes no TaskId, deps=, predicate=, no_dep or block count",
        fix="call it plainly, and put those on the kernel launches in orchestration",
    )


def _printed_options(keywords: dict[str, Any]) -> dict[str, Any]:
    options = keywords.pop("attrs", {})
    if not isinstance(options, dict) or not all(isinstance(name, str) for name in options):
        raise ProgramError(f"attrs= cannot be {describe(options)}", fix="give it a dict of a launch's options")
    return options


class Calls(Expressions):
    def __init__(self, source: Source, captures: Captures, assembly: Assembly) -> None:
        super().__init__(source, captures)
        self.assembly = assembly
        self.attributes = dict(source.attributes)
        self.user_attributes = dict(source.user_attributes)
        self.updated: set[str] = set()
        """The variables whose tiles were changed in place."""
        self.windows = Windows(enabled=not source.is_printed)
        self.launch_options: dict[str, Any] | None = None
        """For the one kernel call in a `with pl.spmd` body."""
        self.launched_task: Value | None = None

    def callee_of(self, node: ast.expr | None) -> Source | None:
        """The function of the program that an expression calls, if it is such a call."""
        return self.assembly.source_for(self.value(node.func)) if isinstance(node, ast.Call) else None

    def _on_call(self, node: ast.Call) -> Any:
        if spelling(node) == "bind_dynamic":
            return self._bind_dynamic(node)
        function = self.value(node.func)
        if callee := self.assembly.source_for(function):
            return self._call(callee, node, node.args, {})
        if isinstance(function, syntax.Keyword):
            return self._keyword(function, node)
        args, keywords = tuple(self.sequence(node.args)), self.keywords(node)
        if isinstance(function, OpDef):
            self._watch_constants_of(function.function)
            return self.apply(function, args, keywords)
        return self._python_call(function, args, keywords, node)

    def _watch_constants_of(self, definition: Callable[..., Any]) -> None:
        """An op that a user defines is ordinary Python, and bakes in the names around it too."""
        if is_ours(definition) or not isinstance(definition, types.FunctionType):
            return
        for name in filter(definition.__globals__.__contains__, definition.__code__.co_names):
            self.capture((definition, name), functools.partial(definition.__globals__.get, name))
        for cell in definition.__closure__ or ():
            self.capture(id(cell), functools.partial(getattr, cell, "cell_contents", None))

    def keywords(self, node: ast.Call) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for keyword in node.keywords:
            if keyword.arg in ("chunk", "chunk_policy", "optimization"):
                raise UnsupportedError(f"{keyword.arg}=: {REMOVED[0]}", fix=REMOVED[1])
            item: Any = self._predicate(keyword.value) if keyword.arg == "predicate" else self.value(keyword.value)
            if keyword.arg is None and not isinstance(item, dict):
                raise ProgramError(f"{describe(item)} cannot follow **")
            if keyword.arg == "deps":
                item = tuple(dep for dep in _flattened(item) if dep is not None)
            found.update({keyword.arg: item} if keyword.arg else self.pure(_items, item))
        if found.get("dumps"):
            warn("dumps= has no effect here: it is for the vendor's dump tool", current_builder().span)
        return found

    def arguments(self, definition: OpDef[..., Any], node: ast.Call) -> dict[str, Any]:
        return definition.check(self.fitting(tuple(self.sequence(node.args))), self.keywords(node))

    def _python_call(self, function: Any, args: tuple[Any, ...], keywords: dict[str, Any], node: ast.Call) -> Any:
        if any(getattr(function, "__func__", function) is known for known in _LANGUAGE_FUNCTIONS):
            return self.python(lambda: function(*args, **keywords))
        if any(function is builtin for builtin in TEXT_BUILTINS.values()) and not keywords:
            return self._builtin(function, args)
        name = ast.unparse(node.func)
        if values_in((*args, *keywords.values())) or function is print or not self.source.trusted:
            raise ProgramError(
                f"`{name}` is ordinary Python, and a kernel's body is parsed, not run",
                fix="use pl.print or pl.static_print" if function is print else "use an op, or a @pl.jit.inline helper",
            )
        if getattr(function, "__module__", "") == math.__name__ and not keywords:
            return self.pure(function, *args)
        return self.capture(identity_of((function, args, *keywords.items())), lambda: function(*args, **keywords))

    def _builtin(self, function: Any, args: tuple[Any, ...]) -> Any:
        if any(isinstance(arg, range) and len(arg[: 1 << 21]) > 1 << 20 for arg in args):
            raise ProgramError("this range is too long to evaluate")
        if function is len and len(args) == 1 and isinstance(args[0], Value):
            return self.apply(memory.dim, (args[0], 0), {})
        if function in (len, list, tuple) or not values_in(args):
            return self.pure(function, *args)
        if function in (min, max) and len(items := _flattened(args)) > 1:
            op = SPELLINGS[function.__name__]
            return functools.reduce(lambda a, b: self.apply(op, (a, b), {}), items)
        if function in _BUILTINS_ON_VALUES:
            return self.apply(SPELLINGS[_BUILTINS_ON_VALUES[function]], args, {})
        if function in (int, float, bool) and len(args) == 1:
            return self.apply(SPELLINGS["cast"], (self.condition(args[0]), type_of(function()).dtype), {})
        raise ProgramError(f"`{function.__name__}` needs compile-time values", fix="for a loop, use pl.range")

    def _bind_dynamic(self, node: ast.Call) -> None:
        tensor = self.value(getattr(node.func, "value", node.func))
        axis, symbol = [self.annotation(arg) for arg in node.args] if len(node.args) == 2 else (None, None)
        if not (isinstance(tensor, Value) and type(axis) is int and isinstance(symbol, DynVar)):
            raise ProgramError("this binds nothing", fix='write x.bind_dynamic(axis, M), with M = pl.dynamic("M")')
        self.apply(memory.dim, (tensor, axis), {})
        self.dimensions.setdefault(symbol.name, (tensor, axis))

    def _keyword(self, keyword: syntax.Keyword[...], node: ast.Call) -> Any:
        if keyword in (syntax.submit, syntax.spmd_submit):
            callee = self.assembly.source_for(self.value(node.args[0])) if node.args else None
            if callee is None:
                raise ProgramError(f"{keyword!r} needs a kernel first", fix=f"write {keyword!r}(self.kernel, x, out)")
            keywords = self.keywords(node)
            printed = _printed_options(keywords)
            options = keyword.check((), keywords)
            del options["dumps"]
            return self._call(callee, node, node.args[1:], {**options, **printed, "named": True})
        if keyword is syntax.static_print:
            items = self.sequence(node.args)
            print(*(describe(item) if values_in(item) else item for item in items))
            return None
        args = self.arguments(keyword, node)
        if keyword is syntax.no_dep:
            return _NoDep(args["tensor"])
        if keyword is syntax.dump_tag:
            warn("pl.dump_tag has no effect here: it is for the vendor's dump tool", current_builder().span)
            return args["tensor"]
        if keyword is syntax.func_attr:
            written = {name: item.name if isinstance(item, Value) else item for name, item in args["attrs"].items()}
            self.attributes.update(seen_by_passes(written))
            self.user_attributes.update(written)
            return None
        if keyword is syntax.static_assert:
            if isinstance(args["condition"], Value):
                raise ProgramError("this condition is known only at run time", fix="assert it in host code")
            if not self.condition(args["condition"]):
                raise ProgramError(f"static assertion failed: {args['msg'] or ast.unparse(node.args[0])}")
            return None
        return keyword.apply(args)

    def _predicate(self, node: ast.expr) -> tuple[Any, ...] | None:
        """`tensor[i] > 0` as (tensor, indices, comparison, number). It is matched, and never evaluated here."""
        if isinstance(node, ast.Constant) and node.value is None:
            return None
        fns = {kind: fn for fn, kind in SCALAR_OPERATORS.items() if fn in COMPARISONS}
        if isinstance(node, ast.Compare) and len(node.ops) == 1 and (fn := fns.get(type(node.ops[0]))):
            sides = [(node.left, node.comparators[0], fn), (node.comparators[0], node.left, COMPARISONS[fn].mirrored)]
            for element, limit, comparison in sides:
                if isinstance(element, ast.Subscript):
                    tensor, place = self.value(element.value), self.value(element.slice)
                elif isinstance(element, ast.Call) and spelling(element) == "read" and len(element.args) == 2:
                    tensor, place = self.sequence(element.args)
                else:
                    continue
                place, number = place if isinstance(place, tuple) else (place,), self.value(limit)
                if isinstance(tensor, Value) and tensor.is_tensor and type(number) is int:
                    memory.read.check((tensor, place), {})
                    if len(place) == len(tensor.shape):
                        return tensor, place, comparison, number
        raise ProgramError(
            "a predicate is one comparison of a tensor's element with an integer constant",
            self.source.span(node),
            fix="write predicate=(counts[i] > 0), and compute anything richer in an earlier kernel",
        )

    def _bound_arguments(self, callee: Source, nodes: list[ast.expr], keywords: dict[str, Any]) -> dict[str, Any]:
        names = [parameter.arg for parameter in callee.parameters]
        given = self.sequence(nodes)
        bound = dict(zip(names, given, strict=False))
        extra = [name for name in keywords if name not in names or name in bound]
        bound = {**self.assembly.defaults(callee), **bound, **keywords}
        if len(given) > len(names) or extra or len(bound) != len(names):
            problem = f"an unexpected `{extra[0]}`" if extra else f"{len(given) + len(keywords)}"
            raise OperandError(
                f"`{callee.name}` takes {len(names)} arguments, and got {problem}",
                fix=f"call it as {callee.name}({', '.join(names)})",
            )
        return {name: bound[name] for name in names}

    def _call(self, callee: Source, node: ast.Call, nodes: list[ast.expr], options: dict[str, Any]) -> Any:
        scope_options, self.launch_options = self.launch_options or {}, None
        keywords = {} if options else self.keywords(node)
        names = [parameter.arg for parameter in callee.parameters]
        if "attrs" not in names:
            options = {**options, **_printed_options(keywords)}
        launch_words = ["core_num", *(option.name for option in LAUNCH_OPTIONS)]
        if misplaced := [name for name in launch_words if name in keywords and name not in names]:
            if not callee.func_type.is_kernel:
                raise _no_launch(callee)
            submit = "spmd_submit" if "core_num" in misplaced else "submit"
            fix = f"write pl.{submit}({ast.unparse(node.func)}, ..., {misplaced[0]}=...)"
            raise ProgramError(f"a plain call takes no {misplaced[0]}=", fix=fix)
        bound = self._bound_arguments(callee, nodes, keywords)
        untracked = [name for name, arg in bound.items() if isinstance(arg, _NoDep)]
        bound.update({name: bound[name].tensor for name in untracked})
        launches = callee.func_type.is_kernel and not self.in_kernel
        submitted = bool(options.get("named"))
        options = {**options, **scope_options}
        if (options or untracked) and not launches:
            raise _no_launch(callee)
        version = self.assembly.specialize(callee, bound, self.in_kernel)
        function = version.function
        args = [self._passed(bound[name], param) for name, param in zip(version.passed, function.params, strict=True)]
        if untracked:
            options["no_dep"] = tuple(version.passed.index(name) for name in untracked)
        options["deps"] = options.get("deps") or ()
        options = control.call.check((function.name, tuple(args)), options)
        made = [
            Value(TensorType(item.shape, item.dtype) if launches and item.is_tile else item.type)
            for item in control.made_by(function)
        ]
        task = [Value(control.TASK_ID)] if options["named"] else []
        del options["callee"], options["args"]
        control.emit_call(function, args, made + task, **options)

        supplied = dict(zip(function.params, args, strict=True))
        fresh = iter(made)
        results: list[Any] = [
            item if not isinstance(item, Value) else supplied[item] if item in supplied else next(fresh)
            for item in function.body.results
        ]
        written = {name: arg for name, arg in zip(bound, nodes, strict=False) if isinstance(arg, ast.Name)}
        for name in reversed(version.updated):
            tile = results.pop()
            if name in written:
                self.update(written[name].id, tile)
        self.launched_task = task[0] if task else None
        if submitted:
            return Submitted((*results, *task))
        return tuple(results) if len(results) > 1 else results[0] if results else None

    def update(self, name: str, tile: Value) -> None:
        """Rebind a variable to the new value of a tile that was changed in place."""
        tile.name = tile.name or name
        self.variables[name] = tile
        self.updated.add(name)

    @staticmethod
    def _passed(arg: Any, param: Value) -> Any:
        if isinstance(param.type, ScalarType):
            if isinstance(arg, Value):
                return scalars.cast(arg, param.dtype)
            return coerced(None, param.type) if arg is None else cast_number(arg, param.dtype)
        return arg
