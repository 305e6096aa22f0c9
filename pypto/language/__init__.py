"""The PyPTO language: `import pypto.language as pl`. Ops come from their definitions in `pypto.ops.standard`."""

from pypto_core import ArgDirection, DataType

from ..jit import JITFunction, jit
from ..ops import enums as _enums
from ..ops.enums import (
    AccPhase,
    AtomicType,
    CachePolicy,
    CompactMode,
    FunctionType,
    KernelType,
    Level,
    MemorySpace,
    PadValue,
    PipeType,
    Role,
    ScopeMode,
    SplitMode,
    STPhase,
    SyncAllMode,
    TensorLayout,
    TileLayout,
)
from ..ops.standard.pipes import AUTO
from . import distributed
from . import namespaces as _namespaces
from . import unsupported as _unsupported
from .annotations import (
    RUNTIME,
    Array,
    AsyncEvent,
    AsyncSession,
    ConstexprMarker,
    DynVar,
    InOut,
    IntLike,
    MemRef,
    Out,
    PrefetchAsyncContext,
    Scalar,
    TaskId,
    Tensor,
    TensorView,
    Tile,
    TileView,
    Tuple,
    constexpr,
    dynamic,
)
from .decorators import InlineFunction, function, inline, program
from .syntax import (
    at,
    cluster,
    cond,
    cross_core_slot,
    dump_tag,
    func_attr,
    graph,
    manual_scope,
    no_dep,
    parallel,
    pipeline,
    scope,
    split,
    split_aiv,
    spmd,
    spmd_submit,
    static_assert,
    static_print,
    submit,
    unroll,
    while_,
    yield_,
)
from .syntax import range_ as range
from .text import loads, loads_program, parse, parse_program

Mem = MemorySpace
tile = _namespaces.standard_namespace("tile", {**_namespaces.TOP_LEVEL, "MaskPattern": _enums.MaskPattern})
tensor = _namespaces.standard_namespace("tensor", {**_namespaces.TOP_LEVEL, "no_dep": no_dep, "dump_tag": dump_tag})
system = _namespaces.standard_namespace("system", {**_namespaces.TOP_LEVEL, "AUTO": AUTO})
array = _namespaces.standard_namespace("array", {})
prefetch = _namespaces.standard_namespace("prefetch", {})
optimizations = _namespaces.standard_namespace("optimizations", {"split": split, "cross_core_slot": cross_core_slot})
op = _namespaces.REGISTERED_OPS
auto_incore = _unsupported.Unsupported("pl.auto_incore", _unsupported.REMOVED)
auto_chunk = _unsupported.Unsupported("pl.auto_chunk", _unsupported.REMOVED)
incore = _unsupported.Unsupported("pl.incore", _unsupported.REMOVED)
Ptr = _unsupported.Unsupported("pl.Ptr", _unsupported.PRINTED_ONLY)
MemRefType = _unsupported.Unsupported("pl.MemRefType", _unsupported.PRINTED_ONLY)
ForKind = _unsupported.Unsupported("pl.ForKind", _unsupported.PRINTED_ONLY)
adir = _unsupported.Unsupported("pl.adir", _unsupported.PRINTED_ONLY)

globals().update({**DataType.__members__, **TensorLayout.__members__, **_namespaces.TOP_LEVEL})

__all__ = sorted(_namespaces.public_names(globals()))
