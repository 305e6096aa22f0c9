"""Spellings, levels and operands that one op takes here, and none does upstream."""

import pytest

OPERANDS = """
t = pl.load(x, [0, 0], [32, 32])
k = pl.load(n, [0, 0], [32, 32])
row = pl.load(x, [0, 0], [1, 32])
column = pl.load(x, [0, 0], [32, 1])
tmp = pl.create_tile([32, 32], dtype=pl.FP32)
h = pl.cast(x, pl.FP16)
b = pl.cast(x, pl.BF16)
$
"""

SPELLINGS = [
    ("write pl.add", "pl.adds(t, 1.0)", "pl.tile.adds(t, 1.0)"),
    ("write pl.relu", "pl.tensor.relu(x)", "pl.tile.relu(t)"),
    ("does not have", "pl.print('t', 1)", "pl.static_print('t', 1)"),
    ("tile= on pl.exp", "pl.exp(tile=t)", "pl.exp(input=t)"),
    ("later dialect", "pl.cast(t, pl.INT32, saturation_mode='on')", "pl.cast(t, pl.INT32)"),
    ("later dialect", "pl.tile.select(pl.tile.cmp(t, t), t, t)", "pl.tile.sel(pl.tile.cmp(t, t), t, t, tmp)"),
    (
        "later dialect",
        "pl.system.syncall(core_type=pl.KernelType.AIV)",
        "pl.system.syncall(mode='soft', core_type='aiv_only')",
    ),
    ("3 positional", "pl.add(t, t, tmp)", "pl.add(t, t)"),
    ("without `tmp`", "pl.rem(t, t)", "pl.rem(t, t, tmp)"),
    ("a string", "pl.cast(t, pl.FP16, 'rint')", "pl.cast(t, pl.FP16, mode='rint')"),
    ("pl.maximum(x, 0.0)", "pl.relu(x[0:8, :])", "pl.relu(t)"),
    ("pl.assemble", "pl.store(pl.exp(x), [0, 0], y)", "pl.store(pl.exp(t), [0, 0], y)"),
    ("only tensor-level", "pl.tensor.exp(t)", "pl.tensor.exp(x)"),
    (
        "a tile and a tensor-level",
        "pl.add(t, pl.full([32, 32], pl.FP32, 1.0))",
        "pl.add(t, pl.tile.full([32, 32], pl.FP32, 1.0))",
    ),
    ("pl.store", "y[:] = t", "y[:] = pl.exp(x)"),
    ("subscript of a tile", "t[0:8, :] = x[0:8, :]\npl.exp(t)", "t[0:1, :] = row\npl.exp(t)"),
    ("first operand", "pl.sub(1.0, t)", "pl.add(pl.neg(t), 1.0)"),
    ("of scalars", "pl.abs(pl.read(x, [0, 0]))", "pl.mul(pl.read(x, [0, 0]), 2.0)"),
    ("two arrays", "pl.tile.muls(t, t)", "pl.tile.mul(t, t)"),
    ("pl.tile.maximums", "pl.tile.maximum(t, 0.0)", "pl.maximum(t, 0.0)"),
    (
        "INDEX variable",
        "for i in pl.range(2):\n    pl.add(k, i)",
        "for i in pl.range(2):\n    pl.add(k, pl.cast(i, pl.INT32))",
    ),
    ("to write", "pl.write(y, [0, 0], pl.read(n, [0, 0]))", "pl.write(y, [0, 0], pl.read(x, [0, 0]))"),
]

SHAPES = [
    ("pl.col_expand_add", "pl.add(t, row)", "pl.col_expand_add(t, row)"),
    ("pl.col_expand_mul", "pl.mul(x, x[0:1, :])", "pl.mul(x, x[:, 0:1])"),
    ("pl.row_expand_mul", "pl.mul(t, column)", "pl.row_expand_mul(t, column)"),
    ("pl.row_expand_sub", "pl.sub(pl.row_max(x), x)", "pl.sub(x, pl.row_max(x))"),
    ("pl.row_expand_max", "pl.maximum(x, pl.row_max(x))", "pl.row_expand_max(x, pl.row_max(x))"),
    ("pl.div of the shapes", "pl.div(t, column)", "pl.div(x, pl.row_sum(x))"),
    ("a row must be", "pl.load(x, [0, 0], [4, 4])", "pl.load(x, [0, 0], [4, 8], valid_shape=[4, 4])"),
    ("a row must be", "pl.cast(x[:, 0:8], pl.FP16)", "pl.cast(x[:, 0:16], pl.FP16)"),
    ("a column must be", "pl.row_sum(x[0:4, :])", "pl.row_sum(x[0:8, :])"),
    ("fractals", "pl.matmul(x[0:8, :], x)", "pl.matmul(x[0:16, :], x)"),
    ("transpose_view", "pl.matmul(t, t, b_trans=True)", "pl.matmul(x, x, b_trans=True)"),
    ("out_dtype", "pl.matmul(t, t, out_dtype=pl.FP16)", "pl.matmul(t, t, out_dtype=pl.FP32)"),
    ("one row", "pl.arange(0, [2, 32])", "pl.arange(0, [1, 32])"),
    ("axis 0 of 2", "pl.gather(x, dim=0, index=n)", "pl.gather(x, dim=-1, index=n)"),
    ("axis 0 of 2", "pl.scatter(x, dim=0, index=n, src=x)", "pl.scatter(x, dim=-1, index=n, src=x)"),
    (
        "last two axes",
        "pl.transpose(pl.reshape(t, [2, 16, 32]), 0, 1)",
        "pl.transpose(pl.reshape(t, [2, 16, 32]), 1, 2)",
    ),
    ("two axes", "pl.set_validshape(pl.reshape(t, [2, 16, 32]), 8, 8)", "pl.set_validshape(t, 8, 8)"),
    (
        "into Left",
        "pl.load(x, [0, 0], [32, 32], target_memory=pl.Mem.Left)",
        "pl.load(x, [0, 0], [32, 32], target_memory=pl.Mem.Mat)",
    ),
    ("clamp=", "pl.slice(t, [8, 8], [0, 0], clamp=True)", "pl.slice(x, [8, 8], [0, 0], clamp=True)"),
]

DTYPES = [
    ("pl.sin of FP16", "pl.sin(h)", "pl.sin(x)"),
    ("pl.exp of INT32", "pl.exp(k)", "pl.exp(pl.cast(k, pl.FP32))"),
    ("pl.not_ of INT32", "pl.not_(k)", "pl.not_(pl.cast(k, pl.INT16))"),
    ("pl.add of BF16 on a2a3", "pl.add(b, b)", "pl.add(h, h)"),
    ("FP32 and FP16", "pl.mul(x, h)", "pl.div(x, h)"),
    ("FP16 and BF16", "pl.matmul(h, b)", "pl.matmul(h, h)"),
    ("to itself", "pl.cast(x, pl.FP32)", "pl.cast(pl.matmul(h, h), pl.FP32)"),
    ("pl.arange of FP32", "pl.arange(0, [1, 32], dtype=pl.FP32)", "pl.arange(0, [1, 32], dtype=pl.INT32)"),
    ("FP16 into FP32", "y[:] = pl.exp(h)", "y[:] = pl.cast(pl.exp(h), pl.FP32)"),
    ("equality", "pl.cmp(n, 0, cmp_type=2)", "pl.cmp(n, 0, cmp_type=0)"),
    ("packed bits", "pl.mul(pl.cmp(t, t), t)", "pl.mul(pl.cmp(x, x), x)"),
]

SCRATCH = [
    ("without a scratch", "pl.row_sum(t)", "pl.row_sum(t, tmp)"),
    ("leave it out", "pl.row_sum(x, tmp)", "pl.row_sum(x)"),
    ("scratch tile of [32, 1]", "pl.tile.row_max(t, column)", "pl.tile.row_max(t, tmp)"),
    ("scratch tile of [32, 32] INT32", "pl.row_max(t, k)", "pl.row_max(t[0:8, :], tmp)"),
    ("scratch tile of [32, 32]", "pl.row_argmax(t[0:8, :], tmp)", "pl.row_argmax(t, tmp)"),
    ("pl.tile.rsqrt", "pl.rsqrt(t, high_precision=True)", "pl.tile.rsqrt(t, tmp)"),
]

ROWS = SPELLINGS + SHAPES + DTYPES + SCRATCH


@pytest.mark.parametrize(("words", "faulty", "sound"), ROWS, ids=[row[0] for row in ROWS])
def test_an_op(twins, words, faulty, sound):
    twins.in_kernel(words, faulty, sound, OPERANDS)


def test_limits_follow_the_platform(twins):
    """A5 adds BF16 tiles and compares integers, and has no atomic add of BF16."""
    around = """
    total = pl.create_tensor([32, 32], dtype=pl.BF16)
    with pl.at(level=pl.Level.CORE_GROUP):
        b = pl.cast(pl.cmp(n, 0, cmp_type=2), pl.BF16)
        total = pl.assemble(total, pl.add(b, b), [0, 0]$)
    """
    twins.in_orchestration("atomic add of BF16", ", atomic=pl.AtomicType.Add", "", around, platform="a5sim")


def test_a_level_is_followed_through_a_helper_and_a_loop(twins):
    helpers = "@pl.jit.inline\ndef loaded(a: pl.Tensor):\n    return pl.load(a, [0, 0], [32, 32])\n"
    around = """
    for i, (carried,) in pl.range(2, init_values=(loaded(x),)):
        last = pl.yield_(pl.exp(carried))
    $
    """
    twins.in_kernel("pl.store", "y[:] = last", "pl.store(last, [0, 0], y)", around, helpers=helpers)


@pytest.mark.parametrize(
    "line",
    [
        "y[:, 0:$] = x[:, 0:$]",
        "y[:, 0:$] = pl.full([32, $], dtype=pl.FP32, value=0.0)",
        "y[:, 0:1] = pl.row_sum(x[:, 0:$])",
        "y[0:1, 0:$] = pl.col_sum(x[:, 0:$])",
        "t = pl.transpose(pl.load(x, [0, 0], [$, 8]), 0, 1)",
        "t = pl.reshape(pl.load(x, [0, 0], [$, 8]), [8, $])",
    ],
)
def test_every_way_to_make_a_narrow_tile(twins, line):
    twins.in_kernel("32 bytes", line.replace("$", "12"), line.replace("$", "16"))


@pytest.mark.parametrize(
    ("words", "faulty", "sound"),
    [
        ("pl.addc does not broadcast", "pl.addc(t, t, row)", "pl.addc(t, t, t)"),
        ("a single element", "pl.col_expand_mul(t, row[:, 0:1])", "pl.col_expand_mul(t, row)"),
        ("changes the whole tile", "pl.write(part, [0, 0], 2.0)", "pl.write(t, [0, 0], 2.0)"),
    ],
)
def test_what_reaches_other_elements_upstream(twins, words, faulty, sound):
    around = "t = pl.load(x, [0, 0], [32, 32])\nrow = pl.load(x, [0, 0], [1, 32])\npart = t[0:8, :]\n$\npl.exp(t)"
    twins.in_kernel(words, faulty, sound, around)


def test_an_accumulator_cannot_be_loaded(twins):
    twins.in_kernel("loaded from a tensor", "pl.matmul_acc(y[:, :], x, x)", "pl.add(y, pl.matmul(x, x))")


def test_a_subscript_of_a_run_time_extent(twins):
    faulty, sound = "t = x[0:rows, :]", "t = pl.slice(x, [32, 32], [0, 0], valid_shape=[rows, 32])"
    twins.in_kernel("only at run time", faulty, sound, "rows = pl.read(n, [0, 0])\n$")
