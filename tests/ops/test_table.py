"""Every op against independent maths. A row is a few statements that end in a value, and what that must be.

The names of `INPUTS` are tiles in a row, and in capitals the tensors that they were loaded from. A value is stored
into a larger tensor, so its valid box is checked too. The rows of a section share one compiled program.
"""

import functools
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e8m0fnu

import pypto.language as pl
from pypto.host.tensors import DTYPES
from pypto.ops.standard import SPELLINGS

f16, f32, i32, u8, u32 = np.float16, np.float32, np.int32, np.uint8, np.uint32
UNWRITTEN = 77
rng = np.random.default_rng(3)

x, y, z = rng.standard_normal((3, 8, 64)).astype(f32)
pos = np.abs(x) + f32(0.5)
h = x.astype(f16)
i, j = rng.integers(-1000, 1000, (2, 8, 64), i32) | 1
small = rng.integers(0, 8, (8, 64), i32)
order = rng.permuted(np.tile(np.arange(64, dtype=i32), (8, 1)), axis=1)
flat = rng.permutation(512).astype(i32)[:32].reshape(2, 16)
column, line = y[:, :1].copy(), y[:1].copy()
w = rng.standard_normal((64, 16)).astype(f32)
acc = rng.standard_normal((8, 16)).astype(f32)
q, r = rng.integers(-128, 128, (8, 64), np.int8), rng.integers(-128, 128, (64, 16), np.int8)
cube = rng.standard_normal((2, 4, 8)).astype(f32)
picks, wild, pages = i32([[5, 0, 7, 2]]), i32([[1, 9, -1, 8]]), i32([2, 0, 3, 1])
bits = rng.integers(0, 256, (8, 32), u8)
five = i32([[5]])
a8, b8 = (rng.integers(-4, 5, shape).astype(float8_e4m3fn) for shape in ((16, 64), (64, 16)))
sa, sb = (rng.integers(125, 130, shape, u8).view(float8_e8m0fnu) for shape in ((16, 2), (2, 16)))
INPUTS = {name: item for name, item in globals().items() if isinstance(item, np.ndarray)}
X64, W64 = x.astype(np.float64), w.astype(np.float64)

PART = "pl.set_validshape(x, n, 40)"
"""`n` is 5, and known only at run time."""
part = x[:5, :40]


class Row(NamedTuple):
    op: str
    code: str
    expected: Any
    tolerance: float = 0
    on_chip: Any = None
    """What the chip's instruction gives, where that differs."""


def row(op, arguments, expected, tolerance=0):
    return Row(op, f"pl.{op}({arguments})", expected, tolerance)


def scalar_row(op, arguments, expected):
    return Row(op, f"pl.full([1, 1], pl.INT32, pl.{op}({arguments}))", i32([[expected]]))


def hint(op, arguments=""):
    return Row(op, f"c = pl.prefetch.make_context(); pl.{op}({arguments}); x", x)


def near(op, arguments, exact):
    return row(op, arguments, exact.astype(f32), 2e-5)


def changed(array, place, values):
    result = array.copy()
    result[place] = values
    return result


def put_along(array, places, values, axis):
    result = array.copy()
    np.put_along_axis(result, places, values, axis)
    return result


def padded(array, shape, value):
    return changed(np.full(shape, value, array.dtype), tuple(map(slice, array.shape)), array)


def packed(truths):
    return np.packbits(truths, axis=1, bitorder="little")


def records(values, indices, run, key=lambda pair: -pair[0]):
    """Sorted lists, by Python's own stable sort."""
    record = np.dtype({"names": ["value", "index"], "formats": [values.dtype, u32], "offsets": [0, 4]})
    result = np.zeros(values.size, record)
    pairs = list(zip(values.ravel().tolist(), indices.ravel().tolist(), strict=True))
    for start in range(0, len(pairs), run):
        result[start : start + run] = sorted(pairs[start : start + run], key=key)
    return result.view(values.dtype).reshape(len(values), -1)


def merged_until_one_ends():
    stop = max(x[0, :32].min(), x[0, 32:].min())
    whole = records(x[:1], order[:1], 64).reshape(64, 2)
    return np.where(whole[:, :1] >= stop, whole, f32(0)).reshape(1, 128)


def summed_in_pairs(rows):
    while len(rows) > 1:
        sums = rows[:-1:2] + rows[1::2]
        rows = changed(sums, 0, sums[0] + rows[-1]) if len(rows) % 2 else sums
    return rows


def matches(truths, width, offset):
    return i32([[*(np.flatnonzero(each) + offset), *[0] * width][:width] for each in truths])


def philox(counter, key, rounds):
    """Philox4x32 on Python's integers, from the paper."""
    words, (k0, k1) = [counter >> 32 * n & 0xFFFFFFFF for n in range(4)], key
    for _ in range(rounds):
        (high0, low0), (high1, low1) = divmod(words[0] * 0xD2511F53, 1 << 32), divmod(words[2] * 0xCD9E8D57, 1 << 32)
        words = [high1 ^ words[1] ^ k0, low1, high0 ^ words[3] ^ k1, low0]
        k0, k1 = (k0 + 0x9E3779B9) % (1 << 32), (k1 + 0xBB67AE85) % (1 << 32)
    return words


def random_rows(counter, key, rows, columns, row_step, rounds=10):
    return u32(
        [[philox(counter + m * row_step + n // 4, key, rounds)[n % 4] for n in range(columns)] for m in range(rows)]
    )


MX = (a8.astype(np.float64) * sa.astype(np.float64).repeat(32, 1)) @ (b8.astype(f32) * sb.astype(f32).repeat(32, 0))
COMPARISONS = [np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal]
ARITHMETIC = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide}
EXTREMES = {"max": np.maximum, "min": np.minimum}
AXES = {"row": 1, "col": 0}
VECTORS = {"row": "column", "col": "line"}
SORTED = "s = pl.sort32(x[0:1, :], order[0:1, :])"

SECTIONS = {
    "elementwise": [
        *(row(name, "x, y", fn(x, y)) for name, fn in ARITHMETIC.items()),
        row("adds", f"{PART}, 1.5", part + f32(1.5)),
        row("sub", "2, h", f16(2) - h),
        row("mul", "x, column", x * column),
        row("div", "i, j", np.trunc(i / j).astype(i32)),
        row("add", "pl.cast(small, pl.UINT32), -3.0", (small - 3).astype(u32)),
        row("maximum", "x, y", np.maximum(x, y)),
        row("minimum", "x, 0.25", np.minimum(x, f32(0.25))),
        row("fmod", "x, y", np.fmod(x, y)),
        row("rem", "i, j, i", i % j),
        row("and_", "i, j", i & j),
        row("or_", "i, 6", i | 6),
        row("xor", "i, j, i", i ^ j),
        row("not_", "i", ~i),
        row("shl", "i, small", i << small),
        row("shr", "i, small", i >> small),
        row("neg", "x", -x),
        row("abs", "i", np.abs(i)),
        row("relu", "x", np.where(x > 0, x, f32(0))),
        row("lrelu", "x, 0.5", np.where(x > 0, x, x / 2)),
        row("prelu", "x, y, z", np.where(x > 0, x, x * y)),
        row("addc", "x, y, z", x + y + z),
        row("subc", "x, y, z", x - y + z),
        *(
            near(name, "pos", getattr(np, name)(pos.astype(np.float64)))
            for name in ("exp", "log", "sin", "cos", "sqrt")
        ),
        near("recip", "pos", 1 / pos.astype(np.float64)),
        near("rsqrt", "pos", pos.astype(np.float64) ** -0.5),
        row("cast", "x, pl.BF16, 'rint'", x.astype(bfloat16)),
        *(
            row(f"part_{name}", f"y, {PART}", changed(y, np.s_[:5, :40], fn(y[:5, :40], part)))
            for name, fn in {"add": np.add, "mul": np.multiply, **EXTREMES}.items()
        ),
        scalar_row("max", "n, 3", 5),
        scalar_row("min", "n, 3", 3),
        scalar_row("const", "200, pl.INT8", -56),
    ],
    "masks": [
        *(row("cmp", f"small, 3, cmp_type={n}", fn(small, 3).astype(i32)) for n, fn in enumerate(COMPARISONS)),
        row("tile.cmp", "x, y, cmp_type=2", packed(x < y)),
        row("cmps", "pl.set_validshape(x, n, 13), 0.0, cmp_type=4", packed(x[:5, :13] > 0)),
        row("sel", "pl.tile.cmp(x, y, cmp_type=4), x, y, z", np.maximum(x, y)),
        row("sel", "bits, x, y", np.where(np.unpackbits(bits, axis=1, bitorder="little")[:, :64], x, y)),
        row("sel", "pl.cmp(x, y, cmp_type=4), x, y", np.maximum(x, y)),
        row("sel", "pl.and_(pl.cmp(i, 0, 4), pl.cmp(j, 0, 4)), i, j", np.where((i > 0) & (j > 0), i, j)),
        row("sel", "pl.concat(pl.cmp(i[:, 0:32], 0, 4), pl.cmp(i[:, 32:64], 0, 4)), i, j", np.where(i > 0, i, j)),
        row("sels", f"pl.cmps(x, 0.0, cmp_type=2), {PART}, z, 9.0", np.where(part < 0, part, f32(9))),
        row("tri", "n - 4, [8, 16]", np.tri(8, 16, 1, i32)),
        row("tri", "-2, [8, 16], [n, 9], pl.FP16, True", np.triu(np.ones((5, 9), f16), -2)),
    ],
    "lines": [
        *(
            near(f"{name}_{fn}", PART, getattr(part.astype(np.float64), fn)(axis, keepdims=True))
            for name, axis in AXES.items()
            for fn in ("sum", "prod", "max", "min")
        ),
        *(
            row(f"{name}_{fn}", "small, small", getattr(small, fn)(axis, keepdims=True).astype(i32))
            for name, axis in AXES.items()
            for fn in ("argmax", "argmin")
        ),
        row("col_sum", "pl.set_validshape(h, n + 2, 64)", functools.reduce(np.add, h[:7])[None]),
        row("col_sum", "pl.set_validshape(h, n + 2, 64), h", summed_in_pairs(h[:7])),
        row("col_sum", "pl.set_validshape(h, n - 4, 64), h", h[:1]),
        row("col_sum", "h, h", summed_in_pairs(h)),
        *(
            row(f"{name}_expand_{fn}", f"x, {vector}", function(x, INPUTS[vector]))
            for name, vector in VECTORS.items()
            for fn, function in {**ARITHMETIC, **EXTREMES}.items()
        ),
        *(near(f"{name}_expand_expdif", f"x, {v}", np.exp(X64 - INPUTS[v])) for name, v in VECTORS.items()),
        *(row(f"{name}_expand", f"x, {v}", np.broadcast_to(INPUTS[v], x.shape)) for name, v in VECTORS.items()),
        row("row_expand_add", "x, y[:, 0:8]", x + np.tile(y[:, :8], 8)),
        row("expands", f"{PART}, n", np.full((5, 40), 5, f32)),
        row("expand_clone", "cube[:, 0:1, :], cube", cube[:, :1].repeat(4, 1)),
    ],
    "products": [
        near("matmul", "x, w", X64 @ w),
        near("matmul", f"{PART}, w", part.astype(np.float64) @ w[:40]),
        near("matmul", "w, x, a_trans=True, b_trans=True", W64.T @ x.T),
        row("matmul", "q, r", q.astype(i32) @ r.astype(i32)),
        near("batch_matmul", "cube, acc", cube.astype(np.float64) @ acc),
        near("matmul_acc", "acc, x, w", acc + X64 @ w),
        near("tile.matmul_acc", "acc, x, w, n == 5", X64 @ w),
        near("matmul_bias", "x, w, acc[0:1, :]", X64 @ w + acc[:1]),
        near("gemv", "line, w", line @ W64),
        near("gemv_acc", "acc[0:1, :], line, w, 'final'", acc[:1] + line @ W64),
        near("gemv_acc", "acc[0:1, :], line, w, pl.AccPhase.Partial, init_cond=n == 5", line @ W64),
        near("gemv_acc", "acc[0:1, :], line, w, init_cond=n == 4", acc[:1] + line @ W64),
        near("gemv_bias", "line, w, acc[1:2, :]", acc[1:2] + line @ W64),
        row("matmul_mx", "a8, sa, b8, sb", MX.astype(f32)),
        near("matmul_mx_acc", "w[0:16, :], a8, sa, b8, sb", w[:16] + MX),
        near("matmul_mx_bias", "a8, sa, b8, sb, w[0:1, :]", w[:1] + MX),
    ],
    "shapes": [
        row("load", "X, [2, 8], [4, 16], [n - 2, 9]", x[2:5, 8:17]),
        row("load", "X, [n, 56], [4, 16], clamp=True", x[5:, 56:]),
        row("slice", f"{PART}, [4, 16], [3, 32]", x[3:5, 32:40]),
        row("tile.extract", "x, n, 8, [2, 16], target_memory=pl.Mem.Left", x[5:7, 8:24]),
        row("move", f"{PART}, pl.Mem.Mat", part),
        row("store", f"{PART}, [1, 2], y", changed(y, np.s_[1:6, 2:42], part)),
        row("assemble", "x, acc, [0, n]", changed(x, np.s_[:, 5:21], acc)),
        row("gather_row", "x, W, [n, 8], [9, 0], [1, 16]", changed(x, np.s_[5, 8:24], w[9])),
        row("gather_row", "x, W, [0, n], [9, 0], [1, 8], True", changed(x, np.s_[:, 5], w[9, :8])),
        row("write", "x, [n, 3], 2.5", changed(x, (5, 3), 2.5)),
        scalar_row("read", "I, [n, 9]", i[5, 9]),
        scalar_row("dim", "W, -2", 64),
        row("reshape", "pl.set_validshape(x, n, 64), [16, -1]", x[:5].reshape(10, 32)),
        row("transpose", f"{PART}, 0, 1", part.T),
        row("transpose", "cube, 0, 2", cube.transpose(2, 1, 0)),
        row("tile.transpose_view", "w", w.T),
        row("tensor.view", "X, [32, 16]", x.reshape(32, 16)),
        row("reinterpret_view", f"{PART}, pl.INT16", part.copy().view(np.int16)),
        row("set_validshape", f"{PART}, 6, 50", x[:6, :50]),
        row("fillpad", f"{PART}, pl.PadValue.min", padded(part, (8, 64), -np.inf)),
        row("fillpad_expand", "picks, [2, 8], pl.PadValue.max", padded(picks, (2, 8), 2**31 - 1)),
        row("concat", "x, acc", np.hstack([x, acc])),
        row("full", "[2, 8], pl.FP16, 0.1", np.full((2, 8), 0.1, f16)),
        row("create_tensor", "[2, 8], pl.INT32, init_value=4", np.full((2, 8), 4, i32)),
        row("create_tile", "[2, 8], pl.FP16", np.zeros((2, 8), f16)),
        row("create_l1", "[16, 16], pl.INT8", np.zeros((16, 16), np.int8)),
        row("array.create", "4, pl.INT32", np.zeros(4, i32)),
        row("arange", "n, [1, 8], descending=True", i32([5 - np.arange(8)])),
    ],
    "indexing": [
        row("gather", "x, -1, order", np.take_along_axis(x, order, 1)),
        row("gather", "x, 0, small", np.take_along_axis(x, small, 0)),
        row("tile.gather", "x, flat", x.ravel()[flat]),
        row("tile.gather_mask", f"{PART}, pl.tile.MaskPattern.P0100", part[:, 2::4]),
        row("gather", "x, mask_pattern=2, output_dtype=pl.UINT32", x[:, 1::2].view(u32)),
        Row(
            "tile.gather_compare",
            "a, b = pl.tile.gather_compare(small, n, out_cols=8, offset=100); a",
            matches(small == 5, 8, 100),
        ),
        Row("gather", f"a, b = pl.gather({PART}, kvalue=0.0, cmp_mode='ge', out_cols=4); b", i32([(part >= 0).sum(1)])),
        row("gatherb", "x, picks * 32, output_dtype=pl.INT16", x.view(np.int16).reshape(-1, 16)[picks].reshape(1, 64)),
        row("mgather", "X, picks", x[picks[0]]),
        row("mgather", "X, flat, 'elem', valid_shape=[1, 9]", x.ravel()[flat[:1, :9]]),
        row("mgather", "X, wild, gather_oob='clamp'", x[[1, 7, 7, 7]]),
        row("mgather", "X, wild, gather_oob='wrap'", x[[1, 1, 7, 0]]),
        row("mgather", "X, wild, gather_oob='zero'", padded(x[1:2], (4, 64), 0)),
        row("paged_gather", "X, PICKS, PAGES, 2, 16, 4, col_off=8", x[[7, 4, 3, 0], 8:24]),
        row("paged_gather", "X, picks, PAGES, 2, 16, 4, is_trans=True", x[[7, 4, 3, 0], :16].T),
        row("scatter", "x, -1, order[:, 0:16], acc", put_along(x, order[:, :16], acc, 1)),
        row("scatter", "y[:, 0:32], mask_pattern=2, dst=x", changed(x, np.s_[:, 1::2], y[:, :32])),
        row("tile.scatter", "x, acc[0:2, :], flat", changed(x.ravel(), flat, acc[:2]).reshape(x.shape)),
        row("tile.scatter", "picks, wild, picks * 0", changed(picks, (0, 0), 8)),
        row("tile.scatter_mask", "x, pl.set_validshape(acc, n, 9), 4", changed(x, np.s_[:5, 1:36:4], acc[:5, :9])),
        row("scatter_update", "x, -2, picks, y[0:4, :]", changed(x, picks[0], y[:4])),
        row("scatter_update", "x, picks, y[0:4, :], dim=-2", changed(x, picks[0], y[:4])),
        row("mscatter", "acc[0:2, :], flat, SPARE", changed(np.zeros(512, f32), flat, acc[:2]).reshape(8, 64)),
        row("sort32", "x, order", records(x, order, 32)),
        row("sort32", "pl.cast(small, pl.FP16), order", records(small.astype(f16), order, 32))._replace(
            on_chip=records(small.astype(f16), order, 32, key=lambda pair: (-pair[0], pair[1]))
        ),
        row(
            "mrgsort",
            "pl.reshape(pl.sort32(x, order), [1, 1024]), block_len=n + 59",
            records(x, order, 128).reshape(1, -1),
        ),
        Row("mrgsort", f"{SORTED}; pl.mrgsort(s[:, 0:64], s[:, 64:128])", records(x[:1], order[:1], 64)),
        Row(
            "mrgsort",
            f"{SORTED}; pl.mrgsort(s[:, 0:64], s[:, 64:128], exhausted=True)",
            merged_until_one_ends(),
            on_chip=records(x[:1], order[:1], 64),
        ),
    ],
    "system": [
        # The known answer of Random123, the authors' library, for a key and a counter of zeros.
        row("random", "0, 0, 0, 0, 0, 0, [1, 4]", u32([[0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]])),
        row(
            "random",
            "n, -1, -3, -1, 7, 9, [2, 320], rounds=7",
            random_rows((9 << 96) + (8 << 64) - 3, (5, 2**32 - 1), 2, 320, 128, 7),
        ),
        row(
            "tile.random",
            "1, 2, 3, 0, 0, 0, [4, 64], [3, n + 5], pl.INT32",
            random_rows(3, (1, 2), 3, 10, 10).view(i32),
        ),
        scalar_row("get_block_idx", "", 0),
        scalar_row("get_block_num", "", 1),
        scalar_row("system.available_cluster_count", "", 24),
        scalar_row("system.available_aiv_count", "", 48),
        hint("prefetch.make_context"),
        hint("prefetch.async_prefetch", "X, c"),
        hint("prefetch.session", "c"),
        scalar_row("prefetch.wait", "0, 0", 1),
        hint("system.cacheinvalid", "X, [1, 8], [0, 0]"),
        hint("system.set_ffts", "X"),
        *(hint(f"system.{name}") for name in ("fence", "bar_v", "bar_m", "bar_all")),
        *(
            hint(f"system.sync_{end}", "set_pipe=pl.PipeType.V, wait_pipe=pl.PipeType.S, event_id=0")
            for end in ("src", "dst")
        ),
    ],
}

CASES = [
    pytest.param(section, n, id=f"{section}-{n}-{case.op}")
    for section, rows in SECTIONS.items()
    for n, case in enumerate(rows)
]


def tensor_type(array):
    return f"pl.Tensor[{list(array.shape)}, pl.{DTYPES[array.dtype]}]"


def rows_of(section, only):
    return [(n, case) for n, case in enumerate(SECTIONS[section]) if only in (None, n)]


def arguments_of(section, only=None):
    arrays = {name.upper(): array.copy() for name, array in INPUTS.items()} | {"SPARE": np.zeros((8, 64), f32)}
    for n, case in rows_of(section, only):
        arrays[f"out{n}"] = np.full([size + 1 for size in case.expected.shape], UNWRITTEN, case.expected.dtype)
    return arrays


@functools.cache
def program_of(section, only=None):
    parameters = ", ".join(f"{name}: {tensor_type(array)}" for name, array in arguments_of(section, only).items())
    lines = ["@pl.program", "class Rows:", " @pl.function", f" def main(self, {parameters}):"]
    for n, case in rows_of(section, only):
        *statements, value = case.code.split("; ")
        used = [name for name in INPUTS if re.search(rf"\b{name}\b", case.code)]
        body = [
            "n = pl.read(FIVE, [0, 0])",
            *(f"{name} = {name.upper()}[:]" for name in used),
            *statements,
            f"result = {value}",
            f"assert result.dtype == out{n}.dtype",
            f"pl.store(result, {[0] * case.expected.ndim}, out{n})",
        ]
        lines += ["  with pl.at(level=pl.Level.CORE_GROUP):", *(f"   {text}" for text in body)]
    return pl.parse("\n".join(lines))


_outputs = {}


@pytest.mark.filterwarnings(r"ignore:pl\.(prefetch|system\.sync_src|system\.sync_dst) has no effect")
@pytest.mark.filterwarnings("ignore:acc_phase= has no effect")
@pytest.mark.parametrize(("section", "n"), CASES)
def test_op_computes_what_maths_says(compute, backend, section, n):
    only = n if backend == "ascend" else None  # one op that the chip lacks would refuse its whole section
    if (backend, section, only) not in _outputs:
        arrays = arguments_of(section, only)
        compute(program_of(section, only), *arrays.values())
        _outputs[backend, section, only] = arrays
    case, actual = SECTIONS[section][n], _outputs[backend, section, only][f"out{n}"]
    differs = backend == "ascend" and case.on_chip is not None
    expected = padded(case.on_chip if differs else case.expected, actual.shape, UNWRITTEN)
    if case.tolerance:
        np.testing.assert_allclose(actual, expected, rtol=case.tolerance, atol=case.tolerance)
    else:
        np.testing.assert_array_equal(actual.view(f"u{actual.itemsize}"), expected.view(f"u{actual.itemsize}"))


@pytest.mark.parametrize("section", SECTIONS)
def test_printed_ops_parse_back(assert_round_trips, section):
    assert_round_trips(program_of(section))


def test_every_op_is_tested():
    """An op that needs several cores or tasks cannot have a row, and must be used by a test of its own."""
    rows = [case for cases in SECTIONS.values() for case in cases]
    assert all(f"pl.{case.op}(" in case.code for case in rows)
    others = "".join(Path(__file__).with_name(f"test_{name}.py").read_text() for name in ("lanes", "groups", "tasks"))
    of_cores = {name for name, op in SPELLINGS.items() if op.function.__module__.endswith(("lanes", "pipes", "system"))}
    tested = {case.op for case in rows} | {name for name in of_cores if f"pl.{name}(" in others}
    later = "".join(Path(__file__).with_name(f"test_{name}.py").read_text() for name in ("later_ops", "quantization"))
    tested |= {name for name in SPELLINGS if f"pl.{name}(" in later}
    assert {op.name for op in SPELLINGS.values()} - {SPELLINGS[name].name for name in tested} == set()
