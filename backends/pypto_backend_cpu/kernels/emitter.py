"""The primitives that compute on tiles, and the C text of a whole kernel."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import attrs

from pypto.ops.primitives.compute import element
from pypto_core import DataType, Function, Op, Operand, Value

from . import uses_bf16_dot
from .accesses import AccessEmitter
from .footprint import footprint_function
from .loops import Reduction
from .spelling import element_bits, literal, numbers, width
from .tiles import Counter, Formula, Stored, Tile, Uniform, byte_size, dense_strides, matching_axes, with_axes

_FACTORS = (DataType.FP32, DataType.FP16, DataType.BF16, DataType.INT8, DataType.INT32)
_MEETING_OPS = frozenset({"op.barrier", "op.pipe_push", "op.pipe_pop", "op.pipe_free"})
_OPTIMISED_LINES = 250
_SORT_BYTES = 24
"""PT_SORT_BYTES."""


def emit_kernel(function: Function, symbol: str, site_of: Callable[[Op], int]) -> str:
    """C text that defines `const pt_kernel <symbol>`, and otherwise only statics whose names start with `symbol`."""
    return KernelEmitter(function, symbol, site_of).text()


class KernelEmitter(AccessEmitter):
    def __init__(self, function: Function, symbol: str, site_of: Callable[[Op], int]) -> None:
        super().__init__(function.body, symbol, site_of)
        self._function = function
        self._multiplies = False

    def text(self) -> str:
        function, symbol = self._function, self.symbol
        tensors = [param for param in function.params if param.is_tensor]
        self.names.update({tensor: f"tensors[{n}]" for n, tensor in enumerate(tensors)})
        for n, scalar in enumerate(param for param in function.params if not param.is_tensor):
            self.define(scalar, f"scalars[{n}].{'f' if scalar.dtype.is_float else 'i'}")
        self.emit_ops(function.body)
        statements = self.finished_lines()
        offsets, size = self.scratch.place()
        waiting = [buffer for buffer in self.scratch.buffers if buffer.awaits_products]
        scratch_bytes = f"{size} + PT_PRODUCT_WORK_BYTES" if self._multiplies else size
        meets = any(op.name in _MEETING_OPS for op in function.body.walk())
        lines = [
            f"extern const pt_kernel {symbol};",
            *(f"static __attribute__((noinline)) void {name}{text}" for text, name in self.loops.items()),
            *([f"static const pt_access {symbol}_accesses[] = {{", *self.accesses, "};"] if self.accesses else []),
            f"static {self._optimisation(len(statements))}void {symbol}_run"
            "(const pt_tensor *tensors, const pt_scalar *scalars, pt_strand *strand) {",
            f"  enum {{ {''.join(f'{name} = {offset}, ' for name, offset in offsets.items())}work = {size} }};",
            "  char *const scratch = strand->scratch;",
            *(f"  pt_product {buffer.name}_product; {buffer.name}_product.k = 0;" for buffer in waiting),
            *statements,
            "}",
            footprint_function(function, f"{symbol}_footprint"),
            f"const pt_kernel {symbol} = {{{symbol}_run, {symbol}_footprint, {scratch_bytes}, "
            f"{int(function.attributes.get('members', 1))}, {int(meets)}}};",
        ]
        return "\n".join(lines) + "\n"

    def _optimisation(self, line_count: int) -> str:
        """A long kernel is mostly calls, which gain little from an optimiser whose time is more than linear."""
        loops = (op for op in self._function.body.walk() if op.name in ("op.for", "op.while"))
        walks_elements = any(op.name in ("op.get", "op.put") for loop in loops for op in loop.regions[0].walk())
        return "PT_UNOPTIMISED " if line_count > _OPTIMISED_LINES * (5 if walks_elements else 1) else ""

    # Elementwise

    def _uniform(self, scalar: Operand, dtype: DataType) -> Uniform:
        lane = self.cast(scalar, dtype)
        if dtype is DataType.BOOL:
            lane = f"(-{lane})"
        elif dtype.is_float and dtype is not DataType.FP32:
            if isinstance(scalar, Value):
                lane = element_bits(lane, dtype)
            else:
                lane = literal(int.from_bytes(element(scalar, dtype).tobytes(), "little"))
        return Uniform(dtype, lane)

    def _lanes_of(self, args: Sequence[Operand], dtype: DataType) -> tuple[Tile, ...]:
        return tuple(
            self.for_loops(arg) if isinstance(arg, Value) and arg.is_tile else self._uniform(arg, dtype) for arg in args
        )

    def emit_map(self, op: Op) -> None:
        dtype = next(value.dtype for value in op.operands if value.is_tile)
        self.bind(op, Formula(op.result.dtype, op["fn"], self._lanes_of(op["args"], dtype)))

    def emit_select(self, op: Op) -> None:
        dtype = op.result.dtype
        self.bind(op, Formula(dtype, "select", self._lanes_of((op["mask"], op["a"], op["b"]), dtype)))

    def emit_convert(self, op: Op) -> None:
        self.bind(op, Formula(op["dtype"], "convert", (self.for_loops(op["x"]),), op["mode"]))

    def emit_empty(self, op: Op) -> None:
        self.bind(op, Uniform(op["dtype"], "0"))

    def emit_fill(self, op: Op) -> None:
        self.bind(op, self._uniform(op["value"], op["dtype"]))

    def emit_iota(self, op: Op) -> None:
        self.bind(op, Counter(tuple(int(axis == op["axis"] and n > 1) for axis, n in enumerate(op["shape"]))))

    def _converted(self, value: Value, dtype: DataType) -> Stored:
        if value.dtype is dtype:
            return self.stored(value)
        target = self.dense_in(self.scratch.new(math.prod(value.shape) * width(dtype)), value.shape, dtype)
        formula = Formula(dtype, "convert", (self.for_loops(value),), "none")
        self.run_loop(formula, value.shape, self.plan.needed(value), target)
        return target

    # Rearranging

    def emit_move(self, op: Op) -> None:
        self.bind(op, self.tiles[op["x"]])

    emit_broadcast = emit_move

    def emit_permute(self, op: Op) -> None:
        self.bind(op, with_axes(self.tiles[op["x"]], op["axes"]))

    def _reinterpret(self, op: Op) -> None:
        dtype = op.result.dtype
        self.bind(
            op, attrs.evolve(self.dense(op["x"]), dtype=dtype, strides=dense_strides(op.result.shape, width(dtype)))
        )

    def emit_reshape(self, op: Op) -> None:
        tile = self.tiles[op["x"]]
        if (axes := matching_axes(op["x"].shape, op["shape"])) is not None:
            self.bind(op, with_axes(tile, axes))
        elif isinstance(tile, Uniform):
            self.bind(op, tile)
        else:
            self._reinterpret(op)

    def emit_bitcast(self, op: Op) -> None:
        if width(op["x"].dtype) == width(op["dtype"]):
            self.bind(op, attrs.evolve(self.stored(op["x"]), dtype=op["dtype"]))
        else:
            self._reinterpret(op)

    # Reductions, order and products

    def emit_reduce(self, op: Op) -> None:
        x, axis = op["x"], op["axis"]
        if op["fn"].startswith("arg"):
            keys, kind = self._keys(x)
            result, (count,) = self.result_place(op, keys), self.counts((op["count"],), (x.shape[axis],))
            sizes = f"{math.prod(x.shape[:axis])}, {x.shape[axis]}, {math.prod(x.shape[axis + 1 :])}, {count}"
            self.prepare(keys, result)
            places = f"(int *)({self.address(result)}), {self.address(keys)}"
            self.line(f"pt_arg_extreme({places}, {kind}, {sizes}, {int(op['fn'] == 'argmin')});")
        else:
            source, kept = self.for_loops(x), None
            if isinstance(source, Formula) and self.plan.kept_by.get(x) is op:
                kept = self.place_for(x, self.held_by(self.plan.live_after[op] - {x}), source)
            result = self.result_place(op, source, kept or source)
            self.run_loop(source, x.shape, self.plan.reduced_box(op), kept, Reduction(op["fn"], axis, result))
            self.tiles[x] = kept or self.tiles[x]
        self.bind(op, result)

    def _keys(self, x: Value) -> tuple[Stored, str]:
        if x.dtype.is_float:
            dtype, kind = DataType.FP32, "PT_FLOAT_KEYS"
        else:
            dtype, kind = (
                (x.dtype, "PT_UNSIGNED_KEYS") if x.dtype is DataType.UINT64 else (DataType.INT64, "PT_SIGNED_KEYS")
            )
        return self.dense(x) if x.dtype is dtype else self._converted(x, dtype), kind

    def emit_argsort(self, op: Op) -> None:
        *rows, length = op["x"].shape
        keys, kind = self._keys(op["x"])
        result, work = self.result_place(op, keys), self.scratch.new(length * _SORT_BYTES)
        self.prepare(keys, result)
        self.use([work])
        places = f"(int *)({self.address(result)}), {self.address(keys)}"
        self.line(f"pt_argsort({places}, {kind}, {math.prod(rows)}, {length}, scratch + {work.name});")
        self.bind(op, result)

    def emit_contract(self, op: Op) -> None:
        dtype = op["a"].dtype if op["a"].dtype in _FACTORS else op.result.dtype
        a, b = self._converted(op["a"], dtype), self._converted(op["b"], dtype)
        shape, start = op.result.shape, self.tiles.get(op["acc"])
        adds = start is not None and not (isinstance(start, Uniform) and start.is_zero)
        c = self.to_update(op, op["acc"], [a, b]) if adds else self.result_place(op, a, b)
        m, n, k = self.counts(op["extent"], (*shape, op["a"].shape[1]))
        if not adds and not self.plan.covers(op["extent"][:2], op.result):
            with self.braces(f"if ({m} < {shape[0]} || {n} < {shape[1]})"):
                self.write(Uniform(c.dtype, "0"), shape, shape, c)
        factors = f"PT_OF_{dtype.name}{'_FLUSHED' if dtype is DataType.BF16 and uses_bf16_dot() else ''}"
        matrices = ", ".join(f"{{{self.address(x)}, {x.strides[0]}, {x.strides[1]}}}" for x in (a, b))
        fields = f"{m}, {n}, {k}, {factors}, {int(adds)}, {self.foresee(b) if b.buffer.is_view else 0}"
        product = f"&(pt_product){{{self.address(c)}, {c.strides[0]}, {matrices}, {fields}}}"
        self._multiplies = True
        if a.buffer.is_view and b.buffer.is_view:
            c.buffer.awaits_products = True
            self.use(c.buffers)
            self.prepare(a, b)
            self.use(c.buffers)
            self.line(f"{{ pt_multiply_later(&{c.buffer.name}_product, {product}, scratch, scratch + work); }}")
        else:
            self.prepare(a, b, c)
            self.line(f"{{ pt_multiply({product}, scratch + work); }}")
        self.bind(op, c)

    # Strands

    def emit_block_idx(self, op: Op) -> None:
        self.define(op.result, "strand->block")

    def emit_block_num(self, op: Op) -> None:
        self.define(op.result, "strand->blocks")

    def emit_member_idx(self, op: Op) -> None:
        self.define(op.result, "strand->member")

    def _meet(self, op: Op, service: str, arguments: object, *tiles: Tile) -> None:
        self.attempt(f"strand->services->{service}(strand, {self.site_of(op)}, {arguments})", *tiles)

    def emit_barrier(self, op: Op) -> None:
        self.before_tensors_change(op)
        self._meet(op, "barrier", sum(1 << member for member in set(op["members"])))

    def emit_pipe_push(self, op: Op) -> None:
        self.before_tensors_change(op)
        tile = self.dense(op["tile"])
        self._meet(op, "push", f"{op['pipe']}, {op['depth']}, {self.address(tile)}, {byte_size(op['tile'])}", tile)

    def emit_pipe_pop(self, op: Op) -> None:
        self.before_tensors_change(op)
        tile = self.result_place(op)
        self._meet(op, "pop", f"{op['pipe']}, {self.address(tile)}, {byte_size(op.result)}", tile)
        self.bind(op, tile)

    def emit_pipe_free(self, op: Op) -> None:
        self.before_tensors_change(op)
        self._meet(op, "release", op["pipe"])

    def emit_show(self, op: Op) -> None:
        value = op["value"]
        if isinstance(value, Value) and value.is_tile:
            tile = self.dense(value)
            self.prepare(tile)
            shown = f"{self.address(tile)}, {numbers(self.counts(op['extent'] or value.shape, value.shape))}"
        else:
            is_float = value.dtype.is_float if isinstance(value, Value) else isinstance(value, float)
            shown = f"&(pt_scalar){{.{'f' if is_float else 'i'} = {self.operand(value)}}}, 0"
        self.line(f"strand->services->show(strand, {self.site_of(op)}, {shown});")
