"""Which statements one core runs, and with what sizes. Only the scalars that decide those are computed.

Machine code becomes a Python function for that. No text of the user's goes into it: all is numbered.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Sequence
from typing import Any

from pypto.ops.scalar_functions import SCALAR_FUNCTIONS
from pypto_machine import code as m
from pypto_machine.code import Code, GlobalRef, Instruction, Statement
from pypto_machine.scalars import Calc, Expr, Var, evaluate, is_conversion, is_float, variables

Event = int | tuple[int, ...]
"""A statement's place among the sites, alone or before those of its sizes that only the run knows."""
Trace = tuple[Event, ...]
ScalarReader = Callable[[Instruction, int | None], Any]
"""The value of a `read` at this offset, or of a `get`, for which the offset is None."""

_SIGNS = {"add": "+", "sub": "-", "mul": "*"}


def sizes_of(statement: Statement) -> tuple[Expr, ...]:
    return statement.opcode.cost.sizes(statement) if isinstance(statement, Instruction) else ()


def _defined_by(statement: Statement) -> Var | None:
    target = getattr(statement, "target", None)
    return target if isinstance(target, Var) else None


def steering(code: Code) -> set[Var]:
    """The variables on which a loop, a branch or a size depends."""
    definitions: dict[Var, list[Statement]] = collections.defaultdict(list)
    pending: list[Var] = []
    for statement in m.walk(code):
        if target := _defined_by(statement):
            definitions[target].append(statement)
        pending += m.inputs(statement) if m.bodies(statement) else []
        pending += [variable for size in sizes_of(statement) for variable in variables(size)]
    found: set[Var] = set()
    while pending:
        if (variable := pending.pop()) not in found:
            found.add(variable)
            for statement in definitions[variable]:
                is_on_chip = isinstance(statement, Instruction) and bool(statement.tiles)
                pending += [] if is_on_chip else m.inputs(statement)
    return found


class Tracer:
    """For the code of one core. `inputs` are the launch's variables that bear on its trace."""

    def __init__(self, code: Code, launch_variables: Sequence[Var]) -> None:
        self._steering = steering(code)
        self.inputs = [variable for variable in launch_variables if variable in self._steering]
        self.reads = [s for s in m.instructions(code) if _defined_by(s) in self._steering]
        """The instructions whose values bear on it."""
        self.sites: list[Statement] = []
        self.loops: list[m.Loop | None] = []
        """The innermost loop around each site."""
        self._names: dict[Var, str] = {}
        self._globals: dict[str, Any] = {"evaluate": evaluate}
        self._lines = [f"def run(trace, read, {', '.join(map(self._text, self.inputs))}):"]
        self._code(code, 1, None)
        unset = " = ".join(name for variable, name in self._names.items() if variable not in self.inputs)
        self._lines.insert(1, f" {unset} = 0" if unset else " pass")
        exec(compile("\n".join(self._lines), "<pypto estimate>", "exec"), self._globals)

    def __call__(self, values: Sequence[Any], read: ScalarReader) -> Trace:
        """The trace for these values of `inputs`."""
        trace: list[Event] = []
        self._globals["run"](trace, read, *values)
        return tuple(trace)

    def _constant(self, item: object) -> str:
        name = f"k{len(self._globals)}"
        self._globals[name] = item
        return name

    def _text(self, expr: Expr) -> str:
        if isinstance(expr, Var):
            return self._names.setdefault(expr, f"v{len(self._names)}")
        if not isinstance(expr, Calc):
            return self._constant(expr) if isinstance(expr, float) else f"({int(expr)})"
        args = list(map(self._text, expr.args))
        if not is_conversion(expr.fn) and not any(map(is_float, expr.args)):
            if sign := _SIGNS.get(expr.fn) or SCALAR_FUNCTIONS[expr.fn].symbol:
                return f"({f' {sign} '.join(args)})"
            if expr.fn in ("min", "max"):
                return f"{expr.fn}({', '.join(args)})"
        return f"evaluate({self._constant(expr.fn)}, ({', '.join(args)},))"

    def _code(self, code: Code, depth: int, loop: m.Loop | None) -> None:
        events: list[str] = []

        def line(text: str) -> None:
            if events:
                self._lines.append(f"{' ' * depth}trace += ({', '.join(events)},)")
                events.clear()
            self._lines.append(" " * depth + text)

        for statement in code:
            if isinstance(statement, m.Begin):
                continue
            sizes = [self._text(size) for size in sizes_of(statement) if isinstance(size, Var | Calc)]
            site = str(len(self.sites))
            events.append(f"({site}, {', '.join(sizes)})" if sizes else site)
            self.sites.append(statement)
            self.loops.append(loop)
            target = _defined_by(statement)
            if target in self._steering:
                assert target
                line(f"{self._text(target)} = {self._value_of(statement)}")
            elif isinstance(statement, m.Loop):
                bounds = ", ".join(map(self._text, (statement.start, statement.stop, statement.step)))
                line(f"for {self._text(statement.index)} in range({bounds}):")
                self._code(statement.body, depth + 1, statement)
            elif isinstance(statement, m.If):
                line(f"if {self._text(statement.condition)}:")
                self._code(statement.then, depth + 1, loop)
                line("else:")
                self._code(statement.otherwise, depth + 1, loop)
            elif isinstance(statement, m.While):
                line("while True:")
                self._code(statement.test, depth + 1, loop)
                line(f" if not {self._text(statement.condition)}: break")
                self._code(statement.body, depth + 1, loop)
        line("pass")

    def _value_of(self, statement: Statement) -> str:
        if isinstance(statement, m.Assign):
            return self._text(statement.value)
        assert isinstance(statement, Instruction)
        place = next((item for item in statement.sources if isinstance(item, GlobalRef)), None)
        return f"read({self._constant(statement)}, {self._text(place.offset) if place else None})"
