"""Assignments and other simple statements."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import Any

import attrs

from pypto_core import (
    DYNAMIC,
    Composite,
    OperandError,
    ProgramError,
    ScalarType,
    Span,
    TensorType,
    Value,
    current_builder,
    describe,
    is_operand,
)

from ...ops import primitives as prim
from ...ops import scalars
from ...ops.boxes import differ_in_unit_axes
from ...ops.enums import SplitMode
from ...ops.primitives.arithmetic import cast_number
from ...ops.standard import lanes, memory, pipes, shapes
from ..annotations import Annotation, annotation_of
from .calls import Calls, Submitted
from .desugar import is_hidden, spelling


class Statements(Calls):
    outputs: dict[str, Value]
    """The parameters that are declared `Out` or `InOut`."""
    rebound: dict[str, tuple[Span | None, Value]]
    """Where each of those first got another value."""
    expected: Annotation | None = None
    """The annotation of the assignment that is being parsed, for ops that take their type from it."""
    split_mode: SplitMode | None = None
    """The mode of the `split_aiv` region that is being parsed."""

    def apply(self, op: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        implied: dict[str, Any] = {}
        if op in (pipes.tpop_from_aic, pipes.tpop_from_aiv) and self.expected:
            implied = {name: getattr(self.expected, name) for name in ("shape", "dtype", "valid_shape")}
        elif op in (lanes.aiv_shard, lanes.aic_gather) and self.split_mode:
            implied = {"split": self.split_mode.value}
        result = super().apply(op, args, {**implied, **keywords})
        if whole := self.windows.written_through(result, self.variables):
            self.update(*whole)
        return result

    def run(self, body: Sequence[ast.stmt]) -> None:
        for node in body:
            handler = getattr(self, f"_do_{type(node).__name__.lower()}", None)
            with self.at(node):
                if handler is None:
                    fix = "use `assert`" if isinstance(node, ast.Raise) else "move it out of the function"
                    word = ast.unparse(node).split()[0].rstrip(":")
                    raise ProgramError(f"`{word}` has no meaning in a body, which is parsed and not run", fix=fix)
                handler(node)

    def _do_pass(self, node: ast.Pass) -> None:
        pass

    def _do_assert(self, node: ast.Assert) -> None:
        test = self.condition(self.value(node.test))
        message = str(self.constant(node.msg)) if node.msg else ast.unparse(node.test)
        if isinstance(test, Value):
            prim.require(test, f"assertion failed: {message}")
        elif not test:
            raise ProgramError(f"assertion failed: {message}")

    def _do_expr(self, node: ast.Expr) -> None:
        result = self.value(node.value)
        op = result.producer if isinstance(result, Value) and result.is_tile else None
        if op and isinstance(op.definition, Composite) and op.definition.updates and isinstance(node.value, ast.Call):
            target = op[op.definition.updates]
            for written in (*node.value.args, *(keyword.value for keyword in node.value.keywords)):
                if (
                    isinstance(written, ast.Name)
                    and self.variables.get(written.id) is target
                    and getattr(target, "is_tile", False)
                ):
                    self.update(written.id, result)

    def _do_assign(self, node: ast.Assign) -> None:
        item = self.value(node.value)
        for target in node.targets:
            self._note_update(target, node.value)
            self.bind(target, item)

    def _note_update(self, target: ast.expr, value: ast.expr) -> None:
        """`t = pl.assemble(t, ...)` changes the caller's tile too, when `t` is a parameter."""
        if isinstance(target, ast.Name) and spelling(value) in ("assemble", "gather_row", "update_element"):
            self.updated.update({getattr(arg, "id", "") for arg in getattr(value, "args", ())[:1]} & {target.id})

    def _do_augassign(self, node: ast.AugAssign) -> None:
        old = self.value(node.target)
        if isinstance(node.target, ast.Name) and isinstance(old, Value) and old.is_tensor:
            name = node.target.id
            raise ProgramError(
                f"`{name}` is a tensor, and this would rebind its name and not write to it",
                fix=f"write `{ast.unparse(node).replace(name, f'{name}[:]', 1)}`",
            )
        self.bind(node.target, self.binary(type(node.op), old, self.value(node.value), node))

    def _do_annassign(self, node: ast.AnnAssign) -> None:
        if node.value is None:
            return
        self.expected = annotation = annotation_of(self.annotation(node.annotation))
        builder = current_builder()
        before = len(builder.ops)
        item = self.value(node.value)
        self.expected = None
        if annotation and (is_operand(item) or item is None) and not isinstance(node.annotation, ast.Name):
            is_new = len(builder.ops) > before and builder.ops[-1].results == (item,)
            item = self._annotated(item, annotation, is_new)
        self._note_update(node.target, node.value)
        self.bind(node.target, item)

    def _annotated(self, item: Any, annotation: Annotation, is_new: bool) -> Any:
        wanted = annotation.type
        if wanted is None or item is None:
            return item
        if isinstance(wanted, ScalarType) and not (isinstance(item, Value) and not item.is_scalar):
            return scalars.cast(item, wanted.dtype) if isinstance(item, Value) else cast_number(item, wanted.dtype)
        if not isinstance(item, Value) or item.is_scalar or isinstance(wanted, ScalarType):
            raise OperandError(f"{describe(item)} is not the {wanted} that the annotation says")
        # Printed IR may know less of a view's shape than its operands tell by now.
        is_printed_view = is_new and not self.source.trusted and item.is_tensor and isinstance(wanted, TensorType)
        is_alike = (len(wanted.shape), wanted.dtype) == (len(item.shape), item.dtype)
        if is_printed_view and is_alike and DYNAMIC in wanted.shape:
            builder = current_builder()
            return builder.emit(attrs.evolve(builder.ops.pop(), results=(Value(wanted),))).result
        return item

    def bind(self, target: ast.expr, item: Any) -> None:
        if isinstance(target, ast.Name):
            if "strict_ssa" in self.attributes and target.id in self.variables and target.id[0] not in "_%$":
                raise ProgramError(f"`{target.id}` is bound twice", fix="use a new name, or drop strict_ssa=True")
            if isinstance(item, Value) and not is_hidden(target.id):
                item.name = item.name or target.id
                if self.outputs.get(target.id, item) is not item:
                    self.rebound.setdefault(target.id, (current_builder().span, item))
            self.windows.note_binding(target.id, item, self.variables)
            self.variables[target.id] = item
        elif isinstance(target, ast.Tuple | ast.List):
            for part, piece in zip(target.elts, self._unpacked(item, len(target.elts)), strict=True):
                self.bind(part, piece)
        elif isinstance(target, ast.Subscript):
            self._write(target, item)
        else:
            raise ProgramError(f"`{ast.unparse(target)}` cannot be assigned to", fix="assign to a name or a subscript")

    @staticmethod
    def _unpacked(item: Any, count: int) -> tuple[Any, ...]:
        items = item if isinstance(item, tuple) else (item,)
        if isinstance(item, Submitted) and count == 2 != len(items):
            return tuple(items[:-1]), items[-1]
        if len(items) != count:
            raise ProgramError(f"{count} names cannot take {describe(item)}", fix="write one name per value")
        return items

    def _write(self, target: ast.Subscript, item: Any) -> None:
        owner = self.value(target.value)
        if not isinstance(owner, Value):
            raise ProgramError(f"{describe(owner)} cannot be changed", fix="write to a tensor, a tile or a pl.array")
        if isinstance(target.value, ast.Subscript) or not (owner.is_tensor or isinstance(target.value, ast.Name)):
            raise ProgramError("this would write to a copy", fix="use one subscript on a name: x[i, a:b] = ...")
        offsets, extents, dropped = self.box(owner, self.value(target.slice))
        if len(dropped) == len(offsets):
            changed = self.apply(memory.write, (owner, offsets, item), {})
        elif not isinstance(item, Value) or item.is_scalar:
            raise OperandError(f"{describe(item)} cannot fill a slice", fix="use pl.full(shape, dtype, value)")
        elif not self.in_kernel and owner.is_tensor and item.is_tensor:
            changed = self._copy(owner, item, offsets, extents)
        else:
            changed = memory.assign(owner, item, offsets, extents)
        if changed.is_tile:
            self.update(target.value.id, changed)  # type: ignore[attr-defined]

    def _copy(self, target: Value, source: Value, offsets: tuple[Any, ...], extents: tuple[Any, ...]) -> Value:
        window = tuple(n if isinstance(n, int) else DYNAMIC for n in extents)
        if DYNAMIC not in window + source.shape and window != source.shape:
            if not differ_in_unit_axes(window, source.shape):
                raise OperandError(f"{describe(source)} does not match a subscript of shape {list(window)}")
            source = shapes.reshape(source, window)
        return memory.copy_into(target, source, offsets)
