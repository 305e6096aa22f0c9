"""What the device's headers get wrong without a word: the lowering keeps clear of it, and the verifier rejects it.

Every compile is verified, so on planned addresses these programs fail as soon as the lowering breaks a limit.
"""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto.language as pl
from pypto.ops.chips import CHIPS
from pypto_core import DataType
from pypto_machine import code as m
from pypto_machine import verifier
from pypto_machine.isa import table
from pypto_machine.scalars import Var

CORE = pl.Level.CORE_GROUP
on_a2a3 = pytest.mark.parametrize("chip", ["a2a3"])
on_a5 = pytest.mark.parametrize("chip", ["a5"])


def tile(rows, cols, pitch=None, dtype=DataType.FP32):
    return m.TileRef(m.Buffer("t", "Vec", 1 << 20, None), dtype, rows, pitch or cols, (rows, cols))


def column(rows):
    return m.TileRef(tile(1, 8).buffer, DataType.FP32, rows, 1, (rows, 1), "DN")


def use(name, target, *sources, mode="", scratch=None):
    return table.instruction(name, target, sources, None, mode, scratch)


def cast(source, target, mode):
    return use("TCVT", tile(1, 32, dtype=DataType[target]), tile(1, 32, dtype=DataType[source]), mode=mode)


def verify(chip, *code):
    tensors = (m.TensorParam("x", 0, 4, (), ()), m.TensorParam("y", 1, 4, (), ()))
    verifier.verify(m.Kernel("k", tensors, (), Var("block"), Var("blocks"), body=code), CHIPS[chip])


def places(rows):
    source = tile(rows, 16, dtype=DataType.FP16)
    return use("TCOLARGMAX", tile(1, 16, dtype=DataType.INT32), source, scratch=tile(1, 768))


def transposed_bytes(rows):
    target, source = tile(256, rows, dtype=DataType.INT8), tile(rows, 256, dtype=DataType.INT8)
    return use("TTRANS", target, source, scratch=target)


def chosen(dtype):
    choice = tile(4, 512, dtype=DataType[dtype])
    return use("TSEL", choice, tile(4, 64, dtype=DataType.UINT8), choice, choice, scratch=tile(1, 16))


# The chip, an instruction as a function of what matters, the last sound value, and a faulty one.
TWINS = {
    "rows with a row": ("a2a3", lambda n: use("TCOLEXPANDADD", tile(n, 64), tile(n, 64), tile(1, 64)), 255, 256),
    "pitch with a row": ("a2a3", lambda n: use("TCOLEXPANDADD", tile(8, n), tile(8, n), tile(1, n)), 2040, 2048),
    "pitch of a window": ("a2a3", lambda n: use("TADDS", tile(8, 128), tile(8, 128, n), 1), 2040, 2048),
    "fill of padded rows": ("a2a3", lambda n: use("TEXPANDS", tile(4, n, 24), 1), 24, 20),
    "transpose's scratch": (
        "a2a3",
        lambda n: use("TTRANS", tile(64, 12, 16), tile(12, 64), scratch=tile(n, 16)),
        64,
        48,
    ),
    "transpose's side": ("a2a3", lambda n: use("TTRANS", tile(n, 8), tile(8, n), scratch=tile(n, 16)), 2016, 2048),
    "remainder of floats": ("a5", lambda to: use("TFMOD", *[tile(4, 16, dtype=DataType[to])] * 3), "INT32", "FP32"),
    "padded rows": ("a2a3", lambda n: use("TFILLPAD_INPLACE", tile(n, 8), tile(n, 5, 8), mode="Zero"), 510, 511),
    "odd": ("a2a3", lambda to: cast("FP32", to, "odd"), "FP16", "INT32"),
    "INT32 to FP16": ("a2a3", lambda mode: cast("INT32", "FP16", mode), "rint", "floor"),
    "FP8": ("a5", lambda mode: cast("FP32", "FP8E4M3FN", mode), "rint", "round"),
    "places in FP16": ("a2a3", places, 2049, 2050),
    "a list": (
        "a2a3",
        lambda n: use("TMRGSORT", tile(1, 8320), tile(1, n), tile(1, 64), scratch=tile(1, 8320)),
        8128,
        8192,
    ),
    "every nth": ("a2a3", lambda n: use("TGATHER", tile(4, 8, n), tile(4, 16), mode="P0101"), 8, 16),
    "pitch with a column": ("a5", lambda n: use("TROWEXPANDDIV", tile(8, 32), tile(8, 32, n), column(8)), 32, 64),
    "columns of 64 bits": ("a5", lambda n: use("TADDS", *[tile(4, n, dtype=DataType.INT64)] * 2, 1), 32, 36),
    "fill of 64 bits": ("a5", lambda n: use("TEXPANDS", tile(1, n, dtype=DataType.INT64), 1), 32, 68),
    "divided by a scalar": ("a5", lambda to: use("TDIVS", *[tile(4, 8, dtype=DataType[to])] * 2, 3), "FP32", "INT32"),
    "transposed bytes": ("a5", transposed_bytes, 256, 288),
    "product of bytes": (
        "a5",
        lambda to: use("TCOLPROD", *(tile(n, 32, dtype=DataType[to]) for n in (1, 4))),
        "INT16",
        "INT8",
    ),
    "chosen bytes": ("a5", chosen, "INT16", "INT8"),
    "sorted blocks": ("a5", lambda n: use("TSORT32", tile(1, 2 * n), tile(1, n), tile(1, n)), 16288, 16320),
    "compared pitch": ("a5", lambda n: use("TCMP", tile(8, 8), tile(8, 64), tile(8, 64, n), mode="EQ"), 64, 128),
}


@pytest.mark.parametrize("name", TWINS)
def test_the_verifier_draws_the_line(name):
    chip, instruction, sound, faulty = TWINS[name]
    verify(chip, instruction(sound))
    with pytest.raises(m.MachineCodeError):
        verify(chip, instruction(faulty))


def test_the_verifier_rejects_a_scalar_write_beside_a_tile():
    store = use("TSTORE", m.GlobalRef(0, DataType.FP32, 0, 8), tile(1, 8))
    verify("a2a3", store, use("write", m.GlobalRef(1, DataType.FP32, 9), 1))
    with pytest.raises(m.MachineCodeError, match="cache"):
        verify("a2a3", store, use("write", m.GlobalRef(0, DataType.FP32, 9), 1))


@on_a2a3
@pytest.mark.parametrize("shape", [(16, 2048), (600, 64)])
def test_a_row_is_added_to_a_wide_or_tall_tile_in_place(on_chip, whole, shape):
    @pl.jit
    def entry(x: pl.Tensor, row: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            y[:, :] = pl.add(x[:, :], row[:, :])
        return y

    x, row, y = whole(*shape), whole(1, shape[1]), np.zeros(shape, np.float32)
    on_chip(entry, x, row, y)
    assert_array_equal(y, x + row)


def test_windows_of_a_wide_tile(on_chip, whole):
    @pl.jit
    def entry(x: pl.Tensor, scale: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            t = pl.abs(x[:, :])
            y[:, 0:128] = pl.mul(t[:, 0:128], 3.0)
            y[:, 128:160] = pl.row_expand_mul(t[:, 0:32], scale[:, :])
        return y

    x, scale, y = whole(8, 2048), whole(8, 1), np.zeros((8, 160), np.float32)
    on_chip(entry, x, scale, y)
    assert_array_equal(y, np.hstack([abs(x[:, :128]) * 3, abs(x[:, :32]) * scale]))


@on_a2a3
def test_packed_masks_remainders_and_one_element_spread(on_chip, whole):
    @pl.jit
    def entry(x: pl.Tensor, bits: pl.Out[pl.Tensor], y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            t = x[:, :]
            bits[:, :] = pl.tile.cmps(t, 0.0, cmp_type=4)
            y[:, 0:16] = pl.rem(t[0:4, 0:16], 3.0)
            y[:, 16:36] = pl.row_expand(t[0:4, 0:20], pl.col_expand(t[0:4, 0:1], t[1:2, 2:3]))
        return bits, y

    x, bits, y = whole(16, 128), np.zeros((16, 16), np.uint8), np.zeros((4, 36), np.float32)
    on_chip(entry, x, bits, y)
    assert_array_equal(bits, np.packbits(x > 0, axis=1, bitorder="little"))
    assert_array_equal(y, np.hstack([x[:4, :16] % 3, np.full((4, 20), x[1, 2])]))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_remainders_of_floats_are_exact(on_chip, dtype):
    @pl.jit
    def entry(a: pl.Tensor, b: pl.Tensor, truncated: pl.Out[pl.Tensor], floored: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            truncated[:, :] = pl.fmod(a[:, :], b[:, :])
            floored[:, :] = pl.rem(a[:, :], b[:, :])
        return truncated, floored

    generator, info = np.random.default_rng(2), np.finfo(dtype)
    span = min(info.maxexp - 3, 55)
    a, b = (generator.standard_normal((2, 30, 100)) * 2.0 ** generator.integers(-span, span, (2, 30, 100))).astype(
        dtype
    )
    a[1] = np.nextafter(b[1], 0) * generator.integers(1, 3, 100)
    edges = [(1, 0.1), (-6, 3), (6, -3), (5, np.inf), (-5, np.inf), (5, 0), (np.inf, 5), (np.nan, 5), (info.max, 7)]
    a[0, :10], b[0, :10] = zip(*edges, (info.tiny, 3 * info.smallest_subnormal), strict=True)
    truncated, floored = np.zeros_like(a), np.zeros_like(a)
    on_chip(entry, a, b, truncated, floored)
    with np.errstate(invalid="ignore", divide="ignore"):
        assert_array_equal(truncated, np.fmod(a, b))
        assert_array_equal(floored, np.remainder(a, b))


@on_a2a3
@pytest.mark.parametrize("shape", [(12, 64), (3, 2050)])
def test_transposes(on_chip, whole, shape):
    @pl.jit
    def entry(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            y[:, :] = pl.transpose(pl.neg(x[:, :]), 0, 1)
        return y

    x, y = whole(*shape, dtype=np.float16), np.zeros(shape[::-1], np.float16)
    on_chip(entry, x, y)
    assert_array_equal(y, -x.T)


@on_a5
def test_many_bytes_are_transposed_in_pieces(on_chip, whole):
    @pl.jit
    def entry(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            y[:, :] = pl.transpose(pl.add(x[:, :], 1), 0, 1)
        return y

    x, y = whole(300, 256, dtype=np.int8, top=100), np.zeros((256, 300), np.int8)
    assert on_chip(entry, x, y).count("TTRANS") > 1
    assert_array_equal(y, x.T + 1)


@on_a5
def test_long_rows_of_64_bits_go_in_strips(on_chip, whole):
    @pl.jit
    def entry(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            t = pl.add(x[:, :], 1 << 40)
            y[:, :] = pl.div(pl.add(t, t), 3)
        return y

    x, y = whole(3, 100, dtype=np.int64, top=1000), np.zeros((3, 100), np.int64)
    on_chip(entry, x, y)
    assert_array_equal(y, 2 * (x + (1 << 40)) // 3)


def test_64_bits_are_copied_as_words(on_chip, whole):
    @pl.jit
    def entry(x: pl.Tensor, z: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            y[:, :] = pl.assemble(x[:, :], pl.load(z, [0, 0], [4, 8], valid_shape=[3, 8]), [0, 0])
        return y

    x, z, y = whole(4, 8, dtype=np.int64) << 40, whole(4, 8, dtype=np.int64) << 35, np.zeros((4, 8), np.int64)
    text = on_chip(entry, x, z, y)
    assert "TMOV" in text
    assert "Vec<int32_t, " in text
    assert_array_equal(y, np.vstack([z[:3], x[3:]]))


def test_the_end_of_a_row_of_64_bits_is_loaded_as_zeros(on_chip, whole):
    @pl.jit
    def entry(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            y[:, :] = pl.fillpad(pl.load(x, [0, 0], [2, 8], valid_shape=[2, 5]))
        return y

    x, y = whole(2, 8, dtype=np.int64) + 9, np.ones((2, 8), np.int64)
    assert "PadValue::Zero" in on_chip(entry, x, y)
    assert_array_equal(y, np.where(np.arange(8) < 5, x, 0))


@on_a5
@pytest.mark.parametrize(
    ("given", "dtype", "expected"),
    [(np.int32([300, -1]), np.uint8, [44, 255]), (np.float32([7e4, -7e4]), np.float16, [np.inf, -np.inf])],
)
def test_a_narrowing_cast_asks_not_to_saturate(on_chip, given, dtype, expected):
    @pl.jit
    def entry(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            y[:, :] = pl.cast(x[:, :], y.dtype, mode="rint")
        return y

    y = np.zeros((1, 2), dtype)
    assert "convert_unsaturated(" in on_chip(entry, given[None], y)
    assert_array_equal(y[0], expected)


@on_a2a3
def test_a_tall_tile_is_padded(on_chip, whole):
    @pl.jit
    def entry(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            y[:, :] = pl.fillpad(pl.set_validshape(pl.neg(x[:, :]), 590, 5), pl.PadValue.max)
        return y

    x, y = whole(600, 8), np.zeros((600, 8), np.float32)
    on_chip(entry, x, y)
    assert_array_equal(y, np.pad(-x[:590, :5], ((0, 10), (0, 3)), constant_values=np.inf))


@pytest.mark.parametrize(
    ("chip", "given", "dtype", "mode", "expected"),
    [
        ("a2a3", np.float32([0.5, 1.5, 2, 2.25, -0.5, -2.5, -3.5, 0]), np.int32, "odd", [1, 1, 2, 3, -1, -3, -3, 0]),
        ("a2a3", np.float16([0.5, 1.5, 2, -2.5]), np.int8, "odd", [1, 1, 2, -3]),
        ("a2a3", np.float32([256.5, 258.5, 260, -260.5]), ml_dtypes.bfloat16, "odd", [258, 258, 260, -262]),
        ("a2a3", np.int32([2049, 2051, -2049, 7]), np.float16, "floor", [2048, 2050, -2050, 7]),
        ("a2a3", np.float32([0.5, 2.25, -2.5, 4, 2**40, -1e30]), np.int64, "odd", [1, 3, -3, 4, 2**40, -(2**63)]),
        ("a5", np.float32([9, -13, 1e-9, 1e9]), ml_dtypes.float8_e5m2, "floor", [8, -14, 0, 57344]),
        ("a5", np.float32([17, -17, 1e-9, -1e9]), ml_dtypes.float8_e4m3fn, "ceil", [18, -16, 2**-9, -448]),
        ("a5", np.float32([19, -19, 1e-9, 1e9]), ml_dtypes.float8_e4m3fn, "trunc", [18, -18, 0, 448]),
        ("a5", np.float32([16, 17, -21, 1e-9]), ml_dtypes.float8_e4m3fn, "odd", [16, 18, -22, 2**-9]),
        ("a5", np.float32([9, -13, 8.5, np.inf]), ml_dtypes.float8_e5m2, "round", [10, -14, 8, np.inf]),
    ],
)
def test_roundings_that_one_instruction_lacks(on_chip, given, dtype, mode, expected):
    @pl.jit
    def entry(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            y[:, :] = pl.cast(x[:, :], y.dtype, mode=mode)
        return y

    y = np.zeros((1, len(given)), dtype)
    on_chip(entry, given[None], y)
    assert_array_equal(y[0].astype(np.float64), expected)


def test_scatters_and_writes_beside_tiles_avoid_the_scalar_cache(on_chip, whole):
    @pl.jit
    def entry(x: pl.Tensor, places: pl.Tensor, y: pl.InOut[pl.Tensor], z: pl.InOut[pl.Tensor]):
        with pl.at(level=CORE):
            y[:, :] = x[:, :]
            pl.write(y, [0, 3], 50.0)
            pl.mscatter(x[:, :], places[:, :], z)
        return y, z

    x, y, z = whole(1, 8), np.zeros((1, 8), np.float32), np.zeros((1, 8), np.float32)
    text = on_chip(entry, x, np.arange(8, dtype=np.int32)[None, ::-1].copy(), y, z)
    assert " write(" not in text
    assert_array_equal(y, np.where(np.arange(8) == 3, 50, x))
    assert_array_equal(z, x[:, ::-1])


def test_blocks_write_single_elements_without_the_scalar_cache(on_chip):
    @pl.jit
    def entry(y: pl.Out[pl.Tensor]):
        for block in pl.spmd(16):
            pl.write(y, [block], block * 3)

    y = np.zeros(16, np.int32)
    assert " write(" not in on_chip(entry, y)
    assert_array_equal(y, np.arange(16) * 3)


def test_a_scalar_write_beside_a_product(on_chip, whole):
    @pl.jit
    def entry(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            y[:, :] = pl.matmul(x, x)
            pl.write(y, [0, 3], 500.0)
        return y

    x, y = whole(16, 16), np.zeros((16, 16), np.float32)
    on_chip(entry, x, y)
    assert_array_equal(y, np.where(np.arange(256).reshape(16, 16) == 3, 500, x @ x))


@on_a2a3
def test_the_rows_of_a_matrix_may_lie_far_apart(on_chip, whole):
    @pl.jit
    def entry(x: pl.Tensor, w: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            y[:, :] = pl.matmul(x, w[:, 65000:65040], out_dtype=pl.FP32)
        return y

    x, w, y = whole(16, 20, dtype=np.float16), whole(20, 70000, dtype=np.float16), np.zeros((16, 40), np.float32)
    on_chip(entry, x, w, y)
    assert_array_equal(y, np.float32(x) @ np.float32(w[:, 65000:65040]))
