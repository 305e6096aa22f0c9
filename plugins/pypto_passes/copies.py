"""PlaceCopies: orchestration moves no data, so its `assemble` becomes a view where that is safe, else a task."""

from __future__ import annotations

from collections.abc import Sequence

from pypto.ops import control
from pypto.ops import primitives as prim
from pypto.ops.boxes import origin, padded_to
from pypto.ops.scalars import LinearForms
from pypto.ops.standard import memory, shapes
from pypto_core import (
    Aliases,
    Block,
    Builder,
    Function,
    Op,
    Operand,
    Program,
    ProgramError,
    Rewriter,
    Target,
    Value,
    warn,
)

from .queries import map_orchestration, orchestration, replayed
from .redirects import Redirects, is_copy, is_returned


def _shifts(copy: Op) -> list[int | None]:
    """For a copy from one part of a tensor to another: how far it moves along each axis, where that is constant."""
    view = copy["source"].producer
    if view is None or view.definition is not shapes.slice_view or view["input"] is not copy["target"]:
        return []
    forms = LinearForms()
    pairs = zip(view["offset"], copy["offset"], strict=True)
    return [] if view["drop_dims"] else [forms.difference(a, b) for a, b in pairs]


def _is_already_there(copy: Op) -> bool:
    return set(_shifts(copy)) == {0}


def _moves_clear(copy: Op) -> bool:
    """Whether it moves a part of a tensor further than that part reaches."""
    axes = zip(_shifts(copy), copy["source"].shape, strict=False)
    return any(shift is not None and 0 <= extent <= abs(shift) for shift, extent in axes)


class _Placer(Rewriter):
    """Makes a copy's source a view of its target, or else the copy a task."""

    def __init__(self, function: Function, program: Program, target: Target) -> None:
        super().__init__()
        self._function, self._aliases = function, Aliases(function.body)
        self._redirects = Redirects(function, program, target).planned

    def rewrite(self, op: Op) -> Sequence[Operand]:
        if op.results and op.result in self._redirects:
            copy, steps = self._redirects[op.result]
            early = replayed(steps, self.replacements)
            target, offset = early.substitute((copy["target"], copy["offset"]))
            dropped = tuple(range(len(offset) - len(op["shape"])))
            return [shapes.slice_view(target, padded_to(len(offset), op["shape"], 1), offset, None, dropped or None)]
        if not is_copy(op):
            return self.keep(op)
        copy = self.original(op)
        if copy["source"] in self._redirects or _is_already_there(copy):
            return ()
        made = copy["source"].producer
        if not (made and made.definition is memory.new_tensor) and not is_returned(copy, self._function):
            warn("this is copied by a task of its own; upstream's compiler would copy nothing here", copy.span)
        staging = _staging_for(op["source"]) if self._may_overwrite_its_source(copy) else None
        with Builder() as kernel:
            if staging:
                memory.copy_into(staging, op["source"], origin(staging))
            self.keep(op.with_args(source=staging or op["source"]))
        control.at.emit({"name_hint": "assemble"}, regions=[kernel.block()])
        return ()

    def _may_overwrite_its_source(self, copy: Op) -> bool:
        if memory.copy_piece(copy["source"]) == copy["source"].shape or _moves_clear(copy):
            return False
        return self._aliases.may_overlap(copy["source"], copy["target"])


def _staging_for(source: Value) -> Value:
    """A new tensor with the run-time extents of `source`, which may have been trimmed."""
    axes = range(len(source.shape))
    shape = tuple(memory.dim(source, axis) for axis in axes)
    staging = memory.new_tensor(shape, source.dtype)
    staging.name = "staging"
    return shapes.slice_view(staging, shape, origin(source), tuple(prim.extent_of(source, axis) for axis in axes))


def run(program: Program, target: Target) -> Program:
    def placed(function: Function) -> Function:
        has_copies = any(map(is_copy, function.body.walk()))
        return _Placer(function, program, target).function(function) if has_copies else function

    return map_orchestration(program, placed)


def verify(program: Program, target: Target) -> None:
    def check(block: Block) -> None:
        for op in block.ops:
            if is_copy(op):
                raise ProgramError("a copy is left in orchestration", op.span)
            for region in op.regions if op.definition is not control.at else ():
                check(region)

    for function in orchestration(program):
        check(function.body)
