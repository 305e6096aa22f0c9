"""IR as text. The text is the language itself, and `pl.parse` reads it back to equal IR."""

from __future__ import annotations

import ast
import enum
import inspect
import keyword
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from pypto_core import (
    DYNAMIC,
    ArrayType,
    Block,
    DataType,
    EmbeddedIR,
    Function,
    Op,
    ParamDirection,
    Program,
    ScalarType,
    TensorLayout,
    TensorType,
    Type,
    UnsupportedError,
    Value,
    identifier,
)
from pypto_core.nodes import as_python

from ..ops import control
from ..ops import primitives as prim
from ..ops.distributed.kinds import ENUMS
from ..ops.enums import MaskPattern, ScopeMode
from ..ops.function_attributes import COMPILERS_OWN
from .namespaces import spelt
from .parser.operators import SCALAR_OPERATORS

FORMAT_VERSION = 2
_HEADER = f"# pypto-ir {FORMAT_VERSION}\nimport pypto.language as pl\n\n"
_RESERVED = {"pl", "self", "float", "_", "attrs", *keyword.kwlist}


def _symbol(kind: Any) -> str:
    a, b = ast.Name("a"), ast.Name("b")
    return ast.unparse(ast.Compare(a, [kind()], [b]) if issubclass(kind, ast.cmpop) else ast.BinOp(a, kind(), b))[2:-2]


_SYMBOLS = {fn: _symbol(kind) for fn, kind in SCALAR_OPERATORS.items()}


def type_text(type_: Type) -> str:
    if isinstance(type_, ScalarType):
        return f"pl.Scalar[pl.{type_.dtype}]"
    if isinstance(type_, ArrayType):
        return f"pl.Array[{type_.shape[0]}, pl.{type_.dtype}]"
    if not isinstance(type_, TensorType):
        return f"pl.Tile[{list(type_.shape)}, pl.{type_.dtype}]"
    symbols = type_.symbols or ("",) * len(type_.shape)
    extents = [str(n) if n != DYNAMIC else f"pl.dynamic({s!r})" for n, s in zip(type_.shape, symbols, strict=True)]
    view = f", pl.TensorView(layout=pl.{type_.layout}, ragged={type_.ragged})"
    plain = type_.layout is TensorLayout.ND and not type_.ragged
    return f"pl.Tensor[[{', '.join(extents)}], pl.{type_.dtype}{'' if plain else view}]"


class _FunctionPrinter:
    """Prints one function, with a name of its own for each value."""

    def __init__(self, functions: Mapping[str, Function] | None) -> None:
        self.functions = functions
        self.lines: list[str] = []
        self._names: dict[Value, str] = {}
        self._taken = set(_RESERVED)
        self._counts: dict[str, int] = {}
        self._depth = int(functions is not None)
        self._special: dict[Any, Callable[[Op], None]] = {
            control.for_: self._for,
            control.while_: self._while,
            control.if_: self._if,
            control.at: self._task,
            control.spmd: self._task,
            control.call: self._call,
            control.cond: lambda op: self._line(f"pl.cond({self._text(op['condition'])})"),
        }

    def _line(self, text: str) -> None:
        self.lines.append("    " * self._depth + text)

    def _name(self, value: Value) -> str:
        if value not in self._names:
            name = stem = identifier(value.name or "t")
            while name in self._taken:
                self._counts[stem] = self._counts.get(stem, 0) + 1
                name = f"{stem}_{self._counts[stem]}"
            self._taken.add(name)
            self._names[value] = name
        return self._names[value]

    def _text(self, arg: Any) -> str:
        if isinstance(arg, Value):
            return self._name(arg)
        if isinstance(arg, tuple):
            return f"[{self._list(arg)}]"
        if isinstance(arg, Mapping):
            return "{" + ", ".join(f"{name!r}: {self._text(item)}" for name, item in arg.items()) + "}"
        if isinstance(arg, EmbeddedIR):
            return self._text(arg.as_text())
        if isinstance(arg, str) and arg.count("\n") > 1:
            indent = "    " * self._depth
            lines = "".join(f"{indent}    {line!r}\n" for line in arg.splitlines(keepends=True))
            return f"(\n{lines}{indent})"
        if isinstance(arg, DataType):
            return f"pl.{arg.name}"
        if isinstance(arg, ENUMS):
            return f"pl.distributed.{arg}"
        if isinstance(arg, enum.Enum):
            return f"pl.tile.{arg}" if isinstance(arg, MaskPattern) else f"pl.{arg}"
        return f'float("{arg}")' if isinstance(arg, float) and not math.isfinite(arg) else repr(arg)

    def _list(self, args: Iterable[Any]) -> str:
        return ", ".join(map(self._text, args))

    def _tuple(self, args: Sequence[Any]) -> str:
        return f"({self._list(args)},)" if len(args) == 1 else f"({self._list(args)})"

    @staticmethod
    def _given(op: Op, *without: str) -> dict[str, Any]:
        """The arguments that differ from their defaults."""
        defaults = op.definition.defaults
        return {n: arg for n, arg in op.args.items() if n not in without and not _is_default(arg, defaults.get(n))}

    def _keywords(self, args: Mapping[str, Any]) -> list[str]:
        return [f"{n}={self._predicate(arg) if n == 'predicate' else self._text(arg)}" for n, arg in args.items()]

    def _predicate(self, predicate: tuple[Any, ...]) -> str:
        tensor, place, fn, number = predicate
        return f"({self._text(tensor)}[{self._list(place)}] {_SYMBOLS[fn]} {number})"

    def _expression(self, op: Op) -> str:
        if op.definition is prim.scalar and op["fn"] in _SYMBOLS and op.operands:
            return f" {_SYMBOLS[op['fn']]} ".join(map(self._text, op["args"]))
        required = [
            name
            for name, parameter in op.definition.signature.parameters.items()
            if parameter.default is inspect.Parameter.empty and parameter.kind is not parameter.KEYWORD_ONLY
        ]
        parts = [self._text(op[name]) for name in required] + self._keywords(self._given(op, *required))
        return f"pl.{spelt(op.name)}({', '.join(parts)})"

    def function(self, function: Function) -> list[str]:
        self._line(f"@pl.function({', '.join(self._keywords(_decorator_options(function)))})")
        self._line(f"def {function.name}(")
        if self.functions is not None:
            self._line("    self,")
        for param, direction in zip(function.params, function.directions, strict=True):
            text = type_text(param.type)
            text = text if direction is ParamDirection.In else f"pl.{direction.name}[{text}]"
            self._line(f"    {self._name(param)}: {text},")
        self._line("):")
        self._block(function.body, f"return {self._list(function.body.results)}" if function.body.results else "")
        return self.lines

    def _block(self, block: Block, ending: str | Callable[[], str] = "") -> None:
        self._depth += 1
        for op in block.ops:
            self._special.get(op.definition, self._scope if op.regions else self._plain)(op)
        ending = ending if isinstance(ending, str) else ending()
        if ending or not block.ops:
            self._line(ending or "pass")
        self._depth -= 1

    def _region(self, op: Op, region: Block) -> None:
        def ending() -> str:
            word = "op.yield_" if any(result.is_tensor for result in op.results) else "yield_"
            return f"{self._list(op.results)} = pl.{word}({self._list(region.results)})" if region.results else ""

        self._block(region, ending)

    def _plain(self, op: Op) -> None:
        text = self._expression(op)
        if len(op.results) == 1:
            text = f"{self._name(op.result)}: {type_text(op.result.type)} = {text}"
        elif op.results:
            text = f"{self._list(op.results)} = {text}"
        self._line(text)

    def _for(self, op: Op) -> None:
        (index,), carries = op.index_params, [carry.param for carry in op.carries]
        parts = [self._text(op[name]) for name in ("start", "stop", "step")]
        is_written = op["kind"] != "lanes" and op["step"] != 0
        options = self._given(op, "start", "stop", "step", "init_values")
        if is_written:
            options.pop("kind", None)
        parts += self._keywords(options)
        if carries:
            parts.append(f"init_values={self._tuple(op.initial_values)}")
        target = self._name(index) + (f", {self._tuple(carries)}" if carries else "")
        self._line(f"for {target} in pl.{op['kind'] if is_written else spelt(op.name)}({', '.join(parts)}):")
        self._region(op, op.regions[0])

    def _while(self, op: Op) -> None:
        self._line(
            f"for {self._tuple(op.regions[0].params)} in pl.while_(init_values={self._tuple(op['init_values'])}):"
        )
        self._region(op, op.regions[0])

    def _if(self, op: Op) -> None:
        then, otherwise = op.regions
        test = self._text(op["condition"])
        self._line(f"if {test if op.operands else f'pl.op.literal({test})'}:")
        self._region(op, then)
        if otherwise.ops or otherwise.results:
            self._line("else:")
            self._region(op, otherwise)

    def _task(self, op: Op) -> None:
        options = self._keywords(self._given(op, "core_num", "split", "slot_num"))
        optimizations = [f"pl.split({self._text(op['split'])})"] if op["split"] else []
        optimizations += [f"pl.cross_core_slot(slot_num={op['slot_num']})"] if op["slot_num"] else []
        options += [f"optimizations=[{', '.join(optimizations)}]"] if optimizations else []
        first = "at(level=pl.Level.CORE_GROUP" if op.definition is control.at else f"spmd({self._text(op['core_num'])}"
        header, (region,) = ", ".join([f"pl.{first}", *options]) + ")", op.regions
        if region.params:
            self._line(f"for {self._list(region.params)} in {header}:")
        else:
            self._line(f"with {header} as {self._list(op.results)}:" if op.results else f"with {header}:")
        self._block(region)

    def _scope(self, op: Op) -> None:
        if len(op.regions) > 1 or [param.type for param in op.regions[0].params] not in ([], [control.INDEX]):
            raise UnsupportedError(
                f"pl.{op.name} has no text form", op.span, fix="give it one region, with an index at most"
            )
        (region,) = op.regions
        is_manual = op.definition is control.scope and op["mode"] is ScopeMode.MANUAL and not op.results
        header = "pl.manual_scope()" if is_manual else self._expression(op)
        self._line(f"with {header} as {self._list(region.params)}:" if region.params else f"with {header}:")
        self._region(op, region)

    def _call(self, op: Op) -> None:
        callee = f"self.{op['callee']}" if self.functions is not None else op["callee"]
        parts = [self._text(arg) for arg in op["args"]]
        options = self._given(op, "callee", "args", "named")
        written = ("deps", "core_num", "predicate") if op["named"] else ("predicate",)
        parts += self._keywords({name: options.pop(name) for name in written if name in options})
        parts += self._keywords({"attrs": options} if options else {})
        targets = [self._name(result) for result in op.results]
        if self.functions is not None:
            function, names = self.functions[op["callee"]], iter(targets)
            made = control.made_by(function)
            targets = [next(names) if item in made else "_" for item in function.body.results] + list(names)
        if op["named"]:
            text = f"pl.{'submit' if op['core_num'] is None else 'spmd_submit'}({', '.join([callee, *parts])})"
        else:
            text = f"{callee}({', '.join(parts)})"
        alone = "," if op["named"] and len(targets) == 1 else ""
        self._line(f"{', '.join(targets)}{alone} = {text}" if op.results else text)


def _decorator_options(function: Function) -> dict[str, Any]:
    # A pass may have changed or dropped an attribute that the user set, and then its word counts.
    users = {
        name: item
        for name, item in function.user_attributes.items()
        if name in COMPILERS_OWN or name in function.attributes
    }
    compilers = {
        name: item
        for name, item in function.attributes.items()
        if name in COMPILERS_OWN or name not in users or users[name] is not item
    }
    options: dict[str, Any] = {"type": function.func_type}
    options |= {name: compilers.pop(name) for name in ("graph", "auto_scope") if name in compilers}
    return options | {keyword: table for keyword, table in (("attrs", users), ("compiler_attrs", compilers)) if table}


def _is_default(arg: Any, default: Any) -> bool:
    return type(arg) is type(default) and arg == default


@as_python.register
def _function_text(function: Function) -> str:
    return _HEADER + "\n" + "\n".join(_FunctionPrinter(None).function(function)) + "\n"


@as_python.register
def _program_text(program: Program) -> str:
    methods = ["\n".join(_FunctionPrinter(program.functions).function(f)) for f in program.functions.values()]
    return f"{_HEADER}\n@pl.program\nclass {identifier(program.name)}:\n" + "\n\n".join(methods) + "\n"
