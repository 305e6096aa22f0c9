"""Ops that make tensors and tiles, and move data between them."""

from __future__ import annotations

from typing import Any

from pypto_core import (
    DYNAMIC,
    NO_TASK,
    ArrayType,
    DataType,
    OperandError,
    TensorLayout,
    UnsupportedError,
    Value,
    composite,
    describe,
)
from pypto_core.definitions import only_if_given

from .. import control, scalars
from .. import primitives as prim
from ..boxes import (
    as_tile,
    boxed,
    converted,
    differ_in_unit_axes,
    elementwise,
    load_box,
    padded_to,
    permuted,
    reshaped,
    static,
    valid,
    with_rank,
    within,
)
from ..casts import saturated
from ..enums import PHASE_WORDS, AtomicType, CachePolicy, MemorySpace, TileLayout
from ..kinds import Data, Index, Indices, Scalar, StaticShape, Tensor
from ..primitives.bounds import same_rank
from ..primitives.views import refuse_mx
from ..promotion import element_for
from .catalog import standard
from .hints import unused_hint
from .matmul import Phase

_PIECE = (1, 1, 1, 16, 512)  # what a copy moves at a time: it fits every chip


@composite
def new_tensor(
    shape: Indices,
    dtype: DataType,
    layout: TensorLayout = TensorLayout.ND,
    manual_dep: bool = False,
    init_value: float | None = None,
) -> Value:
    """What `create_tensor` means in orchestration."""
    if layout not in (TensorLayout.ND, TensorLayout.MX_A_ZZ, TensorLayout.MX_B_NN):
        raise UnsupportedError(f"a new tensor cannot have the layout {layout.name}", fix="transpose an ND tensor")
    tensor = prim.allocate(shape, dtype, manual_dep, init_value)
    return tensor if layout is TensorLayout.ND else prim.retype(tensor, tensor.shape, layout, False)


@standard(also="tensor.create", in_orchestration=new_tensor)
def create_tensor(
    shape: Indices,
    dtype: DataType,
    layout: TensorLayout = TensorLayout.ND,
    manual_dep: bool = False,
    init_value: float | None = None,
) -> Value:
    """A new tensor; in a kernel, a new tile. Its contents are undefined until they are written.

    `init_value` fills it, but upstream has removed that keyword. With `manual_dep`, no edge is ever inferred from it.
    """
    if init_value is None:
        return prim.empty(static(shape), dtype)
    return prim.fill(init_value, static(shape), dtype)


@standard(also="tile.create")
@only_if_given("compact")
def create_tile(
    shape: StaticShape,
    dtype: DataType,
    target_memory: MemorySpace | None = MemorySpace.Vec,
    transpose: bool | None = None,
    flat_layout: bool | None = None,
    compact: bool | None = None,
) -> Value:
    """A new tile with undefined contents. `transpose`, `flat_layout` and `compact` choose a layout on the chip."""
    if compact:
        unused_hint("compact=")
    return prim.empty(shape, dtype, target_memory or MemorySpace.Vec)


@standard()
def create_l1(shape: StaticShape, dtype: DataType, transpose: bool = False) -> Value:
    """A new tile in the matrix buffer, to be filled by `gather_row`."""
    return prim.empty(shape, dtype, MemorySpace.Mat)


@standard()
def full(shape: StaticShape, dtype: DataType, value: Scalar) -> Value:
    """A tile of one value."""
    return prim.fill(element_for(dtype, value), shape, dtype)


@standard(also="ci")
def arange(start: Index, shape: StaticShape, dtype: DataType = DataType.INT32, descending: bool = False) -> Value:
    """Consecutive integers from `start`, along the last axis."""
    if dtype.is_integer and (dtype.bits < 32 or not isinstance(start, Value)):
        element_for(dtype, scalars.apply("sub" if descending else "add", start, shape[-1] - 1))  # the last must fit too
    places = converted(prim.iota(shape, len(shape) - 1), dtype)
    return elementwise("sub" if descending else "add", start, places)


@standard(shape="shapes", offset="offsets", valid_shapes="valid_shape")
@only_if_given("cache")
def load(
    tensor: Data,
    offsets: Indices,
    shapes: Indices,
    valid_shape: Indices | None = None,
    target_memory: MemorySpace | None = MemorySpace.Vec,
    clamp: bool = False,
    cache: CachePolicy | None = None,
) -> Value:
    """Copy a box of a tensor into a tile. Only the valid part is read; `clamp` trims it at the tensor's edge.

    `cache` has no effect on any backend.
    """
    if cache is CachePolicy.BYPASS:
        unused_hint("pl.CachePolicy.BYPASS")
    if tensor.is_tile:
        return part_of(tensor, offsets, static(shapes), valid_shape)
    return load_box(tensor, offsets, shapes, valid_shape, clamp, target_memory)


def part_of(source: Value, offsets: Indices, shape: tuple[int, ...], wanted: Indices | None = None) -> Value:
    """A window of a tile, valid only where the tile is."""
    tile = with_rank(source, len(shape))
    same_rank(tile, offset=offsets, valid_shape=wanted or shape)
    box: list[Index] = []
    for size, have, start, count in zip(tile.shape, valid(tile), offsets, shape, strict=True):
        unknown_place_in_full_axis = have == size and isinstance(start, Value)
        box.append(count if unknown_place_in_full_axis else scalars.clamp(scalars.apply("sub", have, start), count))
    return boxed(prim.window(tile, offsets, shape), within(wanted, box) if wanted else box)


def _fitted(source: Value, target: Value) -> Value:
    """A tile in the rank and dtype of its destination. Floats round to even, and integers keep their low bits."""
    tile, old, new = with_rank(as_tile(source), len(target.shape)), source.dtype, target.dtype
    if old.is_float != new.is_float:
        raise OperandError(f"{describe(source)} cannot go into {describe(target)}", fix="convert it with pl.cast")
    return converted(tile, new)


def written(target: Value, source: Value, offsets: Indices, atomic: AtomicType = AtomicType.None_) -> Value:
    """A tensor after the valid part of `source` is written into it, or a new tile with that part replaced."""
    if target.is_tile and len(offsets) > len(target.shape):
        return reshaped(written(with_rank(target, len(offsets)), source, offsets, atomic), target.shape)
    same_rank(target, offset=offsets)
    tile = _fitted(source, target)
    if target.is_tensor:
        refuse_mx(target)
        (prim.accumulate if atomic is AtomicType.Add else prim.store)(tile, target, offsets, valid(tile))
        return target
    if atomic is AtomicType.Add:
        raise OperandError(f"{describe(target)} is a tile, and only a tensor can be added to atomically")
    return boxed(prim.insert(target, tile, offsets, valid(tile)), valid(target))


def _drained(source: Value, dtype: DataType, scale: float | None, relu: bool) -> Value:
    """What the chip can do to a product on its way out of the accumulator."""
    if relu:
        source = elementwise("max", source, 0)
    if scale is None:
        return source
    return saturated(elementwise("mul", converted(as_tile(source), DataType.FP32), scale), dtype, "rint")


@standard(
    enum_words=PHASE_WORDS, updates="output_tensor", update_kind="always", offset="offsets", tensor="output_tensor"
)
@only_if_given("st_phase", "pre_quant", "pre_relu")
def store(
    tile: Data,
    offsets: Indices,
    output_tensor: Data,
    shapes: Indices | None = None,
    *,
    atomic: AtomicType = AtomicType.None_,
    st_phase: Phase | None = None,
    pre_quant: float | None = None,
    pre_relu: bool = False,
) -> Value:
    """Write the valid part of a tile into a tensor, in place, and return that tensor.

    `shapes` is the tile's shape in the tensor's axes, where their ranks differ. `pre_relu` takes `relu` first.
    `pre_quant` then multiplies in FP32, and rounds to the tensor's dtype, with ties to even and within its range.
    `st_phase` has no effect on any backend.
    """
    if st_phase not in (None, "unspecified"):
        unused_hint("st_phase=")
    tile = _drained(tile, output_tensor.dtype, pre_quant, pre_relu)
    if shapes and len(shapes) != len(tile.shape):
        tile = reshaped(as_tile(tile), static(shapes))
    return written(output_tensor, tile, offsets, atomic)


def copy_piece(source: Value) -> tuple[int, ...]:
    """The shape of what a copy loads at a time."""
    axes = zip(_PIECE[-len(source.shape) :], source.shape, strict=True)
    return tuple(min(n, size) if size > 0 else n for n, size in axes)


def _without_spare_axes(tensor: Value, rank: int) -> Value:
    """A view without the unit axes that `with_rank` would drop from a tile."""
    spare = [axis for axis, n in enumerate(tensor.shape) if n == 1][: max(0, len(tensor.shape) - rank)]
    if all(place == axis for place, axis in enumerate(spare)):  # each piece loses leading ones by itself
        return tensor
    return prim.view_axes(tensor, tuple(axis for axis in range(len(tensor.shape)) if axis not in spare))


@composite
@only_if_given("pre_quant", "pre_relu")
def copy_into(
    target: Data,
    source: Data,
    offset: Indices,
    *,
    atomic: AtomicType = AtomicType.None_,
    pre_quant: float | None = None,
    pre_relu: bool = False,
) -> Value:
    """What `assemble` means in orchestration. A pass redirects the source's producer, or makes it a task."""
    if pre_quant is not None or pre_relu:
        raise OperandError(
            "pre_quant= and pre_relu= work only in a kernel", fix="move this into its source's pl.at block"
        )
    if atomic is not AtomicType.None_:
        raise OperandError("an atomic add works only in a kernel", fix="move it into the pl.at block of its source")
    if not (target.is_tensor and source.is_tensor):
        return written(target, source, offset)
    source = _without_spare_axes(source, len(offset))
    rank = len(source.shape)
    extents = [prim.extent_of(source, axis) for axis in range(rank)]
    piece = copy_piece(source)

    def copy_from(corner: Indices) -> list[Value]:
        if len(corner) == rank:
            shifted = zip(offset, padded_to(len(offset), corner[-len(offset) :], 0), strict=True)
            place = tuple(scalars.apply("add", start, step) for start, step in shifted)
            written(target, load_box(source, corner, piece, clamp=True), place)
        else:
            size = piece[len(corner)]
            count = scalars.apply("floordiv", scalars.apply("add", extents[len(corner)], size - 1), size)
            control.repeat(count, (), lambda n: copy_from((*corner, scalars.apply("mul", n, size))))
        return []

    copy_from(())
    return target


@standard(updates="target", update_kind="part", offsets="offset", in_orchestration=copy_into)
@only_if_given("pre_quant", "pre_relu")
def assemble(
    target: Data,
    source: Data,
    offset: Indices,
    *,
    atomic: AtomicType = AtomicType.None_,
    pre_quant: float | None = None,
    pre_relu: bool = False,
) -> Value:
    """Write the valid part of `source` at `offset`. A tensor is changed in place; a tile gives a new tile.

    `pre_quant` and `pre_relu` are as for `store`.
    """
    return written(target, _drained(source, target.dtype, pre_quant, pre_relu), offset, atomic)


@composite
def load_whole(tensor: Tensor) -> Value:
    """A tensor as a tile, where the two meet in one variable."""
    return as_tile(tensor)


@composite
def assign(target: Data, source: Data, offset: Indices, shape: Indices) -> Value:
    """`target[a:b, c:d] = source`: an `assemble` that must fit the subscript."""
    tile = as_tile(source)
    window = tuple(n if isinstance(n, int) else DYNAMIC for n in shape)
    tile = reshaped(tile, window) if differ_in_unit_axes(tile.shape, window) else with_rank(tile, len(window))
    cause = f"{describe(source)} does not match a subscript of shape {describe(shape)} of {describe(target)}"
    if any(size < n for size, n in zip(tile.shape, window, strict=True)):
        raise OperandError(cause, fix="make the shapes equal; pl.row_expand and pl.col_expand repeat a vector")
    for have, n in zip(valid(tile), shape, strict=True):
        if isinstance(n, int):
            scalars.ensure(scalars.apply("le", have, n), cause, "make the shapes equal")
    if DYNAMIC in window:
        tile = boxed(prim.move(tile), within(shape, valid(tile)))
    return written(target, tile, offset)


@standard(updates="dst", update_kind="part", acc="dst")
def gather_row(
    dst: Data,
    src: Tensor,
    dst_offset: Indices,
    src_offset: Indices,
    shapes: StaticShape,
    transpose: bool = False,
    *,
    valid_shape: Indices | None = None,
) -> Value:
    """Copy a box of a tensor into a tile, transposed if asked. `valid_shape` says how much of it really moves."""
    rows = load_box(src, src_offset, shapes, valid_shape)
    return written(dst, permuted(with_rank(rows, 2), (1, 0)) if transpose else rows, dst_offset)


@standard()
def move(
    tile: Data, target_memory: MemorySpace, blayout: TileLayout | None = None, slayout: TileLayout | None = None
) -> Value:
    """The same tile in another on-chip buffer. Buffers and layouts change no value."""
    source = as_tile(tile)
    return boxed(prim.move(source, target_memory), valid(source))


def _place(data: Value, indices: Index | Indices) -> tuple[Value, Indices]:
    place = indices if isinstance(indices, tuple) else (indices,)
    if not place:
        raise OperandError(f"an element of {describe(data)} needs a position", fix="give one index per axis")
    if data.is_tile and len(place) > len(data.shape):
        return with_rank(data, len(place)), place
    if data.is_tile and set(data.shape[: len(data.shape) - len(place)]) == {1}:
        return data, padded_to(len(data.shape), place, 0)
    return data, place


@standard(also="array.get_element", indices="offset", index="offset", array="src")
def read(src: Data, offset: Index | Indices) -> Value:
    """One element, as a scalar."""
    return prim.get(*_place(src, offset))


@standard(also="array.update_element", updates="dst", update_kind="part", indices="offset", index="offset", array="dst")
def write(dst: Data, offset: Index | Indices, value: Scalar | None) -> Value:
    """Set one element. A tensor is changed in place; a tile or an array gives a new one. None is "no task"."""
    target, place = _place(dst, offset)
    if value is None and dst.dtype is not DataType.TASK_ID:
        raise OperandError(f"None cannot go into {describe(dst)}")
    number = NO_TASK if value is None else element_for(dst.dtype, value)
    if dst.is_tensor:
        prim.put(target, place, number)
        return dst
    unit = (1,) * len(place)
    cell = prim.fill(number, unit, dst.dtype, array=isinstance(dst.type, ArrayType))
    return reshaped(boxed(prim.insert(target, cell, place, unit), valid(target)), dst.shape)


@standard("array.create")
def create_array(extent: int, dtype: DataType) -> Value:
    """A vector of scalars that orchestration can hold too. It starts as zeros, or as "no task" for TaskIds."""
    return prim.fill(NO_TASK if dtype is DataType.TASK_ID else 0, static([extent], "an array"), dtype, array=True)


@standard()
def dim(tensor: Data, axis: int) -> Any:
    """The extent of an axis: a constant, unless it is dynamic."""
    if not -len(tensor.shape) <= axis < len(tensor.shape):
        raise OperandError(f"{describe(tensor)} has no axis {axis}")
    return tensor.shape[axis] if tensor.shape[axis] != DYNAMIC else prim.extent_of(tensor, axis % len(tensor.shape))
