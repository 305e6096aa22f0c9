"""Lowers a kernel to its schedule. Tiles are computed and copied as late and as seldom as can be."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import attrs

from pypto_core import Aliases, Block, Box, DataType, Error, Function, Liveness, Op, Operand, Shape, Value

from ..code import Code
from ..rule import RuleBook
from ..spelling import bits_of, element_bits, literal, numbers, scalar_member, scalar_type, width
from . import lanes
from .placement import Placement
from .plan import plan_kernel
from .prefetch import forecast
from .regions import RegionResults
from .steps import Access, AccessFlag, Reduction, Schedule, TileStatement, TileStep, VectorLoop
from .tiles import Buffer, Formula, Number, Stored, Tile, Uniform, buffers_of, dense_strides, is_same_place, parts_of

MOST_FUSED_PARTS = 64
MOST_PROTECTED_VIEWS = 16
"""A store tests each live loaded tile for overlap. More than these are copied once, so that the C stays linear."""


def parameters_of(kernel: Function) -> dict[Value, str]:
    """How the functions of a `pt_kernel` spell them."""
    tensors = [param for param in kernel.params if param.is_tensor]
    scalars = [param for param in kernel.params if not param.is_tensor]
    spelt = {tensor: f"tensors[{position}]" for position, tensor in enumerate(tensors)}
    return spelt | {scalar: f"scalars[{n}].{scalar_member(scalar.dtype)}" for n, scalar in enumerate(scalars)}


class KernelBuilder:
    """What a rule adds its op to, in a kernel. The rule asks for operands in the form it needs, and binds a result."""

    def __init__(self, function: Function, symbol: str, rules: RuleBook) -> None:
        self.sites: dict[Op, int] = {}
        """The kernel's own numbers, from 0, so that its code is the same in any program."""
        self.code = Code(lambda op: f"strand->first_site + {self._own_site(op)}")
        self.liveness = Liveness(function.body)
        self.plan = plan_kernel(function.body, rules, self.liveness)
        self.placement = Placement(self.plan, self.liveness)
        self.tiles = self.placement.tiles
        self.loaded_shapes: dict[Tile, Shape] = {}
        """The tiles that are a loaded view just as it was opened."""
        self._function = function
        self._symbol = symbol
        self._rules = rules
        self._regions = RegionResults(self)
        self._aliases = Aliases(function.body)
        self._read_tensors, _ = self._aliases.accesses(function.body.walk())
        self._multiplies = any(rule.multiplies_matrices for rule in rules.used_by(function))
        self._accesses: list[Access] = []
        self._deferred: set[Buffer] = set()
        self._detached: frozenset[Buffer] = frozenset()
        """The views that are sure to have moved to their copies, on every path to the present step."""
        self._history_count = 0

    def schedule(self) -> Schedule:
        """Lower the whole kernel."""
        for param, text in parameters_of(self._function).items():
            if param.is_tensor:
                self.code.names[param] = text
            else:
                self.define(param, text)
        self.lower(self._function.body)
        return Schedule(
            self.code.steps, self.placement.buffers, self._accesses, frozenset(self._deferred), self._history_count
        )

    def lower(self, block: Block) -> None:
        for op in block.ops:
            try:
                self._rules.of(op).in_kernel(op, self)
            except Error as error:
                error.at(op.span)
                raise
            if op.regions:
                self._regions.close(op)

    # Scalars, tensors and regions

    @staticmethod
    def c_type(value: Value) -> str:
        return "pt_tensor" if value.is_tensor else scalar_type(value.dtype)

    def define(self, value: Value, initial: str = "") -> str:
        return self.code.declare(value, self.c_type(value), initial)

    def open_results(self, op: Op) -> None:
        self._regions.open(op)

    def lower_region(self, op: Op, region: Block) -> None:
        detached = self._detached
        self._regions.lower(op, region)
        self._detached = detached

    def counts(self, box: Box, shape: Shape) -> list[Number]:
        """A box's extents, cut to a shape."""
        return [
            max(0, min(count, size)) if isinstance(count, int) else f"pt_clamp({self.code.operand(count)}, {size})"
            for count, size in zip(box, shape, strict=True)
        ]

    def ever_reads(self, tensor: Value) -> bool:
        """Whether any op of the kernel reads the parameter that this is a view of."""
        return not self._aliases.roots(tensor).isdisjoint(self._read_tensors)

    # Operands, in the form that a rule needs

    def stored(self, value: Value) -> Stored:
        """A tile in memory, with any strides."""
        tile = self.tiles[value]
        return tile if isinstance(tile, Stored) else self._copy_of(value)

    def dense(self, value: Value) -> Stored:
        """A tile in memory, in row-major order without gaps."""
        tile = self.stored(value)
        if tile.is_dense(value.shape):
            return tile
        if self.loaded_shapes.get(tile) == value.shape:  # it may turn out to be dense, and then it is not copied
            self.call(f"pt_densify({tile.buffer.view});", tile)
            return attrs.evolve(tile, strides=dense_strides(value.shape, width(value.dtype)))
        return self._copy_of(value)

    def for_loops(self, value: Value) -> Tile:
        """A tile that a vector loop reads, or computes, at full speed."""
        tile = self.tiles[value]
        return self._copy_of(value) if isinstance(tile, Stored) and not tile.suits_vectors(value.shape) else tile

    def loop_operands(self, args: Iterable[Operand], dtype: DataType) -> tuple[Tile, ...]:
        """`for_loops` of each tile. A scalar is converted to `dtype`, and stands everywhere."""
        return tuple(
            self.for_loops(arg) if isinstance(arg, Value) and arg.is_tile else self.uniform(arg, dtype) for arg in args
        )

    def uniform(self, scalar: Operand, dtype: DataType) -> Uniform:
        """A tile of one scalar."""
        lane = self.code.cast(scalar, dtype)
        if dtype is DataType.BOOL:
            lane = f"(-{lane})"
        elif dtype.is_float and dtype is not DataType.FP32:
            lane = element_bits(lane, dtype) if isinstance(scalar, Value) else literal(bits_of(scalar, dtype))
        return Uniform(dtype, lane, is_zero=not isinstance(scalar, Value) and bits_of(scalar, dtype) == 0)

    def stored_as(self, value: Value, dtype: DataType) -> Stored:
        """A tile in memory, in this dtype. If it had to be converted, it is dense."""
        if value.dtype is dtype:
            return self.stored(value)
        target = self.placement.new_tile(value.shape, dtype)
        self.loop(lanes.conversion(self.for_loops(value), dtype, "none"), value.shape, self.plan.needed(value), target)
        return target

    def to_update(self, op: Op, old: Value, inputs: Sequence[Tile]) -> Stored:
        """A buffer that holds `old`, and that the op may turn into its result while it reads `inputs`."""
        tile = self.tiles[old]
        busy = self.placement.held_after(op) | buffers_of(inputs)
        if isinstance(tile, Stored) and tile.is_whole_buffer(old.shape) and tile.buffer not in busy:
            return tile
        target = self.placement.place_for(op.result, busy, tile)
        self.write(tile, old.shape, old.shape, target)
        return target

    def last_use_of_product(self, op: Op, value: Value) -> Stored | None:
        """The tile, if it is the accumulator of a deferred matmul, and nothing needs it after this op."""
        tile = self.tiles[value]
        if not isinstance(tile, Stored) or tile.buffer not in self._deferred - self.placement.held_after(op):
            return None
        is_matrix = len(value.shape) >= 2 and set(value.shape[:-2]) <= {1} and width(value.dtype) == 4
        return tile if is_matrix and tile.is_whole_buffer(value.shape) else None

    def _copy_of(self, value: Value) -> Stored:
        target = self.placement.new_tile(value.shape, value.dtype)
        self.write(self.tiles[value], value.shape, self.plan.needed(value), target)
        return target

    # Results

    def bind(self, op: Op, tile: Tile) -> None:
        """Make `tile` the op's result. A formula runs now, unless the loops that use it will run it."""
        value = op.result
        if isinstance(tile, Formula) and (value not in self.plan.fused or len(parts_of(tile)) > MOST_FUSED_PARTS):
            target = self.placement.place_for(value, self.placement.held_after(op), tile)
            self.write(tile, value.shape, self.plan.needed(value), target)
            tile = target
        self.tiles[value] = tile

    # Steps

    def call(self, statement: str, *tiles: Tile) -> None:
        """Add a statement that reads or writes these tiles."""
        buffers = buffers_of(tiles)
        self.code.add(TileStatement(statement, uses=buffers, awaits=buffers))

    def attempt(self, call: str, *tiles: Tile) -> None:
        """As `call`, for a function that returns non-zero when it has stopped the run."""
        self.call(f"if (pt_unlikely({call})) return;", *tiles)

    def make_ready(self, *tiles: Tile) -> None:
        """Let the next plain statement read or write these tiles."""
        buffers = buffers_of(tiles)
        self.code.add(TileStep(uses=buffers, awaits=buffers))

    def defer(self, statement: str, accumulator: Stored, *operands: Tile) -> None:
        """Add a statement that leaves a matmul waiting. The next step that awaits the accumulator finishes it."""
        self._deferred.add(accumulator.buffer)
        buffers = buffers_of(operands)
        self.code.add(TileStatement(statement, uses=buffers | accumulator.buffers, awaits=buffers))

    def loop(
        self, source: Tile, shape: Shape, box: Box, target: Stored | None, reduction: Reduction | None = None
    ) -> None:
        """Add a vector loop over a box."""
        buffers = buffers_of(tile for tile in (source, target, reduction.target if reduction else None) if tile)
        self.code.add(
            VectorLoop(source, shape, self.counts(box, shape), target, reduction, uses=buffers, awaits=buffers)
        )

    def write(self, source: Tile, shape: Shape, box: Box, target: Stored) -> None:
        """Bring a box of any tile into memory, in the cheapest way."""
        if is_same_place(source, target):
            return
        if isinstance(source, Uniform) and source.is_zero and box == shape and target.is_whole_buffer(shape):
            self.call(f"__builtin_memset({target.address}, 0, {target.buffer.size});", target)
        elif isinstance(source, Stored) and not source.repeats_along_rows(shape):
            places = f"{target.address}, {numbers(target.strides)}, {source.address}, {numbers(source.strides)}"
            sizes = f"{numbers(self.counts(box, shape))}, {len(shape)}, {width(target.dtype)}"
            self.call(f"{{ pt_copy({places}, {sizes}); }}", source, target)
        else:
            self.loop(source, shape, box, target)

    def before_tensors_change(self, op: Op, byte_range: str = "", may_wait: Stored | None = None) -> None:
        """Move to a copy each live tile that is a view of bytes which the op may write.

        Without a range, `low, high` in C, any tensor may change. Deferred matmuls are finished, but for that of
        the accumulator `may_wait`.
        """
        buffers = self.placement.held_after(op) | self.placement.held_by(op.operands)
        accumulators = buffers - self.placement.views
        if self._multiplies:  # a deferred matmul reads tensors
            self.code.add(TileStep(uses=accumulators, awaits=accumulators - buffers_of(filter(None, [may_wait]))))
        views = buffers - accumulators - self._detached
        tests_overlap = byte_range and len(views) <= MOST_PROTECTED_VIEWS
        if not tests_overlap:
            self._detached |= views
        for buffer in sorted(views, key=lambda buffer: buffer.name):
            statement = f"pt_protect({buffer.view}, {byte_range});" if tests_overlap else f"pt_detach({buffer.view});"
            self.code.add(TileStatement(statement, uses=frozenset({buffer})))

    # Tables

    def _own_site(self, op: Op) -> int:
        return self.sites.setdefault(op, len(self.sites))

    def access(self, op: Op, shape: Shape, dtype: DataType, flags: Sequence[AccessFlag] = ()) -> str:
        """A C pointer to a new `pt_access`."""
        self._accesses.append(Access(self._own_site(op), shape, dtype, flags))
        return f"{self._symbol}_accesses + {len(self._accesses) - 1}"

    def forecast(self, tile: Stored) -> str:
        """An expression for the bytes from a tensor's tile to the one that this place in the code will see next."""
        self._history_count += 1
        return forecast(self._symbol, self._history_count - 1, tile, 0)
