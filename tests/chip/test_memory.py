"""What the chip's lowering needs of each on-chip buffer, and how it says that a kernel does not fit."""

import inspect

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pypto
import pypto.language as pl
from pypto.ops.chips import CHIPS
from pypto.runtime import RunConfig
from pypto_chip import addresses, fitting, parameters
from pypto_chip.strided import Strided
from pypto_machine import scalars
from pypto_machine.code import instructions
from pypto_machine.scalars import Calc, Facts, Var

KB = 1024
CORE = pl.Level.CORE_GROUP


def square(n):
    return np.zeros((n, n), np.float32)


def lowered(function, *args, platform="a2a3sim"):
    program = function.lower(*args, config=RunConfig(backend="sim", platform=platform, passes=["MeasureMemory"]))
    (kernel,) = (f for f in program.functions.values() if f.func_type.is_kernel)
    return program, kernel


def usage(function, *args, **options):
    return {space: rest for space, *rest in lowered(function, *args, **options)[1].attributes["memory"]}


def planned(function, *args, chip="a2a3"):
    program, kernel = lowered(function, *args)
    selected = fitting.fit(kernel, parameters.known(program)[kernel.name], CHIPS[chip]).kernel
    return addresses.run(selected, CHIPS[chip])


def line_of(words):
    return next(
        n for n, line in enumerate(inspect.getsource(inspect.getmodule(line_of)).split("\n"), 1) if words in line
    )


@pl.jit
def chain(x: pl.Tensor, y: pl.Out[pl.Tensor]):
    with pl.at(level=CORE):
        y[:, :] = pl.add(pl.sqrt(pl.exp(pl.mul(x[:, :], 2.0))), 1.0)
    return y


@pl.jit
def three_at_once(x: pl.Tensor, y: pl.Out[pl.Tensor]):
    with pl.at(level=CORE):
        first = pl.exp(x[:, :])
        second = pl.sqrt(first)
        third = pl.mul(first, second)
        y[:, :] = pl.add(pl.add(third, second), first)
    return y


def test_a_chain_of_elementwise_ops_needs_one_tile():
    capacity, peak, timeline, _ = usage(chain, square(128), square(128))["Vec"]
    assert (capacity, peak) == (184 * KB, 64 * KB)
    assert timeline == ((line_of("y[:, :] = pl.add(pl.sqrt"), 64 * KB),)


@pytest.mark.parametrize(("platform", "capacity"), [("a2a3sim", 184 * KB), ("a5sim", 240 * KB)])
def test_the_peak_lists_the_tiles_that_are_live(platform, capacity):
    found, peak, timeline, tiles = usage(three_at_once, square(128), square(128), platform=platform)["Vec"]
    assert (found, peak) == (capacity, 192 * KB)
    assert [size // (64 * KB) for _, size in timeline] == [1, 2, 3, 3]
    assert set(tiles) == {(name, 64 * KB, __file__, line_of(f"{name} = pl.")) for name in ("first", "second", "third")}


def test_an_overflow_names_each_live_tile_and_its_line():
    with pytest.raises(fitting.CapacityError) as caught:
        planned(three_at_once, square(128), square(128))
    assert "196,608 bytes of Vec here, and a2a3 has 188,416" in str(caught.value)
    for name in ("first", "second", "third"):
        assert f"test_memory.py:{line_of(f'{name} = pl.')}: `{name}` holds 65,536 bytes" in str(caught.value)
    assert planned(three_at_once, square(128), square(128), chip="a5").body


def test_a_product_is_tiled_until_it_fits():
    @pl.jit
    def entry(a: pl.Tensor, b: pl.Tensor, c: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            c[:, :] = pl.matmul(a, b)
        return c

    spaces = usage(entry, square(1024), square(1024), square(1024))
    assert spaces.keys() == {"Mat", "Left", "Right", "Acc"}
    assert all(0 < peak <= capacity for capacity, peak, *_ in spaces.values())


def test_a_kernel_that_cannot_be_lowered_is_not_measured():
    @pl.jit
    def entry(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            y[:, :] = pl.cast(pl.cast(x[:, :], pl.FP8E4M3FN), pl.FP32)
        return y

    assert "memory" not in lowered(entry, square(16), square(16))[1].attributes


def test_a_fault_in_the_lowering_leaves_the_checker_working(monkeypatch):
    @pl.jit
    def entry(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            y[:, :] = pl.add(x[:, :], 1.0)
        return y

    monkeypatch.setattr(fitting, "best_attempt", lambda *args: 1 / 0)
    with pytest.warns(pypto.PyptoWarning, match="could not be measured"):
        assert "memory" not in lowered(entry, square(16), square(16))[1].attributes


@pytest.mark.parametrize(("rows", "buffers"), [(8, 4), (64, 2), (128, 1)])
def test_a_pipeline_gets_as_many_buffers_as_fit(rows, buffers):
    @pl.jit
    def entry(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            for i in pl.pipeline(0, 1024, rows, stage=4):
                y[i : i + rows, :] = pl.exp(x[i : i + rows, :])
        return y

    kernel = planned(entry, *[np.zeros((1024, 256), np.float32)] * 2)
    assert len({i.target.buffer.address for i in instructions(kernel.body) if i.name == "TLOAD"}) == buffers


@pytest.mark.parametrize(("n", "is_reported"), [(128, False), (192, True)])
def test_a_split_kernel_is_reported_only_if_half_of_it_does_not_fit(n, is_reported):
    @pl.jit
    def entry(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE, optimizations=[pl.split(pl.SplitMode.UP_DOWN)]):
            a = pl.exp(x[:, :])
            b = pl.sqrt(a)
            y[:, :] = pl.add(pl.add(pl.mul(a, b), b), a)
        return y

    assert ("memory" in lowered(entry, square(n), square(n))[1].attributes) == is_reported
    with pytest.raises(fitting.CapacityError, match=rf"(?s)needs {12 * n * n:,} bytes.*pl.split does not halve"):
        planned(entry, square(n), square(n))


shapes = st.lists(st.sampled_from([1, 2, 3, 4]), min_size=1, max_size=4)


@settings(max_examples=150)
@given(shapes, st.data())
def test_a_reshaped_view_names_the_same_elements(shape, data):
    whole = np.arange(np.prod(shape) * 2).reshape(*shape[:-1], -1)
    array = whole[..., : shape[-1] * data.draw(st.sampled_from([1, 2]))].transpose(
        data.draw(st.permutations(range(len(shape))))
    )
    cut = data.draw(st.integers(0, array.ndim))
    wanted = (int(np.prod(array.shape[:cut])), 1, int(np.prod(array.shape[cut:])))[
        :: data.draw(st.sampled_from([1, -1]))
    ]
    view = Strided(None, pl.INT64, array.shape, tuple(step // 8 for step in array.strides)).reshaped(wanted)
    assert (view is not None) == np.shares_memory(array.reshape(wanted), array)
    if view:
        assert np.array_equal(np.tensordot(view.strides, np.indices(wanted), 1), array.reshape(wanted))


INDEX = Var("i", facts=Facts(0, 48, 8))
FUNCTIONS = st.sampled_from(["add", "sub", "mul", "min", "max", "floordiv", "mod", "lt", "eq"])
trees = st.recursive(
    st.just(INDEX) | st.integers(-20, 20), lambda inner: st.tuples(FUNCTIONS, inner, inner), max_leaves=6
)


def value_of(tree, i):
    if isinstance(tree, Calc):
        tree = (tree.fn, *tree.args)
    if not isinstance(tree, tuple):
        return i if tree is INDEX else tree
    a, b = value_of(tree[1], i), value_of(tree[2], i)
    if tree[0] in ("floordiv", "mod"):
        return int(a / b) if tree[0] == "floordiv" else a - int(a / b) * b
    return {"add": a + b, "sub": a - b, "mul": a * b, "min": min(a, b), "max": max(a, b), "lt": a < b, "eq": a == b}[
        tree[0]
    ]


def folded(tree):
    return scalars.calc(tree[0], *map(folded, tree[1:])) if isinstance(tree, tuple) else tree


@settings(max_examples=300)
@given(trees)
def test_folding_keeps_the_value_and_its_facts_hold(tree):
    expr = folded(tree)
    low, high, divisor = scalars.facts(expr)
    for i in range(0, 49, 8):
        try:
            expected = value_of(tree, i)
        except ZeroDivisionError:
            continue
        assert value_of(expr, i) == expected
        assert low <= expected <= high
        assert expected % divisor == 0 if divisor else expected == 0
