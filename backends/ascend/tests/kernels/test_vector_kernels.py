"""What vector kernels compute, against NumPy."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pypto
import pypto.language as pl

CORE = pl.Level.CORE_GROUP


def zeros(*shape, dtype=np.float32):
    return np.zeros(shape, dtype)


def test_elementwise_and_broadcasts(on_chip, whole):
    @pl.jit
    def entry(x: pl.Tensor, row: pl.Tensor, col: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            t, r, c = x[:, :], row[:, :], col[:, 1:2]
            y[0:8, :] = pl.sub(3.0, pl.maximum(pl.mul(t, t), r))
            y[8:16, :] = pl.sub(c, pl.abs(t))
            y[16:24, :] = pl.add(pl.mul(r, c), pl.minimum(t, 1.0))
            y[24:32, :] = pl.div(pl.exp(t), pl.sqrt(pl.add(pl.mul(c, c), 1.0)))
            y[32:40, :] = pl.mul(pl.recip(pl.add(pl.abs(t), 1.0)), t[2:3, 3:4])
            y[40:48, :] = pl.log(pl.add(pl.neg(t), 9.0))
        return y

    x, r, col, y = whole(8, 20), whole(1, 20), whole(8, 3), zeros(48, 20)
    on_chip(entry, x, r, col, y)
    c = col[:, 1:2]
    parts = [3 - np.maximum(x * x, r), c - abs(x), r * c + np.minimum(x, 1), np.exp(x) / np.sqrt(c * c + 1)]
    assert_allclose(y, np.vstack([*parts, x[2, 3] / (abs(x) + 1), np.log(9 - x)]), rtol=1e-6)


def test_integers_and_comparisons(on_chip, whole):
    @pl.jit
    def entry(a: pl.Tensor, b: pl.Tensor, y: pl.Out[pl.Tensor], f: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            s, t = a[:, :], b[:, :]
            y[0:4, :] = pl.cmp(s, t, 0)
            y[4:8, :] = pl.cmp(s, t, 1)
            y[8:12, :] = pl.cmp(s, t, 2)
            y[12:16, :] = pl.cmp(s, t, 3)
            y[16:20, :] = pl.cmp(s, t, 4)
            y[20:24, :] = pl.cmp(s, t, 5)
            y[24:28, :] = pl.xor(pl.and_(s, t), pl.or_(pl.shl(s, 2), 1))
            y[28:32, :] = pl.add(pl.shr(s, 1), pl.arange(5, [1, 24]))
            f[:, :] = pl.cmp(pl.cast(s, pl.FP32), 0.5, 2)
        return y, f

    a, b, y, f = whole(4, 24, dtype=np.int32), whole(4, 24, dtype=np.int32), zeros(32, 24, dtype=np.int32), zeros(4, 24)
    on_chip(entry, a, b, y, f)
    compared = [a == b, a != b, a < b, a <= b, a > b, a >= b]
    assert_array_equal(y, np.vstack([*compared, (a & b) ^ (a << 2 | 1), (a >> 1) + np.arange(5, 29)]))
    assert_array_equal(f, a < 0.5)


def test_reductions_see_only_the_valid_box(on_chip, whole):
    @pl.jit
    def entry(x: pl.Tensor, n: pl.Tensor, rows: pl.Out[pl.Tensor], cols: pl.Out[pl.Tensor], at: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            t = pl.set_validshape(x[:, :], 8, pl.read(n, [0]))
            rows[:, 0:1] = pl.row_sum(t)
            rows[:, 1:2] = pl.row_max(t)
            rows[:, 2:3] = pl.row_min(pl.fillpad(t, pl.PadValue.max))
            rows[:, 3:4] = pl.row_sum(pl.set_validshape(t, 8, pl.read(n, [1])))
            cols[0:1, :] = pl.col_sum(x[:, :])
            cols[1:2, :] = pl.col_max(x[:, :])
            at[:, :] = pl.row_argmax(t)
        return rows, cols, at

    x, rows, cols, at = whole(8, 40, top=99), np.ones((8, 4), np.float32), zeros(2, 40), zeros(8, 1, dtype=np.int32)
    on_chip(entry, x, np.array([21, 0], np.int32), rows, cols, at)
    t = x[:, :21]
    assert_array_equal(rows.T, [t.sum(1), t.max(1), t.min(1), np.zeros(8)])
    assert_array_equal(cols, [x.sum(0), x.max(0)])
    assert_array_equal(at[:, 0], t.argmax(1))


def test_casts_in_several_hops(on_chip, whole):
    @pl.jit
    def entry(x: pl.Tensor, small: pl.Out[pl.Tensor], brain: pl.Out[pl.Tensor], back: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            q = pl.cast(x[:, :], pl.INT8, mode="floor")
            small[:, :] = q
            brain[:, :] = pl.cast(pl.cast(x[:, :], pl.FP16, mode="rint"), pl.BF16, mode="rint")
            back[:, :] = pl.cast(q, pl.INT32)
        return small, brain, back

    # Just below a whole number, where a first hop through FP16 would round up.
    x = whole(4, 32, top=100) - np.float32(2**-12)
    small, brain, back = (zeros(4, 32, dtype=dtype) for dtype in (np.int8, ml_dtypes.bfloat16, np.int32))
    on_chip(entry, x, small, brain, back)
    assert_array_equal(small, np.floor(x))
    assert_array_equal(back, np.floor(x))
    assert_array_equal(brain.astype(np.float32), x.astype(np.float16).astype(ml_dtypes.bfloat16).astype(np.float32))


def test_views_on_and_off_block_boundaries(on_chip, whole):
    @pl.jit
    def entry(x: pl.Tensor, y: pl.Out[pl.Tensor], z: pl.Out[pl.Tensor], w: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            t = pl.add(x[:, :], 1.0)
            patched = pl.mul(t, 2.0)
            patched[1:4, 8:13] = t[0:3, 3:8]
            patched[5:7, 1:9] = t[2:4, 16:24]
            for i in pl.range(3):
                pl.write(patched, [i + 8, i], pl.read(t, [i, 31]))
            y[:, :] = patched
            z[:, :] = pl.transpose(pl.add(t[:, 8:24], t[:, 16:32]), 0, 1)
            w[:, :, :] = pl.add(pl.reshape(t, [4, 32, 4]), pl.reshape(t[0:2, 0:8], [4, 1, 4]))
        return y, z, w

    x, y, z, w = whole(16, 32, top=99), zeros(16, 32), zeros(16, 16), zeros(4, 32, 4)
    on_chip(entry, x, y, z, w)
    t = x + 1
    patched = 2 * t
    patched[1:4, 8:13], patched[5:7, 1:9], patched[[8, 9, 10], [0, 1, 2]] = t[:3, 3:8], t[2:4, 16:24], t[:3, 31]
    assert_array_equal(y, patched)
    assert_array_equal(z, (t[:, 8:24] + t[:, 16:]).T)
    assert_array_equal(w, t.reshape(4, 32, 4) + t[:2, :8].reshape(4, 1, 4))


def test_sort_merge_and_gather(on_chip):
    @pl.jit
    def entry(x: pl.Tensor, top: pl.Out[pl.Tensor], at: pl.Out[pl.Tensor], again: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            runs = pl.mrgsort(pl.sort32(x[:, :], pl.arange(0, [1, 256], dtype=pl.UINT32)), block_len=64)
            best = pl.mrgsort(runs[:, 0:256], runs[:, 256:512])[:, 0:32]
            places = pl.gather(best, mask_pattern=pl.tile.MaskPattern.P1010, output_dtype=pl.INT32)
            top[:, :] = pl.gather(best, mask_pattern=pl.tile.MaskPattern.P0101)
            at[:, :] = places
            again[:, :] = pl.gather(x[:, :], dim=-1, index=places)
        return top, at, again

    x = np.random.default_rng(1).permutation(256).astype(np.float32)[None]
    top, at, again = zeros(1, 16), zeros(1, 16, dtype=np.int32), zeros(1, 16)
    on_chip(entry, x, top, at, again)
    assert_array_equal(at, np.argsort(-x)[:, :16])
    assert_array_equal(top[0], np.arange(255, 239, -1))
    assert_array_equal(again, top)


def test_carried_tiles_change_at_once(on_chip, whole):
    @pl.jit
    def entry(x: pl.Tensor, n: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            a, b = x[0:4, :], x[4:8, :]
            first = a
            for i in pl.range(pl.read(n, [0])):
                a, b = b, pl.add(a, b)
            k = 0
            while k < pl.read(n, [0]):
                if k % 2 == 0:
                    a = pl.mul(a, 2.0)
                k = k + 1
            y[:, :] = pl.sub(pl.add(a, b), first)
        return y

    x, y = whole(8, 16), zeros(4, 16)
    on_chip(entry, x, np.array([5], np.int32), y)
    p, q = x[:4], x[4:]
    assert_array_equal(y, 8 * (3 * p + 5 * q) + (5 * p + 8 * q) - p)


def test_a_load_keeps_what_it_read_before_a_store(on_chip, whole):
    @pl.jit
    def entry(x: pl.InOut[pl.Tensor]):
        with pl.at(level=CORE):
            for i in pl.pipeline(7, stage=3):
                old = x[i + 1 : i + 2, :]
                x[i + 1 : i + 2, :] = pl.mul(x[i : i + 1, :], 1.0)
                x[i + 1 : i + 2, 0:15] = pl.add(x[i + 1 : i + 2, 0:15], old[:, 1:16])
        return x

    x = whole(8, 16)
    expected = x.copy()
    for i in range(7):
        expected[i + 1] = expected[i] + np.append(x[i + 1, 1:], 0)
    on_chip(entry, x)
    assert_array_equal(x, expected)


def test_ragged_edges_touch_nothing_outside(on_chip, whole):
    @pl.jit
    def entry(x: pl.Tensor, y: pl.InOut[pl.Tensor], sums: pl.Out[pl.Tensor]):
        for block in pl.spmd(3):
            t = pl.load(x, [block * 8, 0], [8, 16], clamp=True)
            pl.store(pl.add(t, 1.0), [block * 8, 0], y)
            sums[block : block + 1, :] = pl.col_sum(pl.set_validshape(t, 8, 16))
        return y, sums

    x, y, sums = whole(19, 13), np.full((24, 16), 77, np.float32), zeros(3, 16)
    on_chip(entry, x, y, sums)
    assert_array_equal(y, np.pad(x + 1, ((0, 5), (0, 3)), constant_values=77))
    assert_array_equal(sums, np.pad(x, ((0, 5), (0, 3))).reshape(3, 8, 16).sum(1))


def test_scalars_round_and_truncate(on_chip):
    @pl.jit
    def entry(x: pl.Tensor, y: pl.Out[pl.Tensor], n: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            for i in pl.range(3, -1, -1):
                value = pl.read(x, [i])
                pl.write(y, [i], pl.cast(pl.max(value * 0.5, -3.0), pl.BF16))
                pl.write(n, [i], pl.cast(value, pl.INT32) // 2)
        return y, n

    x, y, n = np.array([-7.9, 514, 518, 1e12], np.float32), zeros(4, dtype=ml_dtypes.bfloat16), zeros(4, dtype=np.int32)
    on_chip(entry, x, y, n)
    assert_array_equal(y[:3].astype(np.float32), [-3, 256, 260])
    assert_array_equal(n, [-3, 257, 259, 2**30 - 1])


def test_blocks_meet_at_a_barrier(on_chip, whole):
    @pl.jit
    def entry(x: pl.Tensor, mid: pl.InOut[pl.Tensor], y: pl.Out[pl.Tensor]):
        with pl.spmd(4, sync_start=True) as task:
            i = pl.get_block_idx()
            mid[i : i + 1, :] = pl.mul(x[i : i + 1, :], 2.0)
            pl.system.syncall(core_type="aiv_only")
            y[i : i + 1, :] = pl.add(mid[3 - i : 4 - i, :], 1.0)
        return mid, y

    x, y = whole(4, 16), zeros(4, 16)
    on_chip(entry, x, zeros(4, 16), y)
    assert_array_equal(y, 2 * x[::-1] + 1)


def test_an_op_with_no_instruction_is_an_error_at_its_line(machine_code):
    @pl.jit
    def entry(x: pl.Tensor, y: pl.InOut[pl.Tensor]):
        with pl.at(level=CORE):
            pl.store(x[:, :], [0, 0], y, atomic=pl.AtomicType.Add)
        return y

    with pytest.raises(pypto.Error, match=r"(?s)atomic TSTORE does not take INT64.*pl.store\(x.*INT16, INT32"):
        machine_code(entry, *np.zeros((2, 8, 16), np.int64))


def test_sine_and_cosine_hold_to_their_limit_and_are_nan_past_it(on_chip):
    @pl.jit
    def entry(x: pl.Tensor, sine: pl.Out[pl.Tensor], cosine: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            sine[:, :] = pl.sin(x[:, :])
            cosine[:, :] = pl.cos(x[:, :])
        return sine, cosine

    x = (np.random.default_rng(2).uniform(-1, 1, (12, 256)) * 4.0 ** np.arange(12)[:, None]).astype(np.float32)
    x[0, :6] = 2**22, -3e9, np.inf, np.nan, 0, 1e-30
    x[1] = np.arange(256) * np.pi / 2
    sine, cosine = zeros(12, 256), zeros(12, 256)
    on_chip(entry, x, sine, cosine)
    exact = np.where(abs(x) < 2**22, x, np.nan).astype(np.float64)
    assert_allclose(sine, np.sin(exact), rtol=0, atol=2.5e-7)
    assert_allclose(cosine, np.cos(exact), rtol=0, atol=2.5e-7)
    assert sine[0, 5] == x[0, 5]


def test_a_mask_is_stored_loaded_and_chosen_by(on_chip, whole):
    @pl.jit
    def entry(x: pl.Tensor, given: pl.Tensor, kept: pl.Out[pl.Tensor], y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            t = x[:, :]
            kept[:, :] = pl.cast(t, pl.BOOL)
            y[0:4, :] = pl.sel(given[:, :], t, pl.add(t, 9.0))
            y[4:8, :] = pl.sel(pl.tile.cmps(t, 1.0, cmp_type=2), t, pl.add(t, 9.0))
        return kept, y

    x, given, kept, y = whole(4, 40), whole(4, 40) > 0, zeros(4, 40, dtype=bool), zeros(8, 40)
    on_chip(entry, x, given, kept, y)
    assert_array_equal(kept, x != 0)
    assert_array_equal(y, np.vstack([np.where(given, x, x + 9), np.where(x < 1, x, x + 9)]))


@pytest.mark.parametrize("dtype", [np.int8, ml_dtypes.bfloat16, np.int64])
def test_tiles_of_any_width_are_joined(on_chip, whole, dtype):
    @pl.jit
    def entry(a: pl.Tensor, b: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            y[:, :] = pl.concat(a[:, :], b[:, :])
        return y

    a, b, y = whole(4, 32, dtype=dtype, top=100), whole(4, 64, dtype=dtype, top=100), zeros(4, 96, dtype=dtype)
    on_chip(entry, a, b, y)
    assert_array_equal(y, np.hstack([a, b]))


def test_remainders_bitwise_not_and_places_in_columns(on_chip, whole):
    @pl.jit
    def entry(x: pl.Tensor, n: pl.Tensor, rest: pl.Out[pl.Tensor], bits: pl.Out[pl.Tensor], at: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            rest[:, :] = pl.rem(x[:, :], 7.0)
            bits[:, :] = pl.not_(n[:, :])
            at[0:1, :] = pl.col_argmax(x[:, :])
            at[1:2, :] = pl.col_argmin(x[:, :])
        return rest, bits, at

    x, n = whole(8, 16, top=99), whole(8, 16, dtype=np.int16)
    rest, bits, at = zeros(8, 16), zeros(8, 16, dtype=np.int16), zeros(2, 16, dtype=np.int32)
    on_chip(entry, x, n, rest, bits, at)
    assert_array_equal(rest, x % 7)
    assert_array_equal(bits, ~n)
    assert_array_equal(at, [x.argmax(0), x.argmin(0)])
