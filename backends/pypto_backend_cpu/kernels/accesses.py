"""The primitives that read or write a part of a tensor or a tile, under the bounds rule."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import attrs

from pypto_core import Aliases, Block, Box, DataType, Op, Shape, Value

from .spelling import numbers, read_element, width
from .statements import has_any_last_stride
from .storage import TileStorage, is_plain
from .tiles import Formula, Number, Stored, Tile, Uniform, byte_size, dense_strides, with_axes

_LEAST_BYPASS_BYTES = 8 << 10
"""For a smaller tile, waiting for stores that go past the cache costs more than they save."""


class AccessEmitter(TileStorage):
    def __init__(self, body: Block, symbol: str, site_of: Callable[[Op], int]) -> None:
        super().__init__(body, symbol, site_of)
        self.accesses: list[str] = []
        """The kernel's table of `pt_access`."""
        self._loaded: dict[Tile, Shape] = {}
        self._aliases = Aliases(body)
        self._read_tensors, _ = self._aliases.accesses(body.walk())

    def attempt(self, call: str, *tiles: Tile) -> None:
        self.prepare(*tiles)
        self.line(f"if (pt_unlikely({call})) {self.leave}")

    def result_place(self, op: Op, *inputs: Tile) -> Stored:
        busy = self.held_by(self.plan.live_after[op]).union(*(tile.buffers for tile in inputs))
        return self.place_for(op.result, busy)

    def dense(self, value: Value) -> Stored:
        tile = self.tiles[value]
        if isinstance(tile, Stored) and self._loaded.get(tile) == value.shape and not tile.is_dense(value.shape):
            self.prepare(tile)
            self.line(f"pt_densify({tile.buffer.view});")
            return attrs.evolve(tile, strides=dense_strides(value.shape, width(value.dtype)))
        return super().dense(value)

    # Boxes

    def _access(self, op: Op, shape: Shape, dtype: DataType, flags: Sequence[str] = ()) -> str:
        fields = f"{self.site_of(op)}, {len(shape)}, {width(dtype)}, {' | '.join(flags) or 0}"
        self.accesses.append(f"  {{{fields}, {{{', '.join(map(str, shape))}}}}},")
        return f"{self.symbol}_accesses + {len(self.accesses) - 1}"

    def _as_tensor(self, tile: Stored, shape: Shape) -> str:
        extents, strides = (", ".join(map(str, items)) for items in (shape, tile.strides))
        return (
            f"&(pt_tensor){{{self.address(tile)}, {{{extents}}}, {{{strides}}}, {len(shape)}, {width(tile.dtype)}, 0}}"
        )

    def _open_view(
        self,
        op: Op,
        use: str,
        like: Value,
        whole: Value,
        extent: Box,
        flags: Sequence[str],
        inside: Stored | None = None,
    ) -> Stored:
        """A view for the box at the op's offsets in `whole`: a tensor, or a tile that lies at `inside`."""
        shape, buffer = like.shape, self.scratch.new(byte_size(like), is_view=True)
        strides: list[Number] = [f"{buffer.view}->stride[{axis}]" if n > 1 else 0 for axis, n in enumerate(shape)]
        if shape[-1] > 1 and "PT_ANY_LAST_STRIDE" not in flags:
            strides[-1] = width(like.dtype)
        view = Stored(like.dtype, buffer, tuple(strides), borrowed=inside.buffers if inside else frozenset())
        tensor = self._as_tensor(inside, whole.shape) if inside else f"&{self.names[whole]}"
        box = numbers([*self.operands(op["offsets"]), *self.counts(extent, shape)])
        access = self._access(op, shape, like.dtype, flags)
        self.attempt(f"pt_open_{use}({buffer.view}, strand, {access}, {tensor}, {box})", view)
        return view

    def emit_load(self, op: Op) -> None:
        flags = ["PT_ANY_LAST_STRIDE"] * has_any_last_stride(op["tensor"])
        flags += ["PT_UNPADDED"] * self.plan.covers(op["extent"], op.result)
        view = self._open_view(op, "load", op.result, op["tensor"], op["extent"], flags)
        self._loaded[view] = op.result.shape
        self.bind(op, view)

    def emit_window(self, op: Op) -> None:
        whole, shape, offsets = self.stored(op["x"]), op["shape"], op["offsets"]
        axes = list(zip(offsets, shape, op["x"].shape, strict=True))
        if all(n == 1 or (isinstance(start, int) and start + n <= size) for start, n, size in axes):
            if not all(isinstance(start, int) and 0 <= start < size for start, _, size in axes):
                self.check_place(op, op["x"].shape, self.operands(offsets))
            part = whole.moved([start if isinstance(start, int) else self.operand(start) for start in offsets])
            self.bind(op, with_axes(part, [axis if n > 1 else None for axis, n in enumerate(shape)]))
        else:
            flags = ["PT_OVERHANGS"] + ["PT_ANY_LAST_STRIDE"] * (whole.strides[-1] != width(whole.dtype))
            self.bind(op, self._open_view(op, "load", op.result, op["x"], shape, flags, whole))

    def _deliver(self, op: Op, source: Value, view: Stored) -> None:
        tile = self.tiles[source]
        if isinstance(tile, Stored) and is_plain(tile, source.shape):
            self.prepare(tile, view)
            self.line(f"pt_deliver({view.buffer.view}, {self.address(tile)}, {numbers(tile.strides)});")
        else:
            self.run_loop(tile, source.shape, op["extent"], view)
            self._call_on(view, "pt_close_store")

    def _call_on(self, view: Stored, function: str) -> None:
        self.use(view.buffers)
        self.line(f"{function}({view.buffer.view});")

    def _open_store(self, op: Op) -> Stored:
        tile, tensor = op["tile"], op["tensor"]
        is_only_written = not self._aliases.roots(tensor) & self._read_tensors
        has_long_rows = tile.shape[-1] * width(tile.dtype) >= 256 and byte_size(tile) >= _LEAST_BYPASS_BYTES
        may_bypass = is_only_written and has_long_rows and width(tile.dtype) in (2, 4)
        view = self._open_view(op, "store", tile, tensor, op["extent"], ["PT_MAY_BYPASS"] * may_bypass)
        view.buffer.may_bypass = may_bypass
        self.before_tensors_change(op, f"{view.buffer.view}->low, {view.buffer.view}->high")
        return view

    def emit_store(self, op: Op) -> None:
        self._deliver(op, op["tile"], self._open_store(op))

    def emit_accumulate(self, op: Op) -> None:
        view, addend = self._open_store(op), self.for_loops(op["tile"])
        self.line("strand->services->lock(strand);")
        self._call_on(view, "pt_preload")
        total = Formula(view.dtype, "or" if view.dtype is DataType.BOOL else "add", (view, addend))
        self.run_loop(total, op["tile"].shape, op["extent"], view)
        self._call_on(view, "pt_close_store")
        self.line("strand->services->unlock(strand);")

    def emit_insert(self, op: Op) -> None:
        source, offsets = op["source"], op["offsets"]
        target = self.to_update(op, op["target"], [self.tiles[source]])
        most = [count if isinstance(count, int) else n for count, n in zip(op["extent"], source.shape, strict=True)]
        axes = zip(offsets, most, op.result.shape, strict=True)
        if all(isinstance(start, int) and 0 <= start <= size - max(count, 1) for start, count, size in axes):
            self.write(self.tiles[source], source.shape, op["extent"], target.moved(offsets))
        else:
            self._deliver(op, source, self._open_view(op, "store", source, op["target"], op["extent"], [], target))
        self.bind(op, target)

    # Single elements, and lists of them

    def emit_get(self, op: Op) -> None:
        if op["source"].is_tensor:
            super().emit_get(op)
            return
        tile, place = self.stored(op["source"]), self.operands(op["indices"])
        self.check_place(op, op["source"].shape, place)
        self.prepare(tile)
        self.define(op.result, read_element(self.address(tile.moved([f"(pt_int){n}" for n in place])), tile.dtype))

    def emit_put(self, op: Op) -> None:
        dtype, address = op["tensor"].dtype, self.fresh_name("a")
        self.line(f"char *{address} = {self.element_address(op, op['tensor'], op['indices'])};")
        self.before_tensors_change(op, f"{address}, {address} + {width(dtype)}")
        self.write_element(address, op["value"], dtype)

    def _index(self, op: Op, function: str, tensor: str, indices: Stored, tile: Stored, *others: Stored) -> None:
        shape = op["indices"].shape
        extent = numbers(self.counts(op["extent"], shape))
        arguments = f"{tensor}, {self.address(indices)}, {width(indices.dtype)}, {extent}, {self.address(tile)}"
        self.attempt(f"{function}(strand, {self._access(op, shape, tile.dtype)}, {arguments})", indices, tile, *others)

    def emit_take(self, op: Op) -> None:
        source, indices, shape = op["source"], self.dense(op["indices"]), op.result.shape
        held = [] if source.is_tensor else [self.dense(source)]
        result = self.result_place(op, indices, *held)
        if not self.plan.covers(op["extent"], op.result):
            self.write(Uniform(result.dtype, "0"), shape, shape, result)
        tensor = self._as_tensor(held[0], source.shape) if held else f"&{self.names[source]}"
        self._index(op, "pt_take", tensor, indices, result, *held)
        self.bind(op, result)

    def emit_scatter(self, op: Op) -> None:
        if op["target"].is_tensor:
            self.before_tensors_change(op)
        indices, source = self.dense(op["indices"]), self.dense(op["source"])
        if op["target"].is_tensor:
            self._index(op, "pt_scatter", f"&{self.names[op['target']]}", indices, source)
        else:
            target = self.to_update(op, op["target"], [indices, source])
            self._index(op, "pt_scatter", self._as_tensor(target, op.result.shape), indices, source, target)
            self.bind(op, target)
