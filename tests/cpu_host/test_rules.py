"""Rules are found by definition, and a plugin can bring its own."""

import re
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import pypto
import pypto.language as pl
from pypto import ir
from pypto.ops import control, primitives
from pypto.ops.kinds import Tile
from pypto.rules.cpu import CpuRule, Elementwise, TileFunction
from pypto_core import DataType, OpDef, PluginError, UnsupportedError, Value, installed, primitive

from ..sdk.conftest import install, start_afresh  # noqa: F401

LOWERED_BY_PASSES = {control.at, control.spmd, control.cluster, control.split_aiv}
ONLY_ON_THE_HOST = {primitives.world_size, primitives.window_buffer, primitives.window_view}
X = np.random.default_rng(0).standard_normal((8, 40)).astype(np.float32)

IMPORTS = "from pypto.ops.boxes import boxed, valid\nfrom pypto.rules.cpu import *\nFP32 = DataType.FP32\n"
HOOKS = """
@hookimpl
def pypto_ops():
    return [mine]
@hookimpl
def pypto_rules(backend):
    return [{rule}]
"""
UNARY = "@primitive()\ndef mine(x: Tile):\n    return Value(x.type)\n"
TWICE = "static pt_vf twice(pt_vf x) { return x + x; }"


@pytest.fixture(autouse=True)
def forget_the_op():
    """`pl.op` remembers what a name meant."""
    yield
    vars(pl.op).pop("mine", None)


@pytest.fixture
def install_op(install):  # noqa: F811
    """Install the primitive `pl.op.mine`, from its definition and an expression for its rule."""
    return lambda definition, rule: install("acme-mine", IMPORTS + definition + HOOKS.format(rule=rule))


def applying(expression, dtype="FP32"):
    """A program that stores an expression of `t`, the tile of `x`, in `y`."""
    return pl.parse(f"""
@pl.program
class P:
    @pl.function(type=pl.FunctionType.Orchestration)
    def main(self, x: pl.InOut[pl.Tensor[[8, 40], pl.{dtype}]], y: pl.Out[pl.Tensor[[8, 40], pl.{dtype}]]):
        with pl.at(level=pl.Level.CORE_GROUP):
            t = pl.load(x, [0, 0], [8, 40])
            {expression if "=" in expression else f"u = {expression}"}
            pl.store(u, [0, 0], y)
""")


def result_of(expression, x=X, dtype="FP32"):
    y = np.zeros_like(x)
    ir.compile(applying(expression, dtype), backend="cpu")(x, y)
    return y


def test_every_op_that_reaches_a_backend_has_a_rule():
    defined = {op for module in (primitives, control) for op in vars(module).values() if isinstance(op, OpDef)}
    assert defined - set(installed().rules(CpuRule)) == LOWERED_BY_PASSES | ONLY_ON_THE_HOST


def test_a_cached_start_imports_no_rule():
    script = (
        "import sys, pypto_backend_cpu.support as s; s._plugins_key(); print('pypto_backend_cpu.rule' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


@pytest.mark.parametrize("name", ["move", "broadcast", "reduce", "load", "scalar", "call", "while_"])
def test_an_op_with_one_of_our_names_is_not_taken_for_ours(name, rejected):
    def rule(x: Tile) -> Value:
        return Value(x.type)

    rule.__name__ = name
    namesake = primitive()(rule)

    @pl.jit
    def program(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=pl.Level.CORE_GROUP):
            pl.store(namesake(pl.load(x, [0, 0], [8, 40])), [0, 0], y)  # <- here

    with rejected(f"the cpu backend has no rule for pl.op.{name.rstrip('_')}", "no-rule"):
        program(X, X.copy(), config=pypto.runtime.RunConfig(backend="cpu"))


def documented(name):
    """The Python example in docs/cpu.md that defines this op, under the name `mine`."""
    page = (Path(__file__).parents[2] / "docs" / "cpu.md").read_text("utf-8")
    (example,) = [block for block in re.findall(r"(?s)```python\n(.*?)```", page) if f"def {name}(" in block]
    return re.sub(rf"\b{name}\b", "mine", example)


@pytest.mark.parametrize("dtype, numpy_dtype", [("FP32", np.float32), ("BF16", ml_dtypes.bfloat16)])
def test_the_documented_elementwise_rule(install, dtype, numpy_dtype):  # noqa: F811
    install("acme-mine", IMPORTS + documented("leaky") + "@hookimpl\ndef pypto_ops():\n    return [mine]\n")
    x = X.astype(numpy_dtype)
    wide = x.astype(np.float32)
    expected = np.where(wide < 0, wide * np.float32(0.1), wide).astype(numpy_dtype)
    assert result_of("pl.op.mine(t, 0.1)", x, dtype).tobytes() == expected.tobytes()


def test_the_documented_tile_function(install_op):
    install_op(documented("running_sum"), "rule")
    x = np.round(X * 4)
    expected = 5 + np.cumsum(2 * x).reshape(x.shape) + 2 * x
    np.testing.assert_array_equal(result_of("d = pl.mul(t, 2.0); u = pl.add(pl.op.mine(d, 5.0), d)", x), expected)


def test_elementwise_operands_broadcast_and_narrow_integers_wrap(install_op):
    source = "static pt_vi blend(pt_vi a, pt_vi b, pt_vi k) { return a * k + b; }"
    definition = "@primitive()\ndef mine(a: Tile, b: Tile, k: int):\n    return Value(a.type)\n"
    install_op(definition, f"Elementwise(mine, {{DataType.INT8: 'blend'}}, {source!r})")
    x = (X * 30).astype(np.int8)
    got = result_of("pl.maximum(pl.op.mine(t, pl.load(x, [0, 0], [8, 1]), 7), 0)", x, "INT8")
    np.testing.assert_array_equal(got, np.maximum(x * np.int8(7) + x[:, :1], 0))


def test_a_tile_function_takes_tensors_and_attributes_and_gives_several_results(install_op):
    definition = """
@primitive(reads="tensor", writes="tensor")
def mine(tensor: Tensor, place: Indices, label: str, dtype: DataType, extra: Tile | None = None):
    return Value(TileType((8, 40), FP32)), Value(ScalarType(DataType.INT8))
"""
    source = r"""
    static int f(const pt_tensor *ones, pt_int *count, const pt_tensor *tensor, const pt_int *place, const char *label,
                 const char *dtype, const pt_tensor *extra) {
      for (int n = 0; n < 8 * 40; n++) ((float *)ones->data)[n] = 1;
      *(float *)(tensor->data + place[0] * tensor->stride[0] + place[1] * tensor->stride[1]) = 99;
      *count = 256 + __builtin_strlen(label);
      return extra || __builtin_strcmp(dtype, "BF16");
    }"""
    install_op(definition, f"TileFunction(mine, {{FP32: 'f'}}, {source!r})")
    x = X.copy()
    y = result_of("""ones, n = pl.op.mine(x, [2, 3], 'é");', pl.BF16); u = pl.add(t, pl.mul(ones, n))""", x)
    np.testing.assert_array_equal(y, X + 5)  # the tile that was loaded before does not see the write
    assert x[2, 3] == 99


def test_a_tile_function_can_stop_the_run(install_op):
    source = "static int f(const pt_tensor *result, const pt_tensor *x) { return 1; }"
    install_op(UNARY, f"TileFunction(mine, {{FP32: 'f'}}, {source!r}, failure='x is not sorted')")
    with pytest.raises(pypto.Error, match=r":\d+: pl.op.mine: x is not sorted"):
        result_of("pl.op.mine(t)")


def test_two_kernels_share_one_source(install_op):
    install_op(UNARY, f"Elementwise(mine, {{FP32: 'twice'}}, {TWICE!r})")
    second = "\n        with pl.at(level=pl.Level.CORE_GROUP):\n            u = pl.op.mine(pl.load(y, [0, 0], [8, 40]))"
    np.testing.assert_array_equal(result_of("pl.store(pl.op.mine(t), [0, 0], y)" + second), X * 4)


def test_the_c_text_is_in_the_cache_key(install_op, tmp_path):
    file = tmp_path / "elsewhere.inc"
    install_op(UNARY, f"Elementwise(mine, {{FP32: 'f'}}, __import__('pathlib').Path({str(file)!r}).read_text())")
    for factor in (2, 3):
        file.write_text(f"static pt_vf f(pt_vf x) {{ return x * {factor}.0f; }}")
        start_afresh()
        np.testing.assert_array_equal(result_of("pl.op.mine(t)"), X * factor)


@pytest.mark.parametrize("form", [Elementwise, TileFunction])
@pytest.mark.parametrize(
    "arguments, words",
    [
        ((pl.add, {DataType.FP32: "twice"}, TWICE), "is for a primitive"),
        ((primitives.move, "twice", TWICE), "name one for each dtype"),
        ((primitives.move, {}, TWICE), "name one for each dtype"),
        ((primitives.move, {"FP32": "twice"}, TWICE), "name one for each dtype"),
        ((primitives.move, {DataType.FP32: "thrice"}, TWICE), "'thrice', which is not in its source"),
        ((primitives.move, {DataType.FP32: "x + x"}, TWICE), "not in its source"),
        ((primitives.move, {DataType.FP32: "twice"}, Path("twice.c")), "pass the C text itself"),
    ],
)
def test_a_malformed_rule_is_refused_when_it_is_made(form, arguments, words):
    with pytest.raises(PluginError, match=words):
        form(*arguments)


@pytest.mark.parametrize(
    "definition, rule, error, words",
    [
        (UNARY, "CpuRule(mine)", PluginError, "use Elementwise or TileFunction"),
        (UNARY, f"Elementwise(mine, {{DataType.FP16: 'twice'}}, {TWICE!r})", UnsupportedError, "does not take FP32"),
        (
            UNARY,
            "Elementwise(mine, {FP32: 'f'}, 'static pt_vf f(pt_vf x) { oops }')",
            pypto.Error,
            "rule for pl.op.mine",
        ),
        (
            UNARY,
            "TileFunction(mine, {FP32: 'f'}, 'static int f(float *a, float *b) { return 0; }')",
            pypto.Error,
            "fit",
        ),
        (
            UNARY.replace("x: Tile", "x: Tile, mode: str = 'fast'"),
            f"Elementwise(mine, {{FP32: 'twice'}}, {TWICE!r})",
            PluginError,
            "`mode` is 'fast', which is no tile and no scalar",
        ),
        (
            UNARY.replace("x.type", "TileType((1, 40), FP32)"),
            f"Elementwise(mine, {{FP32: 'twice'}}, {TWICE!r})",
            PluginError,
            "use a TileFunction rule",
        ),
        (
            UNARY.replace("x: Tile", "x: Tile, weights: tuple[float, ...] = (0.5,)"),
            "TileFunction(mine, {FP32: 'f'}, 'f')",
            PluginError,
            "has no form in C",
        ),
    ],
)
def test_a_rule_that_does_not_fit_is_refused_when_it_is_used(install_op, definition, rule, error, words):
    install_op(definition, rule)
    with pytest.raises(error, match=words):
        result_of("pl.op.mine(t)")
