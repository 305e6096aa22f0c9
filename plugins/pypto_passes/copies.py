"""PlaceCopies: orchestration moves no data, so its `assemble` becomes a view where that is safe, else a task."""

from __future__ import annotations

from collections.abc import Sequence

from pypto.ops import control
from pypto.ops.boxes import padded_to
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

from .queries import deep, map_orchestration, orchestration, recipe, replayed


def _is_copy(op: Op) -> bool:
    return op.definition is memory.copy_into and op["target"].is_tensor and op["source"].is_tensor


def _is_already_there(copy: Op) -> bool:
    view = copy["source"].producer
    if view is None or view.definition is not shapes.slice_view or view["input"] is not copy["target"]:
        return False
    forms = LinearForms()
    pairs = zip(view["offset"], copy["offset"], strict=True)
    return not view["drop_dims"] and all(forms.difference(a, b) == 0 for a, b in pairs)


class _Placer(Rewriter):
    """Makes a copy's source a view of its target, or else the copy a task."""

    def __init__(self, function: Function) -> None:
        super().__init__()
        self._aliases, self._header = Aliases(function.body), function.span
        self._redirected: dict[Value, tuple[Op, list[Op]]] = {}
        for block in (function.body, *(region for op in function.body.walk() for region in op.regions)):
            for at, op in enumerate(block.ops):
                if _is_copy(op):
                    self._plan(block, at)

    def _plan(self, block: Block, at: int) -> None:
        copy = block.ops[at]
        source, target = copy["source"], copy["target"]
        made = source.producer
        is_new = made is not None and made.definition is memory.new_tensor
        is_returned = copy.span == self._header  # the SDK's own copy, into an Out that it has added
        if not is_new and not is_returned and not _is_already_there(copy):
            warn("this is copied by a task of its own; upstream's compiler would copy nothing here", copy.span)
        if not is_new or made not in block.ops or made["init_value"] is not None or made["manual_dep"]:
            return
        if source.dtype is not target.dtype or len(source.shape) > len(target.shape) or source in self._redirected:
            return
        between = block.ops[block.ops.index(made) : at]
        later = {value for op in between for value in op.results}
        steps = recipe([target, *(n for n in copy["offset"] if isinstance(n, Value))], lambda v: v not in later)
        read, written = self._aliases.accesses(inner for op in between for inner in deep(op))
        rest = Block((), block.ops[at + 1 :], block.results).captures()
        used_later = any(value.is_tensor and source in self._aliases.roots(value) for value in rest)
        if steps is not None and not used_later and not self._aliases.roots(target) & (read | written):
            self._redirected[source] = copy, steps

    def rewrite(self, op: Op) -> Sequence[Operand]:
        if op.results and op.result in self._redirected:
            copy, steps = self._redirected[op.result]
            early = replayed(steps, self.replacements)
            target, offset = early.substitute((copy["target"], copy["offset"]))
            dropped = tuple(range(len(offset) - len(op["shape"])))
            return [shapes.slice_view(target, padded_to(len(offset), op["shape"], 1), offset, None, dropped or None)]
        if not _is_copy(op):
            return self.keep(op)
        if op["source"] not in map(self.replacements.get, self._redirected) and not _is_already_there(op):
            with Builder() as kernel:
                self.keep(op)
            control.at.emit({"name_hint": "assemble"}, regions=[kernel.block()])
        return ()


def run(program: Program, target: Target) -> Program:
    return map_orchestration(program, lambda f: _Placer(f).function(f) if any(map(_is_copy, f.body.walk())) else f)


def verify(program: Program, target: Target) -> None:
    def check(block: Block) -> None:
        for op in block.ops:
            if _is_copy(op):
                raise ProgramError("a copy is left in orchestration", op.span)
            for region in op.regions if op.definition is not control.at else ():
                check(region)

    for function in orchestration(program):
        check(function.body)
