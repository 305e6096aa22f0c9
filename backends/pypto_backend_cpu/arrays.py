"""C for the short vectors of scalars that orchestration may hold."""

from __future__ import annotations

from collections.abc import Callable

from pypto.ops import control
from pypto_core import Block, Op, UnsupportedError, Value, values_in

from .kernels.statements import StatementEmitter

MAX_ELEMENTS = 1 << 18
"""In all the arrays of a function, which live on the stack."""


def _final_uses(body: Block) -> set[tuple[Op, Value]]:
    """Where an op is the last to see a value, so that it may change it in place."""
    loop_of: dict[Value, Op | None] = {}
    last: dict[Value, Op | None] = {}

    def visit(block: Block, loop: Op | None) -> None:
        for op in block.ops:
            last.update((value, op if loop_of.get(value) is loop else None) for value in op.operands)
            for region in op.regions:
                # A `while` may hand its carries out after its body has begun, so they have no last use.
                loop_of.update(dict.fromkeys(region.params, op if op.definition is control.for_ else loop))
                visit(region, op if op.definition in (control.for_, control.while_) else loop)
            loop_of.update(dict.fromkeys(op.results, loop))
        last.update(dict.fromkeys(values_in(block.results)))

    visit(body, None)
    return {(op, value) for value, op in last.items() if op and value.is_tile}


class ArrayEmitter(StatementEmitter):
    """An array is a struct of `pt_int` or `float`, whose definition goes into `types`."""

    def __init__(self, site_of: Callable[[Op], int], body: Block, types: dict[str, str]) -> None:
        super().__init__(site_of)
        self._types = types
        self._final_uses = _final_uses(body)
        self._elements = 0

    def c_type(self, value: Value) -> str:
        if not value.is_tile:
            return super().c_type(value)
        self._elements += value.shape[0]
        if len(value.shape) != 1 or self._elements > MAX_ELEMENTS:
            raise UnsupportedError(
                f"orchestration can hold only arrays of one axis, with {MAX_ELEMENTS:,} elements in all their versions",
                fix="keep this data in a tensor",
            )
        element = "float" if value.dtype.is_float else "pt_int"
        name = f"{element}_times_{value.shape[0]}"
        self._types[name] = f"typedef struct {{ {element} at[{value.shape[0]}]; }} {name};"
        return name

    def each(self, count: object, statement: str) -> None:
        self.line(f"for (pt_int n = 0; n < {count}; n++) {statement}")

    def emit_fill(self, op: Op) -> None:
        self.each(op["shape"][0], f"{self.define(op.result)}.at[n] = {self.cast(op['value'], op['dtype'])};")

    def emit_move(self, op: Op) -> None:
        self.define(op.result, self.names[op["x"]])

    def emit_get(self, op: Op) -> None:
        place = self.operands(op["indices"])
        self.check_place(op, op["source"].shape, place)
        self.define(op.result, f"{self.names[op['source']]}.at[{place[0]}]")

    def emit_window(self, op: Op) -> None:
        (size,), (start,) = op["x"].shape, self.operands(op["offsets"])
        self.check_place(op, [size], [start])
        element = f"{start} + n < {size} ? {self.names[op['x']]}.at[{start} + n] : 0"
        self.each(op["shape"][0], f"{self.define(op.result)}.at[n] = {element};")

    def emit_insert(self, op: Op) -> None:
        target, (size,) = op["target"], op["target"].shape
        start, count = self.operands(op["offsets"] + op["extent"])
        if (op, target) in self._final_uses and op["source"] is not target:
            self.names[op.result] = self.names[target]
        else:
            self.define(op.result, self.names[target])
        with self.braces(f"if ({count} > 0)"):
            self.check_place(op, [size], [start])
            warning = f"pt_fault({self.strand}, {self.site_of(op)}, PT_CLIPPED, (const pt_int[]){{{size}}}, 1);"
            self.line(f"if ({count} > {size} - {start}) {warning}")
            copy = f"{self.names[op.result]}.at[{start} + n] = {self.names[op['source']]}.at[n];"
            self.each(f"pt_int_min({count}, {size} - {start})", copy)
