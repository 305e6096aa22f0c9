"""Python stand-ins for external kernels. The C code hands their arguments to the host as it does what it prints."""

from __future__ import annotations

from pypto.ops.externals import external
from pypto_core import Op, Program, Value, type_of

from ..kernels.builder import KernelBuilder
from ..manifest import Site
from ..rule import OpRule
from ..spelling import listed, scalar_member


class StandIn(OpRule):
    """Passes an array of tensors and one of scalars."""

    prints = True  # so it runs on the thread that called the program

    def in_kernel(self, op: Op, kernel: KernelBuilder) -> None:
        code = kernel.code
        numbers = [arg for arg in op["args"] if not (isinstance(arg, Value) and arg.is_tensor)]
        scalars = [f"{{.{scalar_member(type_of(arg).dtype)} = {code.operand(arg)}}}" for arg in numbers]
        tensors = [code.names[tensor] for tensor in op.tensors]
        kernel.before_tensors_change(op)
        arrays = f"(pt_tensor[]){{{listed([*tensors, '{0}'])}}}, (pt_int *)(pt_scalar[]){{{listed([*scalars, '{0}'])}}}"
        code.line(f"strand->services->show(strand, {code.site_of(op)}, {arrays});")

    def site(self, op: Op, program: Program) -> Site:
        types = [type_of(arg) for arg in op["args"]]
        ranks, dtypes = tuple(len(type_.shape) for type_ in types), tuple(type_.dtype.name for type_ in types)
        return Site(op.span, op["key"], ranks, dtypes, op["directions"])


RULES = [
    StandIn(external),
]
