"""Kernels are lowered by rules that are found by op definition, and by the scalar table."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto
import pypto.language as pl
from pypto.ops import control, primitives
from pypto.ops.kinds import Scalar, Tile
from pypto.ops.scalar_functions import SCALAR_FUNCTIONS, ScalarForm, ScalarFunction
from pypto.rules.ascend import AscendRule, Expansion
from pypto_chip import sorting
from pypto_core import Primitive, UnsupportedError, Value, composite, installed, primitive
from pypto_core.plugins import Plugin
from pypto_machine import WHOLE_OPS

CORE = pl.Level.CORE_GROUP


def test_every_op_that_can_stand_in_a_kernel_has_a_rule():
    elsewhere = {primitives.allocate, primitives.world_size, primitives.window_buffer, primitives.window_view}
    standard = {getattr(primitives, name) for name in primitives.__all__} - elsewhere
    constructs = {control.for_, control.while_, control.cond, control.if_}
    whole = {installed().ops[name] for name in WHOLE_OPS}
    sorts = {op for op in sorting.OPS if isinstance(op, Primitive)}
    assert standard | constructs | whole | sorts <= set(installed().rules(AscendRule))


@primitive()
def move(x: Tile, by: Scalar) -> Value:
    """x * x + by. It has the name of one of our primitives, which copies."""
    return Value(x.type)


@primitive()
def square(x: Tile) -> Value:
    return Value(x.type)


@pytest.fixture
def install(monkeypatch, tmp_path):
    def add(*rules):
        monkeypatch.setenv("PYPTO_CACHE_DIR", str(tmp_path))
        monkeypatch.setitem(installed().rule_hooks, Plugin("acme", "acme", "acme"), lambda backend: [rules])
        monkeypatch.setattr(installed(), "_rules", {})

    return add


def moving():
    @pl.jit
    def entry(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            t = x[:, :]
            for i in pl.range(2):
                t = move(t, 3.0)
            y[:, :] = t
        return y

    return entry


def test_a_primitive_without_a_rule_is_refused_whatever_its_name(machine_code, whole):
    with pytest.raises(
        UnsupportedError, match=r"rules.py:\d+: the ascend backend has no rule for pl.op.move in a kernel"
    ):
        machine_code(moving(), whole(8, 16), whole(8, 16))


def test_a_plugin_brings_the_rules_for_its_primitives(install, on_chip, whole):
    install(Expansion(move, lambda x, by: pl.add(square(x), by)), Expansion(square, lambda x: pl.mul(x, x)))
    x, y = whole(8, 16), whole(8, 16)
    assert "TADDS" in on_chip(moving(), x, y)
    assert_array_equal(y, (x * x + 3) ** 2 + 3)


def test_an_expansion_may_move_tiles_and_use_the_cube(install, on_chip, whole):
    """Simplify removes every other move."""

    def expand(x, by):
        left, right = primitives.move(x, pl.MemorySpace.Left), primitives.move(pl.abs(x), pl.MemorySpace.Right)
        return pl.add(primitives.move(pl.matmul(left, right), pl.MemorySpace.Vec), right)

    install(Expansion(move, expand))
    x, y = whole(16, 16, top=2), whole(16, 16)
    on_chip(moving(), x, y)
    once = x @ abs(x) + abs(x)
    assert_array_equal(y, once @ abs(once) + abs(once))


def refuse(x, by):
    raise UnsupportedError("not for this dtype")


@pytest.mark.parametrize(
    ("expand", "words"),
    [
        (refuse, "not for this dtype"),
        (lambda x, by: pl.cast(x, pl.FP16), "rule for pl.op.move gives .*FP16.* in place of .*FP32"),
        (lambda x, by: None, r"rule for pl.op.move gives \(\)"),
        (lambda x, by: move(x, by), "rule for pl.op.move uses that op itself"),
        (lambda x: x, "rule for pl.op.move failed with TypeError"),
        (lambda x, by: square(x), "no rule for pl.op.square"),
    ],
)
def test_a_rule_that_cannot_serve_is_named_at_the_users_line(install, machine_code, whole, expand, words):
    install(Expansion(move, expand))
    with pytest.raises(pypto.Error, match=rf"rules.py:\d+: .*{words}.*\n\s+t = move\(t, 3.0\)"):
        machine_code(moving(), whole(8, 16), whole(8, 16))


def test_a_new_row_of_the_scalar_table_is_all_that_a_kernel_needs(on_chip, monkeypatch):
    form = ScalarForm(lambda a, b: a * a + b, "(int64_t)((uint64_t)a * a + b)")
    monkeypatch.setitem(SCALAR_FUNCTIONS, "novel", ScalarFunction("novel", form, None))

    @composite
    def novel(a: Scalar, b: Scalar) -> Value:
        return primitives.scalar("novel", (a, b))

    @pl.jit
    def entry(cells: pl.InOut[pl.Tensor]):
        with pl.at(level=CORE):
            pl.write(cells, [0], novel(pl.read(cells, [0]), 3))

    cells = np.array([5], np.int64)
    assert "int_novel(" in on_chip(entry, cells)
    assert cells[0] == 28


@pl.jit
def dividing(cells: pl.InOut[pl.Tensor]):
    with pl.at(level=CORE):
        n = pl.read(cells, [0])
        pl.write(cells, [1], 7 // n)
        pl.write(cells, [2], n * n // 2)


def test_a_division_is_guarded_and_arithmetic_wraps(on_chip):
    cells = np.array([-2, 0, 0], np.int64)
    cpp = on_chip(dividing, cells)
    assert cells.tolist() == [-2, -3, 2]
    assert cpp.count("integer division by zero") == 1
    assert cpp.index("require((n_0 == 0) == 0") < cpp.index("int_floordiv(7, n_0)")
    assert "int_mul(n_0, n_0)" in cpp
    with pytest.raises(pypto.Error, match=r"integer division by zero \[division\]\n.*7 // n"):
        on_chip(dividing, np.zeros(3, np.int64))
