"""The core of the PyPTO SDK: IR, registries and protocols. With `pypto.ops`, this is the plugin API."""

from .arguments import Kind, describe
from .backend import Backend, Executable, Target
from .builder import Box, Builder, current_builder
from .checks import Check
from .definitions import VALID_BOXES, Composite, Construct, OpDef, Primitive, composite, construct, primitive
from .dtypes import DataType, promote
from .effects import Aliases, has_side_effects, summarize
from .equality import assert_structural_equal, structural_equal
from .errors import (
    ConfigError,
    Error,
    OperandError,
    PluginError,
    ProgramError,
    PyptoWarning,
    RunError,
    Span,
    UnsupportedError,
    warn,
)
from .estimators import WITHOUT_DATA, Estimator
from .liveness import Liveness
from .names import identifier
from .nodes import (
    Block,
    Carry,
    Effects,
    EmbeddedIR,
    Function,
    FunctionSource,
    FunctionType,
    Op,
    Operand,
    ParamDirection,
    Program,
    Value,
    is_operand,
    type_of,
    values_in,
)
from .options import Option, ReportSection
from .passes import Pass, Property, Stage
from .plugins import API_VERSION, hookimpl, installed
from .ranks import ChipProgram, Dispatch, Engine, Fabric, Link, Memory, Placement, Stall, Waiter, Windows, World
from .rewriter import Rewriter
from .rules import Rule, Rules
from .tasks import NO_TASK, ArgDirection, Array, Launch, Report, RunOptions, Runtime, Session, Task, TaskRecord
from .types import DYNAMIC, MAX_RANK, ArrayType, ScalarType, Shape, TensorLayout, TensorType, TileType, Type
from .verifier import verify

__all__ = [
    "API_VERSION",
    "DYNAMIC",
    "MAX_RANK",
    "NO_TASK",
    "VALID_BOXES",
    "WITHOUT_DATA",
    "Aliases",
    "ArgDirection",
    "Array",
    "ArrayType",
    "Backend",
    "Block",
    "Box",
    "Builder",
    "Carry",
    "Check",
    "ChipProgram",
    "Composite",
    "ConfigError",
    "Construct",
    "DataType",
    "Dispatch",
    "Effects",
    "EmbeddedIR",
    "Engine",
    "Error",
    "Estimator",
    "Executable",
    "Fabric",
    "Function",
    "FunctionSource",
    "FunctionType",
    "Kind",
    "Launch",
    "Link",
    "Liveness",
    "Memory",
    "Op",
    "OpDef",
    "Operand",
    "OperandError",
    "Option",
    "ParamDirection",
    "Pass",
    "Placement",
    "PluginError",
    "Primitive",
    "Program",
    "ProgramError",
    "Property",
    "PyptoWarning",
    "Report",
    "ReportSection",
    "Rewriter",
    "Rule",
    "Rules",
    "RunError",
    "RunOptions",
    "Runtime",
    "ScalarType",
    "Session",
    "Shape",
    "Span",
    "Stage",
    "Stall",
    "Target",
    "Task",
    "TaskRecord",
    "TensorLayout",
    "TensorType",
    "TileType",
    "Type",
    "UnsupportedError",
    "Value",
    "Waiter",
    "Windows",
    "World",
    "assert_structural_equal",
    "composite",
    "construct",
    "current_builder",
    "describe",
    "has_side_effects",
    "hookimpl",
    "identifier",
    "installed",
    "is_operand",
    "primitive",
    "promote",
    "structural_equal",
    "summarize",
    "type_of",
    "values_in",
    "verify",
    "warn",
]
