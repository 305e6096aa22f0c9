"""Programs as IR: compiling, comparing and storing them."""

from pypto_core import (
    DataType,
    Function,
    FunctionType,
    ParamDirection,
    Program,
    assert_structural_equal,
    structural_equal,
)
from pypto_core.nodes import as_python as python_print

from ..compat.options import OptimizationStrategy, PassDumpLevel
from ..host.artifact import deserialize, serialize
from ..host.compiled_program import CompiledProgram, compile

__all__ = [
    "CompiledProgram",
    "DataType",
    "Function",
    "FunctionType",
    "OptimizationStrategy",
    "ParamDirection",
    "PassDumpLevel",
    "Program",
    "assert_structural_equal",
    "compile",
    "deserialize",
    "python_print",
    "serialize",
    "structural_equal",
]
