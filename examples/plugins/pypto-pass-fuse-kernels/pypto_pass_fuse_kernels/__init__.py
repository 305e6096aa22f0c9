"""FuseKernels: neighbouring elementwise kernels become one task. Ask for it with `RunConfig(passes=["FuseKernels"])`.

Each block of the new kernel runs its part of the first and then its part of the second. That is safe if whatever one
of them writes, and the other touches, is split among the blocks in the same way by both.
"""

from collections.abc import Iterator

from pypto.ops import control, primitives, properties
from pypto.ops.footprints import Footprint, footprints
from pypto_core import (
    Aliases,
    Block,
    Builder,
    Function,
    FunctionType,
    Op,
    ParamDirection,
    Pass,
    Program,
    Rewriter,
    Stage,
    Target,
    Value,
    hookimpl,
    summarize,
)

PYPTO_API_VERSION = 1

_ELEMENTWISE = {
    control.for_,
    control.if_,
    primitives.block_idx,
    primitives.block_num,
    primitives.broadcast,
    primitives.convert,
    primitives.fill,
    primitives.load,
    primitives.map_,
    primitives.scalar,
    primitives.scalar_cast,
    primitives.select,
    primitives.store,
}


class _Fuser(Rewriter):
    """Rewrites the entry, and adds the kernels that it makes to `functions`."""

    def __init__(self, program: Program) -> None:
        super().__init__()
        self.functions = dict(program.functions)
        self._aliases = Aliases(program.entry.body)

    def block(self, block: Block) -> Block:
        # The launches are joined before the block is copied, while `_aliases` still knows their tensors.
        ops: list[Op] = []
        for op in block.ops:
            earlier = _launch_before(ops)
            if earlier is not None and self._can_fuse(earlier, op):
                ops.remove(earlier)
                op = self._fused(earlier, op)
            ops.append(op)
        return super().block(Block(block.params, tuple(ops), block.results))

    def _is_plain_launch(self, op: Op) -> bool:
        """Whether it launches an elementwise kernel, with nothing but a block count."""
        if op.definition is not control.call:
            return False
        defaults = op.definition.signature.parameters
        given = {name for name, arg in op.args.items() if arg != defaults[name].default}
        kernel = self.functions[op["callee"]]
        is_elementwise = all(inner.definition in _ELEMENTWISE for inner in kernel.body.walk())
        is_plain = kernel.func_type is FunctionType.InCore and not kernel.attributes
        return given <= {"callee", "args", "core_num"} and is_plain and is_elementwise

    def _accesses(self, launch: Op) -> Iterator[tuple[Value, Footprint]]:
        kernel = self.functions[launch["callee"]]
        tensors = dict(zip(kernel.params, launch["args"], strict=True))
        for param, footprint in footprints(kernel).items():
            yield tensors[param], footprint

    def _can_fuse(self, first: Op, second: Op) -> bool:
        if not (self._is_plain_launch(first) and self._is_plain_launch(second)):
            return False
        if first["core_num"] != second["core_num"]:
            return False
        if first["core_num"] in (None, 1):  # one block keeps the order of everything
            return True
        return all(
            a is b and in_first.union(in_second).separates_blocks
            for a, in_first in self._accesses(first)
            for b, in_second in self._accesses(second)
            if (in_first.is_written or in_second.is_written) and self._aliases.may_overlap(a, b, disjoint_params=True)
        )

    def _fused(self, first: Op, second: Op) -> Op:
        taken = dict.fromkeys(arg for launch in (first, second) for arg in launch["args"] if isinstance(arg, Value))
        params = {arg: arg.fresh() for arg in taken}
        with Builder(first.span, isolated=True) as builder:
            for launch in (first, second):
                args = [params[arg] if isinstance(arg, Value) else arg for arg in launch["args"]]
                Rewriter().splice(self.functions[launch["callee"]].body, args)
        body = builder.block(params.values())
        name = f"{first['callee']}_and_{second['callee']}"
        while name in self.functions:
            name += "_"
        self.functions[name] = Function(name, FunctionType.InCore, body, _directions(body), span=first.span)
        with Builder(first.span):
            return control.emit_call(self.functions[name], list(taken), core_num=first["core_num"])


def _launch_before(ops: list[Op]) -> Op | None:
    """The last op with an effect. Allocations, views and scalars may stand between two launches."""
    for op in reversed(ops):
        if op.regions or op.effects.reads or op.effects.writes or op.effects.ordered:
            return op
    return None


def _directions(body: Block) -> tuple[ParamDirection, ...]:
    tensors = [param for param in body.params if param.is_tensor]
    effects = summarize(body, tensors)
    written = {tensors[n]: ParamDirection.InOut if n in effects.reads else ParamDirection.Out for n in effects.writes}
    return tuple(written.get(param, ParamDirection.In) for param in body.params)


def run(program: Program, target: Target) -> Program:
    fuser = _Fuser(program)
    fuser.functions[program.entry_name] = fuser.function(program.entry)
    ops = [op for function in fuser.functions.values() for op in function.body.walk()]
    used = {program.entry_name, *(op["callee"] for op in ops if op.definition is control.call)}
    return program.with_functions([function for name, function in fuser.functions.items() if name in used])


@hookimpl
def pypto_passes() -> list[Pass]:
    fuse = Pass(
        "FuseKernels",
        run,
        Stage.OPTIMIZE,
        "Make one task of neighbouring elementwise kernels",
        requires=(properties.SIMPLIFIED,),
        invalidates=(properties.SIMPLIFIED,),
        before=(properties.DIRECTIONS, properties.SCOPES_PLACED),
        needs_disjoint_arguments=True,
    )
    return [fuse]
