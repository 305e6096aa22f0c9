"""The program's own functions: their parameters, and the calls of them."""

import pytest

DOUBLE = """
@pl.jit.incore
def double(a: pl.Tensor, b: pl.Out[pl.Tensor]):
    b[:] = pl.mul(a, 2.0)
    return b
"""


@pytest.mark.parametrize(
    ("words", "faulty", "sound"),
    [
        ("without an annotation", "a, s: pl.Scalar[pl.FP32]", "a: pl.Tensor, s: pl.Scalar[pl.FP32]"),
        ("layout", "a: pl.Tensor[[32, 32], pl.FP32, pl.DN], s: pl.FP32", "a: pl.Tensor[[32, 32], pl.FP32], s: pl.FP32"),
        ("later dialect", "a: pl.Tensor, s: pl.constexpr", "a: pl.Tensor, s: pl.Scalar[pl.FP32]"),
        ("tile as a parameter", "a: pl.Tile[[32, 32], pl.FP32], s: pl.FP32", "a: pl.Tensor, s: pl.FP32"),
    ],
)
def test_a_helpers_parameters(twins, words, faulty, sound):
    helpers = "@pl.jit.inline\ndef scaled($):\n    return pl.mul(a, s)\n"
    twins.in_kernel(words, faulty, sound, "y[:] = scaled(x, 2.0)", helpers=helpers)


def test_a_helper_returns_early(twins):
    helpers = (
        "@pl.jit.inline\ndef chosen(a: pl.Tensor, i: pl.Scalar[pl.INT32]):\n    if i > 0:\n        $\n    return a\n"
    )
    around = "y[:] = chosen(x, pl.read(n, [0, 0]))"
    twins.in_kernel("`return`", "return a", "b = pl.neg(a)", around, helpers=helpers)


def test_a_helpers_default(twins):
    helpers = "@pl.jit.inline\ndef scaled(a: pl.Tensor, s: pl.Scalar[pl.FP32] = 2.0):\n    return pl.mul(a, s)\n"
    twins.in_kernel("default", "y[:] = scaled(x)", "y[:] = scaled(x, s=2.0)", helpers=helpers)


def test_keywords_to_a_helper_of_a_program(twins):
    helpers = "@pl.inline\ndef scaled(a, s):\n    return pl.mul(a, s)\n"
    twins.in_program("keyword", "y[:] = scaled(x, s=2.0)", "y[:] = scaled(x, 2.0)", helpers=helpers)


def test_an_inline_helper_returns_nothing(twins):
    helpers = "@pl.inline\n$\n"
    faulty, sound = "def fill(a, b):\n    b[:] = pl.exp(a)", "def fill(a, b):\n    b[:] = pl.exp(a)\n    return b"
    twins.in_program("returns nothing", faulty, sound, "fill(x, y)", helpers=helpers)


@pytest.mark.parametrize(
    ("words", "faulty", "sound"),
    [
        ("method of its", "y, task = pl.submit(double, x, y)", "y = double(x, y)"),
        ("after a call", "for i in pl.range(2):\n    double(x, y)", "for i in pl.range(2):\n    y = double(x, y)"),
        ("after a call", "double(x, y)\nz = y", "y = double(x, y)\nz = y"),
        ("cannot tell its shape", "y = double(x[0:32, :], y)", "a = x[0:32, :]\ny = double(a, y)"),
        (
            "cannot tell its shape",
            "a = pl.transpose(x, 0, 1)\ny = double(a, y)",
            "a = pl.reshape(x, [32, 32])\ny = double(a, y)",
        ),
        (
            "cannot tell its shape",
            "a = pl.create_tensor([32, 32], pl.FP32)\na = double(x, a)",
            "a = pl.create_tensor([32, 32], dtype=pl.FP32)\na = double(x, a)",
        ),
    ],
)
def test_a_launch_from_a_jit_function(twins, words, faulty, sound):
    twins.in_orchestration(words, faulty, sound, helpers=DOUBLE)


def test_one_entry_calls_another(twins):
    body = "\ndef clear(b: pl.Tensor):\n    for _ in pl.spmd(1):\n        b[:] = pl.mul(b, 0.0)\n    return b\n"
    helpers = f"@pl.jit{body}@pl.jit.inline{body.replace('clear', 'wipe')}"
    twins.in_orchestration("entry from another", "y = clear(y)", "y = wipe(y)", helpers=helpers)


def test_a_helper_reads_the_shape_of_its_first_call(twins):
    helpers = "@pl.jit.inline\ndef mean(a: pl.Tensor):\n    return pl.mul(pl.row_sum(a), 1.0 / a.shape[1])\n"
    around = "narrow = x[:, 0:16]\nfirst = mean(x)\n$"
    twins.in_kernel("that of the first", "second = mean(narrow)", "second = mean(y)", around, helpers=helpers)
