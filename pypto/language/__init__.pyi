# Written by docs/generate_ops.py.
# fmt: off
# ruff: noqa
# mypy: disable-error-code="override"
import os
from typing import Any, Protocol, TypeAlias
__all__ = ['AUTO', 'AccPhase', 'ArgDirection', 'Array', 'AsyncEvent', 'AsyncSession', 'AtomicType', 'BF16', 'BOOL', 'CachePolicy', 'CompactMode', 'ConstexprMarker', 'DN', 'DataType', 'DynVar', 'FP16', 'FP32', 'FP4', 'FP4E2M1X2', 'FP8E4M3FN', 'FP8E5M2', 'FP8E8M0', 'ForKind', 'FunctionType', 'HF4', 'HF8', 'INDEX', 'INT16', 'INT32', 'INT4', 'INT64', 'INT8', 'InOut', 'InlineFunction', 'IntLike', 'JITFunction', 'KernelType', 'Level', 'MX_A_ZZ', 'MX_B_NN', 'Mem', 'MemRef', 'MemRefType', 'MemorySpace', 'ND', 'NZ', 'Out', 'PadValue', 'PipeType', 'PrefetchAsyncContext', 'Ptr', 'RUNTIME', 'Role', 'STPhase', 'Scalar', 'ScopeMode', 'SplitMode', 'SyncAllMode', 'TASK_ID', 'TaskId', 'Tensor', 'TensorLayout', 'TensorView', 'Tile', 'TileLayout', 'TileView', 'Tuple', 'UINT16', 'UINT32', 'UINT4', 'UINT64', 'UINT8', 'abs', 'add', 'addc', 'adds', 'addsc', 'adir', 'aic_gather', 'aic_initialize_pipe', 'aiv_initialize_pipe', 'aiv_shard', 'and_', 'ands', 'arange', 'array', 'assemble', 'at', 'auto_chunk', 'auto_incore', 'batch_matmul', 'cast', 'ci', 'cluster', 'cmp', 'cmps', 'col_argmax', 'col_argmin', 'col_expand', 'col_expand_add', 'col_expand_div', 'col_expand_expdif', 'col_expand_max', 'col_expand_min', 'col_expand_mul', 'col_expand_sub', 'col_max', 'col_min', 'col_prod', 'col_sum', 'concat', 'cond', 'const', 'constexpr', 'cos', 'create_l1', 'create_tensor', 'create_tile', 'cross_core_slot', 'dim', 'div', 'divs', 'dump_tag', 'dynamic', 'exp', 'expand_clone', 'expands', 'fillpad', 'fillpad_expand', 'fmod', 'fmods', 'full', 'func_attr', 'function', 'gather', 'gather_row', 'gatherb', 'gemv', 'gemv_acc', 'gemv_bias', 'get_block_idx', 'get_block_num', 'get_subblock_idx', 'graph', 'import_peer_buffer', 'incore', 'inline', 'jit', 'load', 'loads', 'loads_program', 'log', 'lrelu', 'manual_scope', 'matmul', 'matmul_acc', 'matmul_bias', 'matmul_mx', 'matmul_mx_acc', 'matmul_mx_bias', 'max', 'maximum', 'maximums', 'mgather', 'min', 'minimum', 'minimums', 'move', 'mrgsort', 'mscatter', 'mul', 'muls', 'neg', 'no_dep', 'not_', 'op', 'optimizations', 'or_', 'ors', 'paged_gather', 'parallel', 'parse', 'parse_program', 'part_add', 'part_max', 'part_min', 'part_mul', 'pipeline', 'prefetch', 'prelu', 'print', 'program', 'quant_mx', 'random', 'range', 'read', 'recip', 'reinterpret_view', 'relu', 'rem', 'rems', 'reserve_buffer', 'reshape', 'row_argmax', 'row_argmin', 'row_expand', 'row_expand_add', 'row_expand_div', 'row_expand_expdif', 'row_expand_max', 'row_expand_min', 'row_expand_mul', 'row_expand_sub', 'row_max', 'row_min', 'row_prod', 'row_sum', 'rsqrt', 'scatter', 'scatter_update', 'scope', 'sel', 'sels', 'set_cache_policy', 'set_validshape', 'shl', 'shls', 'shr', 'shrs', 'sin', 'slice', 'sort32', 'split', 'split_aiv', 'spmd', 'spmd_submit', 'sqrt', 'static_assert', 'static_print', 'store', 'sub', 'subc', 'submit', 'subs', 'subsc', 'system', 'tensor', 'tfree_to_aic', 'tfree_to_aiv', 'tile', 'tmov_x2zz', 'tpop_from_aic', 'tpop_from_aiv', 'tpush_to_aic', 'tpush_to_aiv', 'transpose', 'tri', 'unroll', 'while_', 'write', 'xor', 'xors', 'yield_']
if os.name == "mypy":
    Array: Any
else:
    class Array(Any, Protocol):  # type: ignore
        """A short vector of scalars: `pl.Array[extent, dtype]`."""
        def __class_getitem__(cls, parts: Any) -> Any: ...
AsyncEvent: TypeAlias = Any
AsyncSession: TypeAlias = Any
ConstexprMarker: TypeAlias = Any
if os.name == "mypy":
    InOut: Any
else:
    class InOut(Any, Protocol):  # type: ignore
        """A parameter that is read and written."""
        def __class_getitem__(cls, parts: Any) -> Any: ...
IntLike: TypeAlias = Any
if os.name == "mypy":
    Out: Any
else:
    class Out(Any, Protocol):  # type: ignore
        """A parameter that is written, and not read before that."""
        def __class_getitem__(cls, parts: Any) -> Any: ...
PrefetchAsyncContext: TypeAlias = Any
if os.name == "mypy":
    Scalar: Any
else:
    class Scalar(Any, Protocol):  # type: ignore
        """One number: `pl.Scalar[dtype]`."""
        def __class_getitem__(cls, parts: Any) -> Any: ...
TaskId: TypeAlias = Any
if os.name == "mypy":
    Tensor: Any
else:
    class Tensor(Any, Protocol):  # type: ignore
        """Global memory: `pl.Tensor[[rows, columns], dtype]`, or bare, to take the argument's type."""
        def __class_getitem__(cls, parts: Any) -> Any: ...
if os.name == "mypy":
    Tile: Any
else:
    class Tile(Any, Protocol):  # type: ignore
        """An on-chip value: `pl.Tile[[rows, columns], dtype]`."""
        def __class_getitem__(cls, parts: Any) -> Any: ...
if os.name == "mypy":
    Tuple: Any
else:
    class Tuple(Any, Protocol):  # type: ignore
        """Several results: `pl.Tuple[A, B]`."""
        def __class_getitem__(cls, parts: Any) -> Any: ...
constexpr: TypeAlias = Any
from pypto_core import ArgDirection as ArgDirection
from pypto_core import DataType as DataType
from ..jit import JITFunction as JITFunction
from ..jit import jit as jit
from ..ops.enums import AccPhase as AccPhase
from ..ops.enums import AtomicType as AtomicType
from ..ops.enums import CachePolicy as CachePolicy
from ..ops.enums import CompactMode as CompactMode
from ..ops.enums import FunctionType as FunctionType
from ..ops.enums import KernelType as KernelType
from ..ops.enums import Level as Level
from ..ops.enums import MemorySpace as MemorySpace
from ..ops.enums import PadValue as PadValue
from ..ops.enums import PipeType as PipeType
from ..ops.enums import Role as Role
from ..ops.enums import ScopeMode as ScopeMode
from ..ops.enums import SplitMode as SplitMode
from ..ops.enums import STPhase as STPhase
from ..ops.enums import SyncAllMode as SyncAllMode
from ..ops.enums import TensorLayout as TensorLayout
from ..ops.enums import TileLayout as TileLayout
from ..ops.standard.pipes import AUTO as AUTO
from .annotations import RUNTIME as RUNTIME
from .annotations import DynVar as DynVar
from .annotations import MemRef as MemRef
from .annotations import TensorView as TensorView
from .annotations import TileView as TileView
from .annotations import dynamic as dynamic
from .decorators import InlineFunction as InlineFunction
from .decorators import function as function
from .decorators import inline as inline
from .decorators import program as program
from .syntax import cross_core_slot as cross_core_slot
from .syntax import split as split
from .text import loads as loads
from .text import loads_program as loads_program
from .text import parse as parse
from .text import parse_program as parse_program
class _Ops:
    def abs(self, input: Any) -> Any:
        """The magnitude."""
    def add(self, lhs: Any, rhs: Any, tmp: Any = ...) -> Any:
        """`lhs + rhs`."""
    def addc(self, lhs: Any, rhs: Any, rhs2: Any) -> Any:
        """`lhs + rhs + rhs2`."""
    def adds(self, lhs: Any, rhs: Any, tmp: Any = ...) -> Any:
        """`lhs + rhs`."""
    def addsc(self, lhs: Any, rhs: Any, rhs2: Any) -> Any:
        """`lhs + rhs + rhs2`."""
    def aic_gather(self, x: Any, *, split: Any = ...) -> Any:
        """Both lanes' halves as one tile for the cube; in mode NONE, lane 0's. The enclosing `split_aiv` gives `split`."""
    def aic_initialize_pipe(self, c2v_consumer_buf: Any = ..., v2c_consumer_buf: Any = ..., *, dir_mask: Any, slot_size: int, slot_num: Any = ..., local_slot_num: Any = ..., id: Any = ...) -> Any:
        """Set up the cube's end of the pipe `id`: to the lanes (`dir_mask` 1), to the cube (2), or both (3).

        It has `slot_num` slots: by default 8, or 4 each way. The buffers and sizes have no effect on a CPU."""
    def aiv_initialize_pipe(self, c2v_consumer_buf: Any = ..., v2c_consumer_buf: Any = ..., *, dir_mask: Any, slot_size: int, slot_num: Any = ..., local_slot_num: Any = ..., id: Any = ...) -> Any:
        """Set up the lanes' end of the pipe `id`: to the lanes (`dir_mask` 1), to the cube (2), or both (3).

        It has `slot_num` slots: by default 8, or 4 each way. The buffers and sizes have no effect on a CPU."""
    def aiv_shard(self, x: Any, *, split: Any = ...) -> Any:
        """This lane's half of a cube result; in mode NONE, all of it. The enclosing `split_aiv` gives `split`."""
    def and_(self, lhs: Any, rhs: Any, tmp: Any = ...) -> Any:
        """Bitwise and."""
    def ands(self, lhs: Any, rhs: Any, tmp: Any = ...) -> Any:
        """Bitwise and."""
    def arange(self, start: Any, shape: Any, dtype: DataType = ..., descending: bool = ...) -> Any:
        """Consecutive integers from `start`, along the last axis."""
    def assemble(self, target: Any, source: Any, offset: Any, *, atomic: Any = ..., pre_quant: Any = ..., pre_relu: bool = ...) -> Any:
        """Write the valid part of `source` at `offset`. A tensor is changed in place; a tile gives a new tile.

        `pre_quant` and `pre_relu` are as for `store`."""
    def batch_matmul(self, lhs: Any, rhs: Any, out_dtype: Any = ..., a_trans: bool = ..., b_trans: bool = ..., c_matrix_nz: bool = ...) -> Any:
        """`lhs @ rhs`, in FP32 or INT32. As on the chip, a narrower `out_dtype` takes effect only when it is stored."""
    def cast(self, input: Any, target_type: DataType, mode: Any = ..., *, saturation_mode: Any = ...) -> Any:
        """Convert to another dtype. The default mode sends ties away from zero; "rint" sends them to even.

        With `saturation_mode="on"`, a number outside the target's range gives the nearest one inside. The default is "off",
        unless the run option `saturate_casts` is set and the target is an integer. A cast from or to FP4E2M1X2 doubles or
        halves the last axis. A scalar ignores the mode: it truncates into an integer, and rounds to even into a float."""
    def ci(self, start: Any, shape: Any, dtype: DataType = ..., descending: bool = ...) -> Any:
        """Consecutive integers from `start`, along the last axis."""
    def cmp(self, lhs: Any, rhs: Any, cmp_type: int = ...) -> Any:
        """1 where the comparison holds and 0 elsewhere, in the dtype of `lhs`. 0 to 5 are eq, ne, lt, le, gt and ge."""
    def cmps(self, lhs: Any, rhs: Any, cmp_type: int = ...) -> Any:
        """As `cmp`, as a UINT8 mask with one bit per element, whose rows are padded to a multiple of 32 bytes."""
    def col_argmax(self, input: Any, tmp_tile: Any = ...) -> Any:
        """The INT32 place of the first greatest of each column's valid elements."""
    def col_argmin(self, input: Any, tmp_tile: Any = ...) -> Any:
        """The INT32 place of the first least of each column's valid elements."""
    def col_expand(self, lhs: Any, rhs: Any) -> Any:
        """`rhs`, which holds one value per column, repeated to the shape of `lhs`."""
    def col_expand_add(self, lhs: Any, rhs: Any, tmp: Any = ...) -> Any:
        """`lhs + rhs`, where `rhs` holds one value per column."""
    def col_expand_div(self, lhs: Any, rhs: Any, tmp: Any = ...) -> Any:
        """`lhs / rhs`, where `rhs` holds one value per column."""
    def col_expand_expdif(self, lhs: Any, rhs: Any, tmp: Any = ...) -> Any:
        """`exp(lhs - rhs)`, where `rhs` holds one value per column."""
    def col_expand_max(self, lhs: Any, rhs: Any, tmp: Any = ...) -> Any:
        """`maximum(lhs, rhs)`, where `rhs` holds one value per column."""
    def col_expand_min(self, lhs: Any, rhs: Any, tmp: Any = ...) -> Any:
        """`minimum(lhs, rhs)`, where `rhs` holds one value per column."""
    def col_expand_mul(self, lhs: Any, rhs: Any, tmp: Any = ...) -> Any:
        """`lhs * rhs`, where `rhs` holds one value per column."""
    def col_expand_sub(self, lhs: Any, rhs: Any, tmp: Any = ...) -> Any:
        """`lhs - rhs`, where `rhs` holds one value per column."""
    def col_max(self, input: Any, tmp_tile: Any = ...) -> Any:
        """The greatest of each column's valid elements."""
    def col_min(self, input: Any, tmp_tile: Any = ...) -> Any:
        """The least of each column's valid elements."""
    def col_prod(self, input: Any, tmp_tile: Any = ...) -> Any:
        """The product of each column's valid elements."""
    def col_sum(self, input: Any, tmp_tile: Any = ..., *, is_binary: bool = ...) -> Any:
        """The sum of each column's valid elements. With `is_binary` or `tmp_tile`, 16-bit rows are added in pairs."""
    def concat(self, src0: Any, src1: Any) -> Any:
        """Two tiles side by side."""
    def const(self, value: Any, dtype: DataType) -> Any:
        """A literal of a given dtype."""
    def cos(self, input: Any, high_precision: bool = ...) -> Any:
        """The cosine of an angle in radians."""
    def create_l1(self, shape: Any, dtype: DataType, transpose: bool = ...) -> Any:
        """A new tile in the matrix buffer, to be filled by `gather_row`."""
    def create_tensor(self, shape: Any, dtype: DataType, layout: Any = ..., manual_dep: bool = ..., init_value: Any = ...) -> Any:
        """A new tensor; in a kernel, a new tile. Its contents are undefined until they are written.

        `init_value` fills it, but upstream has removed that keyword. With `manual_dep`, no edge is ever inferred from it."""
    def create_tile(self, shape: Any, dtype: DataType, target_memory: Any = ..., transpose: Any = ..., flat_layout: Any = ..., compact: Any = ...) -> Any:
        """A new tile with undefined contents. `transpose`, `flat_layout` and `compact` choose a layout on the chip."""
    def dim(self, tensor: Any, axis: int) -> Any:
        """The extent of an axis: a constant, unless it is dynamic."""
    def div(self, lhs: Any, rhs: Any, high_precision: bool = ...) -> Any:
        """`lhs / rhs`. An integer tile and an integer truncate, and give 0 where `rhs` is 0. A CPU is always precise."""
    def divs(self, lhs: Any, rhs: Any, high_precision: bool = ...) -> Any:
        """`lhs / rhs`. An integer tile and an integer truncate, and give 0 where `rhs` is 0. A CPU is always precise."""
    def exp(self, input: Any, high_precision: bool = ...) -> Any:
        """e to the power of `input`."""
    def expand_clone(self, src: Any, target: Any) -> Any:
        """Write `src`, repeated along its unit axes, over all of `target`. A tensor is changed in place."""
    def expands(self, target: Any, scalar: Any) -> Any:
        """A scalar repeated to the shape and dtype of `target`."""
    def fillpad(self, value: Any, pad_value: Any = ...) -> Any:
        """Fill what is outside the valid box with zero, or the least or greatest value. All of the result is valid."""
    def fillpad_expand(self, value: Any, shape: Any, pad_value: Any = ...) -> Any:
        """As `fillpad`, into a shape that may be larger."""
    def fmod(self, lhs: Any, rhs: Any, tmp: Any = ..., high_precision: bool = ...) -> Any:
        """The remainder with the sign of `lhs`. It is always exact."""
    def fmods(self, lhs: Any, rhs: Any, tmp: Any = ..., high_precision: bool = ...) -> Any:
        """The remainder with the sign of `lhs`. It is always exact."""
    def full(self, shape: Any, dtype: DataType, value: Any) -> Any:
        """A tile of one value."""
    def gather(self, input: Any, dim: Any = ..., index: Any = ..., *, mask_pattern: Any = ..., output_dtype: Any = ..., kvalue: Any = ..., cmp_mode: Any = ..., out_cols: Any = ..., offset: int = ..., count_dtype: Any = ...) -> Any:
        """Pick along `dim`, as `torch.gather` does; or as `tile.gather_mask` or `tile.gather_compare` do.

        With indices and no `dim`, pick by row-major element numbers. A tensor is then not loaded whole."""
    def gather_row(self, dst: Any, src: Any, dst_offset: Any, src_offset: Any, shapes: Any, transpose: bool = ..., *, valid_shape: Any = ...) -> Any:
        """Copy a box of a tensor into a tile, transposed if asked. `valid_shape` says how much of it really moves."""
    def gatherb(self, src: Any, offset: Any, *, output_dtype: Any = ...) -> Any:
        """The 32 bytes of `src` at each byte offset, side by side, read as `output_dtype`."""
    def gemv(self, lhs: Any, rhs: Any, acc_phase: Any = ...) -> Any:
        """`matmul` of one row. `acc_phase` has no effect on any backend."""
    def gemv_acc(self, acc: Any, lhs: Any, rhs: Any, acc_phase: Any = ..., *, init_cond: Any = ...) -> Any:
        """`matmul_acc` of one row."""
    def gemv_bias(self, lhs: Any, rhs: Any, bias: Any, acc_phase: Any = ...) -> Any:
        """`matmul_bias` of one row."""
    def get_block_idx(self) -> Any:
        """Which block of an SPMD task this is."""
    def get_block_num(self) -> Any:
        """How many blocks the task has."""
    def get_subblock_idx(self) -> Any:
        """Which of a block's two vector lanes this is."""
    def import_peer_buffer(self, *, name: str, peer_func: str) -> Any:
        """A handle to the buffer that another kernel of the Group reserves. No effect on a CPU."""
    def load(self, tensor: Any, offsets: Any, shapes: Any, valid_shape: Any = ..., target_memory: Any = ..., clamp: bool = ..., cache: Any = ..., *, valid_shapes: Any = ...) -> Any:
        """Copy a box of a tensor into a tile. Only the valid part is read; `clamp` trims it at the tensor's edge.

        `cache` has no effect on any backend."""
    def log(self, input: Any, high_precision: bool = ...) -> Any:
        """The natural logarithm."""
    def lrelu(self, input: Any, slope: Any, tmp: Any = ...) -> Any:
        """`input` where it is positive, and `input * slope` elsewhere."""
    def matmul(self, lhs: Any, rhs: Any, out_dtype: Any = ..., a_trans: bool = ..., b_trans: bool = ..., c_matrix_nz: bool = ...) -> Any:
        """`lhs @ rhs`, in FP32 or INT32. As on the chip, a narrower `out_dtype` takes effect only when it is stored."""
    def matmul_acc(self, acc: Any, lhs: Any, rhs: Any, a_trans: bool = ..., b_trans: bool = ..., init_cond: Any = ...) -> Any:
        """`acc + lhs @ rhs`, or just the product where `init_cond` holds."""
    def matmul_bias(self, lhs: Any, rhs: Any, bias: Any) -> Any:
        """`lhs @ rhs + bias`, where `bias` holds one value per column."""
    def matmul_mx(self, lhs: Any, lhs_scale: Any, rhs: Any, rhs_scale: Any) -> Any:
        """`lhs @ rhs` in FP32, where each 32 terms of a row of `lhs` or a column of `rhs` share a power-of-two scale."""
    def matmul_mx_acc(self, acc: Any, lhs: Any, lhs_scale: Any, rhs: Any, rhs_scale: Any) -> Any:
        """`acc + matmul_mx(...)`."""
    def matmul_mx_bias(self, lhs: Any, lhs_scale: Any, rhs: Any, rhs_scale: Any, bias: Any) -> Any:
        """`matmul_mx(...) + bias`, where `bias` holds one value per column."""
    def max(self, lhs: Any, rhs: Any) -> Any:
        """The greater of two scalars. For tiles, use `maximum`."""
    def maximum(self, lhs: Any, rhs: Any, tmp: Any = ...) -> Any:
        """The greater operand; NaN wins."""
    def maximums(self, lhs: Any, rhs: Any, tmp: Any = ...) -> Any:
        """The greater operand; NaN wins."""
    def mgather(self, mem: Any, idx: Any, coalesce: Any = ..., *, gather_oob: Any = ..., target_memory: Any = ..., scratch: Any = ..., valid_shape: Any = ...) -> Any:
        """The rows of a tensor that a vector names, or its elements by row-major number.

        An index past the end is clamped, is wrapped, gives zero, or with "undefined" stops the run."""
    def min(self, lhs: Any, rhs: Any) -> Any:
        """The lesser of two scalars. For tiles, use `minimum`."""
    def minimum(self, lhs: Any, rhs: Any, tmp: Any = ...) -> Any:
        """The lesser operand; NaN wins."""
    def minimums(self, lhs: Any, rhs: Any, tmp: Any = ...) -> Any:
        """The lesser operand; NaN wins."""
    def move(self, tile: Any, target_memory: Any, blayout: Any = ..., slayout: Any = ...) -> Any:
        """The same tile in another on-chip buffer. Buffers and layouts change no value."""
    def mrgsort(self, src0: Any, src1: Any = ..., src2: Any = ..., src3: Any = ..., tmp: Any = ..., exhausted: bool = ..., *, block_len: Any = ...) -> Any:
        """Merge sorted lists of records: two to four lists, or each four consecutive runs of `block_len` elements.

        With `exhausted`, the merge of several lists stops when one of them ends, and the rest is undefined."""
    def mscatter(self, src: Any, idx: Any, output_tensor: Any) -> Any:
        """Write the elements of `src` into a tensor, in place, at the row-major numbers in `idx`."""
    def mul(self, lhs: Any, rhs: Any, tmp: Any = ...) -> Any:
        """`lhs * rhs`."""
    def muls(self, lhs: Any, rhs: Any, tmp: Any = ...) -> Any:
        """`lhs * rhs`."""
    def neg(self, input: Any) -> Any:
        """`-input`."""
    def not_(self, input: Any) -> Any:
        """Bitwise not."""
    def or_(self, lhs: Any, rhs: Any, tmp: Any = ...) -> Any:
        """Bitwise or."""
    def ors(self, lhs: Any, rhs: Any, tmp: Any = ...) -> Any:
        """Bitwise or."""
    def paged_gather(self, src: Any, indices: Any, block_table: Any, block_size: int, size: int, max_indices: int, *, space: Any = ..., col_off: int = ..., is_trans: bool = ..., is_b_matrix: bool = ...) -> Any:
        """`size` columns of the rows `block_table[i // block_size] * block_size + i % block_size`, for each index `i`.

        The result is `[max_indices, size]`, or its transpose. Rows past the last index are undefined."""
    def part_add(self, lhs: Any, rhs: Any) -> Any:
        """The sum where both operands are valid, and the valid one elsewhere. The result has the box of `lhs`."""
    def part_max(self, lhs: Any, rhs: Any) -> Any:
        """The greater where both operands are valid, and the valid one elsewhere. The result has the box of `lhs`."""
    def part_min(self, lhs: Any, rhs: Any) -> Any:
        """The lesser where both operands are valid, and the valid one elsewhere. The result has the box of `lhs`."""
    def part_mul(self, lhs: Any, rhs: Any) -> Any:
        """The product where both operands are valid, and the valid one elsewhere. The result has the box of `lhs`."""
    def prelu(self, input: Any, slope: Any, tmp: Any = ...) -> Any:
        """`input` where it is positive, and `input * slope` elsewhere."""
    def print(self, label: str, value: Any) -> Any:
        """Print a label and a scalar, or the valid part of a tile, when the program runs."""
    def quant_mx(self, src: Any, *, group_axis: Any, dtype: DataType = ...) -> Any:
        """The data `[M, K]` and the FP8E8M0 scales `[M, K / 32]` of a left operand; with `group_axis=0`, both transposed.

        A group that holds NaN or an infinity gets the scale NaN."""
    def random(self, key0: Any, key1: Any, counter0: Any, counter1: Any, counter2: Any, counter3: Any, shape: Any, dtype: DataType = ..., rounds: Any = ...) -> Any:
        """As `tile.random`, all valid."""
    def read(self, src: Any, offset: Any) -> Any:
        """One element, as a scalar."""
    def recip(self, input: Any, high_precision: bool = ...) -> Any:
        """`1 / input`."""
    def reinterpret_view(self, data: Any, dtype: DataType, *, shape: Any = ...) -> Any:
        """The same bytes as another dtype. The last axis scales with the width, unless `shape` is given."""
    def relu(self, input: Any) -> Any:
        """`maximum(input, 0)`."""
    def rem(self, lhs: Any, rhs: Any, tmp: Any = ..., high_precision: bool = ...) -> Any:
        """The remainder with the sign of `rhs`. It is always exact."""
    def rems(self, lhs: Any, rhs: Any, tmp: Any = ..., high_precision: bool = ...) -> Any:
        """The remainder with the sign of `rhs`. It is always exact."""
    def reserve_buffer(self, *, name: str, size: int, base: int = ...) -> Any:
        """A handle to on-chip room for a pipe's slots. No effect on a CPU."""
    def reshape(self, input: Any, shape: Any) -> Any:
        """The same elements in row-major order under another shape. A tensor gives a view, in a kernel too."""
    def row_argmax(self, input: Any, tmp_tile: Any = ...) -> Any:
        """The INT32 place of the first greatest of each row's valid elements."""
    def row_argmin(self, input: Any, tmp_tile: Any = ...) -> Any:
        """The INT32 place of the first least of each row's valid elements."""
    def row_expand(self, lhs: Any, rhs: Any) -> Any:
        """`rhs`, which holds one value per row, repeated to the shape of `lhs`."""
    def row_expand_add(self, lhs: Any, rhs: Any, tmp: Any = ...) -> Any:
        """`lhs + rhs`, where `rhs` holds one value per row. It may hold a 32-byte block per row instead, which is repeated."""
    def row_expand_div(self, lhs: Any, rhs: Any, tmp: Any = ...) -> Any:
        """`lhs / rhs`, where `rhs` holds one value per row."""
    def row_expand_expdif(self, lhs: Any, rhs: Any, tmp: Any = ...) -> Any:
        """`exp(lhs - rhs)`, where `rhs` holds one value per row."""
    def row_expand_max(self, lhs: Any, rhs: Any, tmp: Any = ...) -> Any:
        """`maximum(lhs, rhs)`, where `rhs` holds one value per row."""
    def row_expand_min(self, lhs: Any, rhs: Any, tmp: Any = ...) -> Any:
        """`minimum(lhs, rhs)`, where `rhs` holds one value per row."""
    def row_expand_mul(self, lhs: Any, rhs: Any, tmp: Any = ...) -> Any:
        """`lhs * rhs`, where `rhs` holds one value per row."""
    def row_expand_sub(self, lhs: Any, rhs: Any, tmp: Any = ...) -> Any:
        """`lhs - rhs`, where `rhs` holds one value per row."""
    def row_max(self, input: Any, tmp_tile: Any = ...) -> Any:
        """The greatest of each row's valid elements."""
    def row_min(self, input: Any, tmp_tile: Any = ...) -> Any:
        """The least of each row's valid elements."""
    def row_prod(self, input: Any, tmp_tile: Any = ...) -> Any:
        """The product of each row's valid elements."""
    def row_sum(self, input: Any, tmp_tile: Any = ...) -> Any:
        """The sum of each row's valid elements."""
    def rsqrt(self, input: Any, high_precision: Any = ..., *, tmp: Any = ...) -> Any:
        """`1 / sqrt(input)`, computed in FP32. A scratch tile in place of `high_precision` asks for it too."""
    def scatter(self, input: Any, dim: Any = ..., index: Any = ..., src: Any = ..., *, mask_pattern: Any = ..., dst: Any = ...) -> Any:
        """A copy of `input` with `src` placed along an axis, as `torch.scatter` does; or `tile.scatter_mask` into `dst`."""
    def scatter_update(self, input: Any, first: Any = ..., second: Any = ..., third: Any = ..., *, dim: Any = ..., index: Any = ..., src: Any = ...) -> Any:
        """A copy of `input` whose rows `index` are the rows of `src`. All axes but the last count as rows; `dim` is -2.

        What is not given by keyword follows `input` in the order `dim`, `index`, `src`."""
    def sel(self, mask: Any, lhs: Any, rhs: Any, tmp: Any = ...) -> Any:
        """`lhs` where the mask holds and `rhs` elsewhere. The mask is packed bits, or the 0 and 1 of `pl.cmp`."""
    def sels(self, mask: Any, src: Any, tmp: Any, scalar: Any) -> Any:
        """As `sel`, with a scalar where the mask does not hold."""
    def set_cache_policy(self, tensor: Any, policy: Any) -> Any:
        """Whether this kernel's reads of a tensor go through the L2 cache. No effect on any backend."""
    def set_validshape(self, input: Any, valid_rows: Any, valid_cols: Any) -> Any:
        """The same elements with another valid box on the last two axes. It may be wider than the old one."""
    def shl(self, lhs: Any, rhs: Any, tmp: Any = ...) -> Any:
        """Shift left."""
    def shls(self, lhs: Any, rhs: Any, tmp: Any = ...) -> Any:
        """Shift left."""
    def shr(self, lhs: Any, rhs: Any, tmp: Any = ...) -> Any:
        """Shift right, keeping the sign of a signed type."""
    def shrs(self, lhs: Any, rhs: Any, tmp: Any = ...) -> Any:
        """Shift right, keeping the sign of a signed type."""
    def sin(self, input: Any, high_precision: bool = ...) -> Any:
        """The sine of an angle in radians."""
    def slice(self, input: Any, shape: Any, offset: Any, valid_shape: Any = ..., drop_dims: Any = ..., pad_value: Any = ..., clamp: bool = ...) -> Any:
        """A box of a tensor or a tile: a view in orchestration, and a copy in a kernel.

        `pad_value` fills the copy outside its valid box, which stays as it is."""
    def sort32(self, src: Any, idx: Any) -> Any:
        """Sort each 32 consecutive values from greatest to least, as records with their `idx`. Ties keep their order.

        A record is two FP32 elements or four FP16 ones."""
    def sqrt(self, input: Any, high_precision: bool = ...) -> Any:
        """The square root."""
    def store(self, tile: Any, offsets: Any, output_tensor: Any, shapes: Any = ..., *, atomic: Any = ..., st_phase: Any = ..., pre_quant: Any = ..., pre_relu: bool = ...) -> Any:
        """Write the valid part of a tile into a tensor, in place, and return that tensor.

        `shapes` is the tile's shape in the tensor's axes, where their ranks differ. `pre_relu` takes `relu` first.
        `pre_quant` then multiplies in FP32, and rounds to the tensor's dtype, with ties to even and within its range.
        `st_phase` has no effect on any backend."""
    def sub(self, lhs: Any, rhs: Any, tmp: Any = ...) -> Any:
        """`lhs - rhs`."""
    def subc(self, lhs: Any, rhs: Any, rhs2: Any) -> Any:
        """`lhs - rhs + rhs2`."""
    def subs(self, lhs: Any, rhs: Any, tmp: Any = ...) -> Any:
        """`lhs - rhs`."""
    def subsc(self, lhs: Any, rhs: Any, rhs2: Any) -> Any:
        """`lhs - rhs + rhs2`."""
    def tfree_to_aic(self, tile: Any, *, split: Any = ..., id: Any = ...) -> Any:
        """Give the slot of a popped tile back to the cube."""
    def tfree_to_aiv(self, tile: Any, *, split: Any = ..., id: Any = ...) -> Any:
        """Give the slot of a popped tile back to the vector lanes."""
    def tmov_x2zz(self, src: Any, tmp: Any, *, group_axis: Any = ..., dst_rows: Any = ..., dst_cols: Any = ...) -> Any:
        """Row-major exponent bytes as a tile of scales, `[dst_rows, dst_cols]` if those are given."""
    def tpop_from_aic(self, *, shape: Any = ..., dtype: Any = ..., valid_shape: Any = ..., split: Any = ..., lane_stride: Any = ..., id: Any = ...) -> Any:
        """Wait for the cube's next tile, or with `split` this lane's part of it. The annotation may give its type."""
    def tpop_from_aiv(self, *, shape: Any = ..., dtype: Any = ..., valid_shape: Any = ..., split: Any = ..., id: Any = ...) -> Any:
        """Wait for the lanes' next tile, joined along `split`. The annotation may give its type."""
    def tpush_to_aic(self, tile: Any, *, split: Any, id: Any = ...) -> Any:
        """Send a tile, or with `split` this lane's half of one, to the cube, waiting while the pipe `id` is full."""
    def tpush_to_aiv(self, tile: Any, *, split: Any, lane_stride: Any = ..., id: Any = ...) -> Any:
        """Send a tile from the cube to the vector lanes, waiting while the pipe `id` is full."""
    def transpose(self, input: Any, axis1: int, axis2: int, tmp_tile: Any = ...) -> Any:
        """Swap two axes: a view in orchestration, and a copy in a kernel."""
    def tri(self, diagonal: Any, shape: Any, valid_shape: Any = ..., dtype: DataType = ..., upper: bool = ...) -> Any:
        """1 where `column <= row + diagonal`, or with `upper` where `column >= row + diagonal`, and 0 elsewhere."""
    def write(self, dst: Any, offset: Any, value: Any) -> Any:
        """Set one element. A tensor is changed in place; a tile or an array gives a new one. None is "no task"."""
    def xor(self, lhs: Any, rhs: Any, tmp: Any = ...) -> Any:
        """Bitwise exclusive or."""
    def xors(self, lhs: Any, rhs: Any, tmp: Any = ...) -> Any:
        """Bitwise exclusive or."""
_ops: _Ops
BF16: DataType
BOOL: DataType
DN: TensorLayout
FP16: DataType
FP32: DataType
FP4: DataType
FP4E2M1X2: DataType
FP8E4M3FN: DataType
FP8E5M2: DataType
FP8E8M0: DataType
ForKind: Any
HF4: DataType
HF8: DataType
INDEX: DataType
INT16: DataType
INT32: DataType
INT4: DataType
INT64: DataType
INT8: DataType
MX_A_ZZ: TensorLayout
MX_B_NN: TensorLayout
Mem = MemorySpace
MemRefType: Any
ND: TensorLayout
NZ: TensorLayout
Ptr: Any
TASK_ID: DataType
UINT16: DataType
UINT32: DataType
UINT4: DataType
UINT64: DataType
UINT8: DataType
abs = _ops.abs
add = _ops.add
addc = _ops.addc
adds = _ops.adds
addsc = _ops.addsc
adir: Any
aic_gather = _ops.aic_gather
aic_initialize_pipe = _ops.aic_initialize_pipe
aiv_initialize_pipe = _ops.aiv_initialize_pipe
aiv_shard = _ops.aiv_shard
and_ = _ops.and_
ands = _ops.ands
arange = _ops.arange
class _Array:
    def create(self, extent: int, dtype: DataType) -> Any:
        """A vector of scalars that orchestration can hold too. It starts as zeros, or as "no task" for TaskIds."""
    def get_element(self, src: Any, offset: Any) -> Any:
        """One element, as a scalar."""
    def update_element(self, dst: Any, offset: Any, value: Any) -> Any:
        """Set one element. A tensor is changed in place; a tile or an array gives a new one. None is "no task"."""
array: _Array
assemble = _ops.assemble
def at(level: Any, role: Any = ..., *, optimizations: Any = ..., no_dep_args: Any = ..., dumps: Any = ..., name_hint: str = ..., windowize: bool = ..., deps: Any = ..., predicate: Any = ..., allow_early_resolve: Any = ...) -> Any:
    """`with pl.at(level=pl.Level.CORE_GROUP) as tid:` runs its body as one task."""
auto_chunk: Any
auto_incore: Any
batch_matmul = _ops.batch_matmul
cast = _ops.cast
ci = _ops.ci
def cluster(*, name_hint: str = ...) -> Any:
    """`with pl.cluster():` runs the kernels in its body together."""
cmp = _ops.cmp
cmps = _ops.cmps
col_argmax = _ops.col_argmax
col_argmin = _ops.col_argmin
col_expand = _ops.col_expand
col_expand_add = _ops.col_expand_add
col_expand_div = _ops.col_expand_div
col_expand_expdif = _ops.col_expand_expdif
col_expand_max = _ops.col_expand_max
col_expand_min = _ops.col_expand_min
col_expand_mul = _ops.col_expand_mul
col_expand_sub = _ops.col_expand_sub
col_max = _ops.col_max
col_min = _ops.col_min
col_prod = _ops.col_prod
col_sum = _ops.col_sum
concat = _ops.concat
def cond(condition: Any) -> Any:
    """`pl.cond(test)`, first in the body of a `pl.while_` loop: go on while the test holds."""
const = _ops.const
cos = _ops.cos
create_l1 = _ops.create_l1
create_tensor = _ops.create_tensor
create_tile = _ops.create_tile
dim = _ops.dim
div = _ops.div
divs = _ops.divs
def dump_tag(tensor: Any) -> Any:
    """`pl.dump_tag(x)` has later launches dump a tensor, or a kernel a tile, under `enable_dump_args=1`."""
exp = _ops.exp
expand_clone = _ops.expand_clone
expands = _ops.expands
fillpad = _ops.fillpad
fillpad_expand = _ops.fillpad_expand
fmod = _ops.fmod
fmods = _ops.fmods
full = _ops.full
def func_attr(attrs: Any) -> Any:
    """`pl.func_attr({...})`, first in a function, gives it attributes."""
gather = _ops.gather
gather_row = _ops.gather_row
gatherb = _ops.gatherb
gemv = _ops.gemv
gemv_acc = _ops.gemv_acc
gemv_bias = _ops.gemv_bias
get_block_idx = _ops.get_block_idx
get_block_num = _ops.get_block_num
get_subblock_idx = _ops.get_subblock_idx
def graph(name: str) -> Any:
    """`with pl.graph("layer"):` records its body and replays it, as if that were a Graph function."""
import_peer_buffer = _ops.import_peer_buffer
incore: Any
load = _ops.load
log = _ops.log
lrelu = _ops.lrelu
def manual_scope() -> Any:
    """`with pl.manual_scope():` opens a runtime scope in which only `deps=` orders tasks."""
matmul = _ops.matmul
matmul_acc = _ops.matmul_acc
matmul_bias = _ops.matmul_bias
matmul_mx = _ops.matmul_mx
matmul_mx_acc = _ops.matmul_mx_acc
matmul_mx_bias = _ops.matmul_mx_bias
max = _ops.max
maximum = _ops.maximum
maximums = _ops.maximums
mgather = _ops.mgather
min = _ops.min
minimum = _ops.minimum
minimums = _ops.minimums
move = _ops.move
mrgsort = _ops.mrgsort
mscatter = _ops.mscatter
mul = _ops.mul
muls = _ops.muls
neg = _ops.neg
def no_dep(tensor: Any) -> Any:
    """`kernel(pl.no_dep(x))`: infer no edge from this argument."""
not_ = _ops.not_
op: Any
class _Optimizations:
    cross_core_slot: Any
    split: Any
optimizations: _Optimizations
or_ = _ops.or_
ors = _ops.ors
paged_gather = _ops.paged_gather
def parallel(start: Any, stop: Any = ..., step: Any = ..., *, init_values: Any = ...) -> Any:
    """`for i in pl.parallel(...)`: a loop whose iterations are claimed to be independent."""
part_add = _ops.part_add
part_max = _ops.part_max
part_min = _ops.part_min
part_mul = _ops.part_mul
def pipeline(start: Any, stop: Any = ..., step: Any = ..., *, stage: int, init_values: Any = ...) -> Any:
    """`for i in pl.pipeline(..., stage=n)`: a loop that a chip runs with n buffers."""
class _Prefetch:
    def async_prefetch(self, src: Any, ctx: Any) -> Any:
        """Start to pull a tensor into the L2 cache, and give an event to wait for. No effect on any backend."""
    def make_context(self) -> Any:
        """A handle for prefetches. No effect on any backend."""
    def session(self, ctx: Any) -> Any:
        """The handle under which a context's events are waited for. No effect on any backend."""
    def wait(self, event: Any, session_handle: Any) -> Any:
        """Wait for a prefetch, and say that it is done. No effect on any backend."""
prefetch: _Prefetch
prelu = _ops.prelu
print = _ops.print
quant_mx = _ops.quant_mx
random = _ops.random
def range(start: Any, stop: Any = ..., step: Any = ..., *, init_values: Any = ...) -> Any:
    """`for i in pl.range(...)`: a loop, with the bounds of Python's `range`."""
read = _ops.read
recip = _ops.recip
reinterpret_view = _ops.reinterpret_view
relu = _ops.relu
rem = _ops.rem
rems = _ops.rems
reserve_buffer = _ops.reserve_buffer
reshape = _ops.reshape
row_argmax = _ops.row_argmax
row_argmin = _ops.row_argmin
row_expand = _ops.row_expand
row_expand_add = _ops.row_expand_add
row_expand_div = _ops.row_expand_div
row_expand_expdif = _ops.row_expand_expdif
row_expand_max = _ops.row_expand_max
row_expand_min = _ops.row_expand_min
row_expand_mul = _ops.row_expand_mul
row_expand_sub = _ops.row_expand_sub
row_max = _ops.row_max
row_min = _ops.row_min
row_prod = _ops.row_prod
row_sum = _ops.row_sum
rsqrt = _ops.rsqrt
scatter = _ops.scatter
scatter_update = _ops.scatter_update
def scope(mode: Any = ...) -> Any:
    """`with pl.scope():` opens a runtime scope, whose memory is reclaimed when it ends."""
sel = _ops.sel
sels = _ops.sels
set_cache_policy = _ops.set_cache_policy
set_validshape = _ops.set_validshape
shl = _ops.shl
shls = _ops.shls
shr = _ops.shr
shrs = _ops.shrs
sin = _ops.sin
slice = _ops.slice
sort32 = _ops.sort32
def split_aiv(n: Any, *, mode: Any) -> Any:
    """`for lane in pl.split_aiv(2, mode=...):` runs its body on both vector lanes."""
def spmd(core_num: Any, *, name_hint: str = ..., optimizations: Any = ..., deps: Any = ..., predicate: Any = ..., allow_early_resolve: Any = ..., sync_start: Any = ...) -> Any:
    """`for block in pl.spmd(n):` or `with pl.spmd(n) as tid:` runs its body as one task of n blocks."""
def spmd_submit(*args: Any, **options: Any) -> Any:
    """`result, tid = pl.spmd_submit(kernel, *args, core_num=n)` does so with n blocks."""
sqrt = _ops.sqrt
def static_assert(condition: Any, msg: str = ...) -> Any:
    """`pl.static_assert(test, "why")` checks a compile-time condition."""
def static_print(*args: Any, **options: Any) -> Any:
    """`pl.static_print(...)` prints constants and types while the function is parsed."""
store = _ops.store
sub = _ops.sub
subc = _ops.subc
def submit(*args: Any, **options: Any) -> Any:
    """`result, tid = pl.submit(kernel, *args)` calls a kernel and names its task."""
subs = _ops.subs
subsc = _ops.subsc
class _System(_Ops):
    AUTO: int
    def available_aiv_count(self) -> Any:
        """How many vector cores the platform's chip has."""
    def available_cluster_count(self) -> Any:
        """How many cube cores the platform's chip has."""
    def bar_all(self) -> Any:
        """Wait for all units of this core. No effect on a CPU."""
    def bar_m(self) -> Any:
        """Wait for this core's matrix unit. No effect on a CPU."""
    def bar_v(self) -> Any:
        """Wait for this core's vector unit. No effect on a CPU."""
    def cacheinvalid(self, tensor: Any = ..., shapes: Any = ..., offsets: Any = ...) -> Any:
        """Drop the cache line where a box starts, or with no arguments all cached global memory. No effect on a CPU."""
    def fence(self) -> Any:
        """Wait until this core's writes are visible. No effect on a CPU."""
    def set_ffts(self, workspace: Any) -> Any:
        """Name the memory through which the chip passes events. No effect on a CPU."""
    def sync_dst(self, *, set_pipe: Any, wait_pipe: Any, event_id: int) -> Any:
        """Wait for a `sync_src`. No effect on any backend."""
    def sync_set(self, event_id: Any, *, pipe: Any, ffts_mode: Any = ..., core_type: Any = ...) -> Any:
        """Raise an event: for all blocks (`ffts_mode` 0), between the lanes (1), or between cube and lanes (2)."""
    def sync_src(self, *, set_pipe: Any, wait_pipe: Any, event_id: int) -> Any:
        """Signal from one unit of this core to another. No effect on any backend."""
    def sync_wait(self, event_id: Any, *, pipe: Any, core_type: Any = ...) -> Any:
        """Wait for an event. Within one kernel, its `sync_set` must come first in program order."""
    def syncall(self, *, core_type: Any = ..., mode: Any = ..., gm_workspace: Any = ..., used_cores: Any = ...) -> Any:
        """Wait until every block of the task is here. The keywords have no effect: each backend has one such barrier."""
    def task_dummy(self, *, deps: Any) -> Any:
        """A task that only waits for `deps`, so that one TaskId can stand for many."""
    def task_invalid(self) -> Any:
        """The TaskId that names no task."""
system: _System
class _Tensor(_Ops):
    def create(self, shape: Any, dtype: DataType, layout: Any = ..., manual_dep: bool = ..., init_value: Any = ...) -> Any:
        """A new tensor; in a kernel, a new tile. Its contents are undefined until they are written.

        `init_value` fills it, but upstream has removed that keyword. With `manual_dep`, no edge is ever inferred from it."""
    def dump_tag(self, tensor: Any) -> Any:
        """`pl.dump_tag(x)` has later launches dump a tensor, or a kernel a tile, under `enable_dump_args=1`."""
    def no_dep(self, tensor: Any) -> Any:
        """`kernel(pl.no_dep(x))`: infer no edge from this argument."""
    def view(self, tensor: Any, shape: Any = ..., valid_shape: Any = ..., *, layout: Any = ...) -> Any:
        """A tensor's memory under another shape, or with the last two axes swapped when `layout` flips ND and DN.

        An MX layout says that the bytes are packed scales, and ND gives the bytes of packed scales as they lie."""
tensor: _Tensor
tfree_to_aic = _ops.tfree_to_aic
tfree_to_aiv = _ops.tfree_to_aiv
class _Tile(_Ops):
    MaskPattern: Any
    def batch_matmul_acc(self, acc: Any, lhs: Any, rhs: Any, init_cond: Any = ...) -> Any:
        """As `matmul_acc`, which has its transposes before `init_cond`."""
    def cmp(self, lhs: Any, rhs: Any, cmp_type: int = ...) -> Any:
        """As `cmp`, as a UINT8 mask with one bit per element, whose rows are padded to a multiple of 32 bytes."""
    def create(self, shape: Any, dtype: DataType, target_memory: Any = ..., transpose: Any = ..., flat_layout: Any = ..., compact: Any = ...) -> Any:
        """A new tile with undefined contents. `transpose`, `flat_layout` and `compact` choose a layout on the chip."""
    def extract(self, src: Any, index_row: Any, index_col: Any, shape: Any, *, target_memory: Any) -> Any:
        """A box of a tile, in another on-chip buffer."""
    def fillpad_inplace(self, value: Any, pad_value: Any = ...) -> Any:
        """Fill what is outside the valid box with zero, or the least or greatest value. All of the result is valid."""
    def gather(self, src: Any, indices: Any, tmp: Any = ...) -> Any:
        """Elements of `src` by their row-major numbers."""
    def gather_compare(self, src: Any, kvalue: Any, tmp: Any = ..., *, cmp_mode: Any = ..., offset: int = ..., out_cols: int, count_dtype: Any = ...) -> Any:
        """For each row, `offset` plus the first `out_cols` columns that compare so with `kvalue`, and how many do.

        The places are INT32 `[rows, out_cols]`, padded with 0, and the counts are `[1, rows]`."""
    def gather_mask(self, src: Any, mask_pattern: Any, *, output_dtype: Any = ...) -> Any:
        """Every second or fourth column: P0101 the even ones, P1010 the odd. `output_dtype` reinterprets the bits."""
    def matmul_acc(self, acc: Any, lhs: Any, rhs: Any, init_cond: Any = ...) -> Any:
        """As `matmul_acc`, which has its transposes before `init_cond`."""
    def random(self, key0: Any, key1: Any, counter0: Any, counter1: Any, counter2: Any, counter3: Any, shape: Any, valid_shape: Any = ..., dtype: DataType = ..., rounds: Any = ...) -> Any:
        """Philox4x32 bits from a 64-bit key and a 128-bit counter, lowest words first. Four columns share a counter."""
    def scatter(self, dst: Any, src: Any, indexes: Any) -> Any:
        """`dst` with the elements of `src` at the row-major numbers in `indexes`."""
    def scatter_mask(self, dst: Any, src: Any, mask_pattern: Any) -> Any:
        """`dst` with `src` in every second or fourth column: the inverse of `tile.gather_mask`."""
    def select(self, mask: Any, on_true: Any, on_false: Any) -> Any:
        """As `sel`, with no scratch. One of the two branches may be a scalar."""
    def transpose_view(self, tile: Any) -> Any:
        """Swap the last two axes of a tile. On the chip no data moves."""
tile: _Tile
tmov_x2zz = _ops.tmov_x2zz
tpop_from_aic = _ops.tpop_from_aic
tpop_from_aiv = _ops.tpop_from_aiv
tpush_to_aic = _ops.tpush_to_aic
tpush_to_aiv = _ops.tpush_to_aiv
transpose = _ops.transpose
tri = _ops.tri
def unroll(start: Any, stop: Any = ..., step: Any = ..., *, init_values: Any = ...) -> Any:
    """`for i in pl.unroll(...)`: a loop that a chip may unroll. It computes what `pl.range` does."""
def while_(*, init_values: Any = ...) -> Any:
    """`for (x,) in pl.while_(init_values=(...))`: a loop whose body starts with `pl.cond`."""
write = _ops.write
xor = _ops.xor
xors = _ops.xors
def yield_(*args: Any, **options: Any) -> Any:
    """`x = pl.yield_(value)`, last in a loop with `init_values` or in each arm of an `if`: what leaves it."""
