"""Python that our parser takes, and upstream's does not."""

import pytest

WITH_A_SCALAR = """
i = pl.read(n, [0, 0])
f = pl.read(x, [0, 0])
$
y[:] = pl.mul(x, 2.0)
"""

STATEMENTS = [
    ("augmented", "i += 1", "j = i + 1"),
    ("`assert`", "assert i > 0", "pl.static_assert(N > 0)"),
    ("several targets", "a = b = i", "a = i\nb = i"),
    ("unpacking", "a, (b, c) = i, (i, i)", "a, b = i, i"),
    ("no truth value", "if i:\n    a = i", "if i != 0:\n    a = i"),
    ("no truth value", "while i - i:\n    a = i", "while i > i:\n    a = i"),
    ("Python's `range`", "for k in range(3):\n    a = k", "for k in pl.range(3):\n    a = k"),
    ("over a list", "for k in [1, 2]:\n    a = k", "for k in pl.unroll(1, 3):\n    a = k"),
    ("bound of pl.unroll", "c = 2\nfor k in pl.unroll(c):\n    a = k", "for k in pl.unroll(N // 8):\n    a = k"),
    ("more than 1024", "for k in pl.unroll(1025):\n    a = k", "for k in pl.unroll(1024):\n    a = k"),
    ("pl.unroll loop", "for k in pl.unroll(2):\n    continue", "for k in pl.range(2):\n    continue"),
    ("one element", "m[0, 0] = i", "pl.write(m, [0, 0], i)"),
    ("INDEX, and this is INT32", "a = 0\nif i > 0:\n    a = i", "a = 0\nif i > 0:\n    a = pl.cast(i, pl.INDEX)"),
    ("negative step", "for k in pl.range(3, 0, -1):\n    a = k", "for k in pl.range(3):\n    a = 3 - k"),
]

EXPRESSIONS = [
    ("conditional expression", "i if i > 0 else 0", "pl.max(i, 0)"),
    ("comprehension", "[i + k for k in (1, 2)]", "[i + 1, i + 2]"),
    ("a dict", "{'i': i}", "[i]"),
    ("`*`", "[*[i, i]]", "[i, i]"),
    ("chain", "0 < i < 4", "0 < i and i < 4"),
    ("`in`", "i in (1, 2)", "i == 1 or i == 2"),
    ("`is`", "i is None", "i < 0"),
    ("`&`", "i & 1", "i % 2 + (N & 1)"),
    ("`**`", "(1, 2)[1] ** 2", "N**2"),
    ("list or a tuple", "(i, i) == (1, 2)", "i == 1 and i == 2"),
    ("truth value", "(i > 0) + 1", "not i > 0"),
    ("integer and a float", "f * 2", "f * 2.0 + 1 / N"),
    ("integer and a float", "i * HALF", "pl.cast(i, pl.FP32) * HALF"),
    ("by way of INT32", "pl.cast(i + 1, pl.FP32)", "pl.cast(pl.cast(i + 1, pl.INT32), pl.FP32)"),
    ("truncates", "i / 2", "i // 2"),
    ("subscript of a list", "[1, 2][i]", "[1, 2][1]"),
    ("subscript of a list", "x.shape[-1]", "x.shape[1]"),
    ("a string", "'text'", "None"),
    ("pl.add(a, b)", "x + x", "pl.add(x, x)"),
    ("pl.neg(a)", "-x[0:8, :]", "pl.neg(x[0:8, :])"),
    ("pl.cmp(a, b, cmp_type=4)", "x > 0.0", "pl.cmp(x, 0.0, cmp_type=4)"),
    ("pl.min(a, b)", "min(i, 3)", "pl.min(i, 3)"),
    ("ordinary Python", "math.sqrt(N)", "N**0.5"),
    ("`math.pi`", "f * math.pi", "f * HALF"),
    ("only the plain numbers", "pl.slice(x, SIZES, [0, 0])", "pl.slice(x, [N, 32], [0, 0])"),
    (
        "only the plain numbers",
        "pl.full([8, 16], dtype=DTYPE, value=0.0)",
        "pl.full([8, 16], dtype=x.dtype, value=0.0)",
    ),
    ("does not know", "pl.exp(x)\nb = a.shape[0]", "pl.exp(x)\nb = x.shape[0]"),
    ("starts at a variable", "pl.load(x, [0, 0], [8, 32])[i : i + 1, :]", "pl.load(x, [0, 0], [8, 32])[1:2, :]"),
]


@pytest.mark.parametrize(("words", "faulty", "sound"), STATEMENTS, ids=[row[0] for row in STATEMENTS])
def test_a_statement(twins, words, faulty, sound):
    twins.in_kernel(words, faulty, sound, WITH_A_SCALAR)


@pytest.mark.parametrize(("words", "faulty", "sound"), EXPRESSIONS, ids=[row[0] for row in EXPRESSIONS])
def test_an_expression(twins, words, faulty, sound):
    twins.in_kernel(words, f"a = {faulty}", f"a = {sound}", WITH_A_SCALAR)


@pytest.mark.parametrize(
    ("words", "faulty", "sound"),
    [
        ("outside a jit function", "a = x.shape[0]", "a = pl.tensor.dim(x, 0)"),
        ("as a value", "a = DTYPE", "a = pl.cast(pl.load(x, [0, 0], SIZES), DTYPE)"),
        ("the attribute", "a = math.pi * 2.0", "a = pl.mul(x, math.pi)"),
        ("subscript of a list", "a = SIZES[N - 16]", "a = SIZES[0]"),
        ("has the shape", "a = pl.exp(x)\na = pl.row_sum(a)", "a = pl.exp(x)\nb = pl.row_sum(a)"),
        ("this is a tile", "a = pl.exp(x)\na = pl.load(x, [0, 0], [32, 32])", "a = pl.exp(x)\na = pl.exp(a)"),
    ],
)
def test_outside_a_jit_function(twins, words, faulty, sound):
    twins.in_program(words, faulty, sound)


def test_a_jit_function_may_rebind_a_name_in_its_own_block_only(twins):
    faulty = "with pl.at(level=pl.Level.CORE_GROUP):\n    x = pl.row_sum(x)"
    sound = "with pl.at(level=pl.Level.CORE_GROUP):\n    a = pl.exp(x)\n    a = pl.row_sum(a)"
    twins.in_orchestration("another type", faulty, sound)


def test_an_arm_that_a_constant_rules_out_is_read_too(twins):
    twins.in_kernel("pl.add(a, b)", "y[:] = x + x", "y[:] = pl.add(x, x)", "if N < 0:\n    $")


@pytest.mark.parametrize(
    ("words", "faulty", "sound"),
    [
        ("`CORE` as level=", "pl.at(level=CORE)", "pl.at(pl.Level.CORE_GROUP)"),
        ("name_hint", "pl.at(pl.Level.CORE_GROUP, name_hint=f'k{N}')", "pl.at(pl.Level.CORE_GROUP, name_hint='k')"),
        ("several items", "pl.manual_scope(), pl.at(pl.Level.CORE_GROUP)", "pl.at(pl.Level.CORE_GROUP)"),
    ],
)
def test_a_with_block(twins, words, faulty, sound):
    twins.in_orchestration(words, faulty, sound, "with $:\n    y[:] = pl.exp(x)")


def test_a_jit_function_sees_no_closure(twins):
    text = """
def build(gain):
    @pl.jit
    def entry(x: pl.Tensor, n: pl.Tensor, y: pl.InOut[pl.Tensor], m: pl.InOut[pl.Tensor]):
        with pl.at(level=pl.Level.CORE_GROUP):
            y[:] = pl.mul(x, $)
        return y
    return entry
entry = build(2.0)
"""
    twins.of_text("function around it", text, "gain", "HALF")


def test_the_language_under_another_name(twins):
    twins.in_program("only as `pl`", "a = exp(x)", "a = pl.exp(x)", helpers="from pypto.language import exp\n")


def test_only_a_named_launch_takes_deps(twins):
    around = "with pl.at(level=pl.Level.CORE_GROUP) as first:\n    y[:] = pl.exp(x)\n$\n    i = pl.get_block_idx()"
    named = "with pl.spmd(2, deps=[first]) as second:"
    twins.in_orchestration("deps=", "with pl.spmd(2, deps=[first]):", named, around)
    twins.in_orchestration("deps=", "for block in pl.spmd(2, deps=[first]):", named, around)


def test_a_while_loop_starts_with_its_test(twins):
    loop = "for (i,) in pl.while_(init_values=(0,)):\n    {}\n    last = pl.yield_(i + 1)"
    twins.in_kernel("pl.cond first", loop.format("j = i\n    pl.cond(j < 2)"), loop.format("pl.cond(i < 2)"))
