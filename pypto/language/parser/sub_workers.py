"""A sub-worker is plain Python that the host calls, so only its signature is parsed."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from pypto_core import ParamDirection, ProgramError

from ...ops.function_attributes import NEEDS_BINDING
from .desugar import RESULT
from .externals import declared_results, is_placeholder
from .items import RunTime
from .state import Parser


def read_sub_worker(parser: Parser, params: list[RunTime], directions: Sequence[ParamDirection]) -> None:
    source = parser.source
    if len(params) != len(source.parameters) or any(param.value.is_tile for param in params):
        raise ProgramError("a sub-worker takes only tensors and scalars", fix="annotate each parameter as one")
    last = source.tree.body[-1]
    if source.is_printed and isinstance(last, ast.Return) and last.value:
        parser.variables.names[RESULT] = parser.evaluate(last.value)
        return
    if not source.is_printed and all(map(is_placeholder, source.tree.body)):
        parser.attributes[NEEDS_BINDING] = not isinstance(last, ast.Pass)
    outputs = [param for param, way in zip(params, directions, strict=True) if way is not ParamDirection.In]
    parser.variables.names[RESULT] = declared_results(source.tree.returns, outputs)
