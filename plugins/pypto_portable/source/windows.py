"""Upstream tells a window from a tensor by its annotation, where we go by its address."""

from __future__ import annotations

import ast

from pypto_core import FunctionType

from ..problems import Problem, refused
from .body import annotation_name
from .positions import Visit
from .rules import rule

_WINDOWS = ("target", "signal", "recv_counts", "dist_tensor")
_REMOTE_SIDE = {"distributed.tensor.put": ("dst",), "distributed.tensor.get": ("src",)}


@rule(ast.Call)
def _annotation_of_a_window(node: ast.Call, visit: Visit) -> Problem | None:
    body = visit.body
    if body.function.func_type is FunctionType.Inline:
        return None
    annotations = {parameter.arg: annotation_name(parameter.annotation) for parameter in body.parameters}
    for op in (op for op in body.ops_at(node) if op.name.startswith("distributed.")):
        for window in map(op.args.get, _REMOTE_SIDE.get(op.name, _WINDOWS)):
            if window in body.function.params and annotations.get(window.name) == "Tensor":
                return refused(f"`{window.name}`, a pl.Tensor, as a window", "annotate it as a pld.DistributedTensor")
        source = op.args.get("local_data")
        if source in body.function.params and annotations.get(source.name) == "DistributedTensor":
            return refused("a window as the source of an allgather in a kernel", "gather from a pl.Tensor")
    return None
