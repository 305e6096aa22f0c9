# mypy: ignore-errors
"""Cases of what kernels compute. Their programs are parsed, not run, so they are not typed as Python is."""

import contextlib
import io
import warnings

import ml_dtypes
import numpy as np

import pypto.language as pl
from pypto_core import UnsupportedError

from .case import case, expect, stops, unwritten, whole_numbers

CORE = pl.Level.CORE_GROUP
Square = pl.Tensor[[16, 16], pl.FP32]


@case()
def float_arithmetic_is_exact_to_the_bit(run):
    @pl.jit
    def program(a: pl.Tensor, b: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            y[0:16, :] = pl.add(pl.mul(a, b), a)
            y[16:32, :] = pl.div(pl.sub(a, 0.1), b)
            y[32:48, :] = pl.sqrt(pl.abs(a))
            y[48:64, :] = pl.minimum(pl.maximum(pl.neg(a), b), 0.5)
            y[64:80, :] = pl.sel(pl.cmp(a, b, 2), a, b)

    (a, b), y = np.random.default_rng(0).standard_normal((2, 16, 32), np.float32), unwritten(80, 32)
    run(program, a, b, y)
    parts = a * b + a, (a - np.float32(0.1)) / b, np.sqrt(abs(a)), np.maximum(-a, b).clip(max=0.5), np.minimum(a, b)
    expect(y, np.vstack(parts))


@case()
def real_functions(run):
    @pl.jit
    def program(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            y[0:8, :] = pl.exp(x)
            y[8:16, :] = pl.log(x)
            y[16:24, :] = pl.sin(x)
            y[24:32, :] = pl.cos(x)

    x, y = np.linspace(0.01, 6, 256, dtype=np.float32).reshape(8, 32), unwritten(32, 32)
    run(program, x, y)
    expect(y, np.vstack([f(x.astype(np.float64)) for f in (np.exp, np.log, np.sin, np.cos)]), tolerance=1e-6)


@case()
def integers_wrap_and_truncate(run):
    @pl.jit
    def program(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            y[0:8, :] = pl.mul(x, 1_000_000_007)
            y[8:16, :] = pl.div(x, 4)
            y[16:24, :] = pl.xor(pl.shl(x, 3), pl.shr(x, 1))

    x, y = whole_numbers(8, 32, dtype=np.int32), unwritten(24, 32, dtype=np.int32)
    run(program, x, y)
    expect(y, np.vstack([(x.astype(np.int64) * 1_000_000_007).astype(np.int32), np.trunc(x / 4), (x << 3) ^ (x >> 1)]))


@case()
def casts_round_as_their_mode_says(run):
    @pl.jit
    def program(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            y[0:1, :] = pl.cast(x, pl.INT32, mode="rint")
            y[1:2, :] = pl.cast(x, pl.INT32, mode="round")
            y[2:3, :] = pl.cast(x, pl.INT32, mode="floor")
            y[3:4, :] = pl.cast(x, pl.INT32, mode="trunc")

    x, y = np.arange(-8, 8, 0.25, np.float32).reshape(1, 64), unwritten(4, 64, dtype=np.int32)
    run(program, x, y)
    expect(y, np.vstack([np.rint(x), np.trunc(x + np.copysign(0.5, x)), np.floor(x), np.trunc(x)]))


@case()
def every_narrow_result_is_rounded(run):
    @pl.jit
    def program(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            y[:] = pl.sub(pl.add(x, 2048.0), 2048.0)

    for dtype in (np.float16, ml_dtypes.bfloat16):
        x, y = whole_numbers(16, 32, dtype=dtype), unwritten(16, 32, dtype=dtype)
        run(program, x, y)
        expect(y.astype(np.float32), (x.astype(np.float32) + 2048).astype(dtype).astype(np.float32) - 2048)


@case()
def reductions_and_broadcasts(run):
    @pl.jit
    def program(x: pl.Tensor, y: pl.Out[pl.Tensor], places: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            y[0:16, :] = pl.row_expand_sub(x, pl.row_max(x))
            y[16:32, :] = pl.col_expand(x, pl.col_sum(x))
            places[:] = pl.row_argmin(x)

    x, y, places = whole_numbers(16, 32), unwritten(32, 32), unwritten(16, 1, dtype=np.int32)
    run(program, x, y, places)
    expect(y, np.vstack([x - x.max(axis=1, keepdims=True), np.tile(x.sum(axis=0), (16, 1))]))
    expect(places[:, 0], x.argmin(axis=1))


@case()
def matmuls_accumulate_in_32_bits(run):
    @pl.jit
    def program(a: pl.Tensor, b: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            total = pl.matmul(a[:, 0:32], b[:, 0:32], b_trans=True)
            for k in pl.range(32, 96, 32):
                total = pl.matmul_acc(total, a[:, k : k + 32], b[:, k : k + 32], b_trans=True)
            y[:] = total

    for narrow, wide in ((np.float16, np.float32), (np.int8, np.int32)):
        a, b = 11 * whole_numbers(16, 96, dtype=narrow), 7 * whole_numbers(32, 96, dtype=narrow)
        y = unwritten(16, 32, dtype=wide)
        run(program, a, b, y)
        expect(y, a.astype(np.int64) @ b.astype(np.int64).T)


@case()
def tiles_are_rearranged(run):
    @pl.jit
    def program(x: pl.Tensor, y: pl.Out[pl.Tensor], bits: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            whole = pl.mul(x, 2.0)
            y[0:16, :] = pl.reshape(pl.transpose(whole, 0, 1), [16, 32])
            y[16:32, :] = pl.concat(whole[:, 16:32], whole[:, 0:16])
            y[32:48, :] = pl.assemble(whole, pl.full([8, 8], pl.FP32, 0.5), [4, 8])
            bits[:] = pl.add(pl.reinterpret_view(whole, pl.INT32), pl.arange(0, [1, 32]))

    x, y, bits = whole_numbers(16, 32), unwritten(48, 32), unwritten(16, 32, dtype=np.int32)
    run(program, x, y, bits)
    patched = 2 * x
    patched[4:12, 8:16] = 0.5
    expect(y, np.vstack([2 * x.T.reshape(16, 32), np.roll(2 * x, 16, axis=1), patched]))
    expect(bits, (2 * x).view(np.int32) + np.arange(32))


@case()
def gathers_scatters_and_sorts(run):
    @pl.jit
    def program(x: pl.Tensor, order: pl.Tensor, y: pl.Out[pl.Tensor], records: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            row, places = x[:], order[:]
            y[0:1, :] = pl.tile.gather(row, places)
            y[1:2, :] = pl.tile.scatter(pl.full([1, 32], pl.FP32, 0.0), row, places)
            records[:] = pl.sort32(row, pl.arange(0, [1, 32], dtype=pl.UINT32))

    x, order = whole_numbers(1, 32), np.random.default_rng(0).permutation(32).astype(np.int32)
    y, records = unwritten(2, 32), unwritten(1, 64)
    run(program, x, order.reshape(1, 32), y, records)
    expect(y, [x[0, order], x[0, np.argsort(order)]])
    expect(records[0, 0::2], np.sort(x[0])[::-1])
    expect(records[0, 1::2].view(np.uint32), np.argsort(-x[0], kind="stable"))


@case()
def only_the_valid_box_counts(run):
    @pl.jit
    def program(x: pl.Tensor, size: pl.Tensor, y: pl.InOut[pl.Tensor], sums: pl.InOut[pl.Tensor]):
        with pl.at(level=CORE):
            part = pl.load(x, [0, 0], [16, 32], valid_shape=[pl.read(size, [0]), pl.read(size, [1])])
            pl.store(pl.add(part, 1.0), [0, 0], y)
            pl.store(pl.row_sum(pl.add(part, 1.0)), [0, 0], sums)

    x, y, sums = whole_numbers(16, 32), unwritten(16, 32), unwritten(16, 1)
    run(program, x, np.array([11, 24], np.int32), y, sums)
    expect(y, np.pad(x[:11, :24] + 1, ((0, 5), (0, 8)), constant_values=-77))
    expect(sums[:, 0], [*(x[:11, :24] + 1).sum(axis=1), *[-77] * 5])


@case()
def carried_values_change_all_at_once(run):
    @pl.jit
    def program(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            older, newer = x[0:8, :], x[8:16, :]
            for i in pl.range(9, -1, -1):
                if i % 3 == 0:
                    continue
                older, newer = newer, pl.add(older, newer)
            y[:] = newer

    x, y = whole_numbers(16, 32), unwritten(8, 32)
    run(program, x, y)
    expect(y, 8 * x[:8] + 13 * x[8:])


@case()
def scalars_truncate_and_loop(run):
    @pl.jit
    def program(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            pl.write(y, [0], pl.read(x, [0]) // 2)
            pl.write(y, [1], pl.read(x, [0]) % 2)
            n, steps = pl.cast(pl.read(x, [1]), pl.INDEX), 0
            while n != 1:
                n = n // 2 if n % 2 == 0 else 3 * n + 1
                steps = steps + 1
            pl.write(y, [2], steps)

    y = unwritten(3, dtype=np.int32)
    run(program, np.array([-7, 27], np.int32), y)
    expect(y, [-3, -1, 111])


@case()
def a_tile_keeps_its_value_when_its_source_is_written(run):
    @pl.jit
    def program(a: pl.Tensor, b: pl.InOut[pl.Tensor], y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            old = a[:]
            b[:] = pl.add(old, 100.0)
            y[:] = pl.sub(a[:], old)

    both, y = whole_numbers(16, 32), unwritten(16, 32)
    run(program, both, both, y)
    expect(y, 100)


@case()
def a_box_over_the_edge_is_clipped(run):
    @pl.jit
    def program(start: pl.Tensor, y: pl.InOut[pl.Tensor]):
        with pl.at(level=CORE):
            pl.store(pl.full([8, 32], pl.FP32, 1.0), [pl.read(start, [0]), 0], y)

    memory = unwritten(24, 32)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        run(program, np.array([12], np.int32), memory[:16])
    expect(memory[:, 0], [-77] * 12 + [1] * 4 + [-77] * 8)


@case()
def a_division_by_zero_stops_the_run(run):
    @pl.jit
    def program(x: pl.InOut[pl.Tensor]):
        with pl.at(level=CORE):
            pl.write(x, [0], 7 // pl.read(x, [1]))  # stops here

    with stops("division"):
        run(program, np.zeros(2, np.int32))


@case()
def a_reshape_of_a_scattered_box_stops_the_run(run):
    @pl.jit
    def program(x: pl.InOut[pl.Tensor], width: pl.Tensor):
        with pl.at(level=CORE):
            part = pl.load(x, [0, 0], [16, 32], valid_shape=[16, pl.read(width, [0])])
            pl.store(pl.reshape(pl.reshape(part, [8, 64]), [16, 32]), [0, 0], x)  # stops here

    with stops("run"):
        run(program, whole_numbers(16, 32), np.array([5], np.int32))


@case(may_refuse=(UnsupportedError,))
def a_kernel_prints(run):
    @pl.jit
    def program(x: pl.Tensor):
        with pl.at(level=CORE):
            pl.print("last", pl.read(x, [2]))

    with contextlib.redirect_stdout(io.StringIO()) as output:
        run(program, np.arange(3, dtype=np.int32))
    expect(output.getvalue(), "last: 2\n")


@case(may_refuse=(UnsupportedError,))
def blocks_meet_at_a_barrier(run):
    @pl.jit
    def program(x: pl.InOut[pl.Tensor], y: pl.Out[pl.Tensor]):
        for i in pl.spmd(8):
            pl.write(x, [i], i * i)
            pl.system.syncall()
            pl.write(y, [i], pl.read(x, [(i + 1) % 8]))

    y = unwritten(8, dtype=np.int32)
    run(program, unwritten(8, dtype=np.int32), y)
    expect(y, np.roll(np.arange(8) ** 2, -1))


@case(may_refuse=(UnsupportedError,))
def the_members_of_a_group_share_a_pipe(run):
    @pl.program
    class Program:
        @pl.function(type=pl.FunctionType.AIC)
        def cube(self, a: Square):
            pl.aic_initialize_pipe(dir_mask=1, slot_size=1024, slot_num=1)
            pl.tpush_to_aiv(pl.matmul(a, a), split=1)

        @pl.function(type=pl.FunctionType.AIV, attrs={"split_aiv": True})
        def vector(self, y: pl.Out[Square]):
            pl.aiv_initialize_pipe(dir_mask=1, slot_size=1024, slot_num=1)
            half = pl.tpop_from_aic(shape=[8, 16], dtype=pl.FP32, split=1)
            pl.store(pl.neg(half), [pl.get_subblock_idx() * 8, 0], y)
            pl.tfree_to_aic(half)

        @pl.function(type=pl.FunctionType.Group)
        def both(self, a: Square, y: pl.Out[Square]):
            self.cube(a)
            self.vector(y)

        @pl.function(type=pl.FunctionType.Orchestration)
        def main(self, a: Square, y: pl.Out[Square]):
            self.both(a, y)

    a, y = whole_numbers(16, 16), unwritten(16, 16)
    run(Program, a, y)
    expect(y, -(a @ a))
