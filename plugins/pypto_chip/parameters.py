"""What the launches of a kernel tell about its tensors: which may overlap, and whose shape and strides are fixed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from pypto.ops import control
from pypto.ops import primitives as prim
from pypto.ops.externals import external_of
from pypto_core import DYNAMIC, Aliases, Function, Program, TensorLayout, TensorType, Value
from pypto_machine.code import TensorParam
from pypto_machine.scalars import Expr, Facts, Var

from . import ranks
from .strided import dense_strides
from .tensors import View

_EXTENT = Facts(0, (1 << 32) - 1)


class Knowledge(NamedTuple):
    """What holds of a tensor parameter at every launch."""

    memory: int
    """Equal for parameters that may overlap."""
    is_whole: bool
    """No view has trimmed it, so its static extents are its run-time ones."""
    is_dense: bool
    may_be_window: bool = False
    """The program deals with other ranks, and this may be a tensor that its entry was given."""
    context: int | None = None
    """If the kernel reaches other ranks through it: the place of its context among the kernel's parameters."""


class _Argument(NamedTuple):
    """What holds of a tensor at one launch. `roots` stands for the memory that it may lie in."""

    roots: set[object]
    is_whole: bool
    is_dense: bool
    may_be_window: bool


def _origin(value: Value) -> Value:
    while value.producer and value.producer.definition in (prim.view_shape, prim.view_axes):
        op = value.producer
        if op.definition is prim.view_axes and (kept := [n for n in op["axes"] if n is not None]) != sorted(kept):
            break
        value = op["tensor"]
    return value


def _is_allocated(value: Value) -> bool:
    return value.producer is not None and value.producer.definition is prim.allocate


def known(program: Program) -> dict[str, list[Knowledge]]:
    """By kernel, for each tensor parameter. The entry's own arguments are taken not to overlap."""
    sites: defaultdict[str, list[list[_Argument]]] = defaultdict(list)
    has_peers = any(map(ranks.deals_with_others, program.functions.values()))
    for caller in program.functions.values():
        if caller.func_type.is_kernel:
            continue
        aliases, is_entry = Aliases(caller.body), caller.name == program.entry_name
        for op in caller.body.walk():
            if op.definition is control.call:
                site = []
                for arg in (arg for arg in op["args"] if isinstance(arg, Value) and arg.is_tensor):
                    # The boundary tensors of a Graph function may be views of one another.
                    roots = {root if is_entry or _is_allocated(root) else caller for root in aliases.roots(arg)}
                    origin = _origin(arg)
                    is_dense = _is_allocated(origin)
                    is_whole = is_dense or (is_entry and origin in caller.params)
                    may_be_window = has_peers and not all(map(_is_allocated, aliases.roots(arg)))
                    site.append(_Argument(set(roots), is_whole, is_dense, may_be_window))
                sites[op["callee"]].append(site)
    kernels = [f for f in program.functions.values() if f.func_type.is_kernel and not external_of(f)]
    return {kernel.name: _merged(kernel, sites[kernel.name]) for kernel in kernels}


def _merged(kernel: Function, sites: list[list[_Argument]]) -> list[Knowledge]:
    count = sum(param.is_tensor for param in kernel.params)
    memory = list(range(count))
    for site in sites:
        for a in range(count):
            for b in range(a):
                if site[a].roots & site[b].roots:
                    memory = [memory[b] if n == memory[a] else n for n in memory]
    if not sites:
        return [Knowledge(n, is_whole=False, is_dense=False) for n in memory]
    return [
        Knowledge(
            memory[n],
            all(site[n].is_whole for site in sites),
            all(site[n].is_dense for site in sites),
            any(site[n].may_be_window for site in sites),
        )
        for n in range(count)
    ]


def changing_memories(kernel: Function, known: Sequence[Knowledge]) -> set[int]:
    """The `memory` of what can change while a kernel runs, so that a load from it has to keep its place."""
    tensors = [param for param in kernel.params if param.is_tensor]
    _, written = Aliases(kernel.body).accesses(kernel.body.walk())
    notifies = ranks.notifies(kernel)  # after which another rank may write anything
    return {fact.memory for tensor, fact in zip(tensors, known, strict=True) if notifies or tensor in written}


def bind(param: Value, number: int, knowledge: Knowledge) -> tuple[TensorParam, View]:
    assert isinstance(param.type, TensorType)
    name, shape = param.name or "tensor", param.shape
    extents = tuple(Var(f"{name}_extent{axis}", facts=_EXTENT) for axis in range(len(shape)))
    strides = tuple(Var(f"{name}_stride{axis}", facts=_EXTENT) for axis in range(len(shape)))
    sizes: list[Expr] = list(extents)
    steps: list[Expr] = list(strides)
    for axis, n in enumerate(shape):
        if n != DYNAMIC and knowledge.is_whole and not param.type.ragged:
            sizes[axis] = n
        if knowledge.is_dense and DYNAMIC not in shape[axis + 1 :]:
            steps[axis] = dense_strides(shape)[axis]
    if param.type.layout is not TensorLayout.DN:
        steps[-1] = 1
    view = View(number, param.dtype, tuple(sizes), tuple(steps))
    return TensorParam(name, knowledge.memory, param.dtype.get_byte(), extents, strides, knowledge.may_be_window), view
