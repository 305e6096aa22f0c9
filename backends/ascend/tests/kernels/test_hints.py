"""Fences, barriers and high precision reach the chip's code. A hint that does not says so."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pypto
import pypto.language as pl
from pypto.ops.kinds import Data
from pypto.ops.standard import elementwise, hints
from pypto.runtime import RunConfig
from pypto.testing import blame
from pypto_core import Composite, Value, composite

CORE = pl.Level.CORE_GROUP


def statements(cpp):
    return [line.strip() for line in cpp.splitlines() if not line.strip().startswith("//")]


@pl.jit
def fenced(x: pl.Tensor, y: pl.Out[pl.Tensor]):
    with pl.at(level=CORE):
        t = pl.neg(x[:, :])
        pl.system.bar_v()
        y[:, :] = t
        pl.system.bar_all()
        pl.system.cacheinvalid(y, [1, 16], [0, 8])
        pl.system.cacheinvalid()
        pl.system.fence()
    return y


def test_fences_stand_where_the_program_has_them(on_chip, chip, whole):
    x, y = whole(8, 16), whole(8, 16)
    lines = statements(on_chip(fenced, x, y))
    assert_array_equal(y, -x)
    store = next(n for n, line in enumerate(lines) if line.startswith("store("))
    assert ("pipe_barrier(PIPE_V);" in lines[:store]) == (chip == "a2a3")
    assert [line for line in lines[store + 1 : lines.index("}")] if "_flag" not in line] == [
        "pipe_barrier(PIPE_ALL);",
        "dcci(y_0 + 8, cache_line_t::SINGLE_CACHE_LINE);",
        "dcci((__gm__ void *)0, cache_line_t::ENTIRE_DATA_CACHE);",
        "pipe_barrier(PIPE_ALL);",
        "dsb(DSB_DDR);",
    ]


def test_both_cores_of_a_mixed_kernel_fence(on_chip, whole):
    @pl.jit
    def entry(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            product = pl.matmul(x, x)
            pl.system.bar_m()
            y[:, :] = pl.neg(product)
            pl.system.fence()
        return y

    x, y = whole(16, 16), whole(16, 16)
    cube, vector = on_chip(entry, x, y).split("void run")[1:]
    assert_array_equal(y, -x @ x)
    assert ("pipe_barrier(PIPE_M)" in cube, "pipe_barrier(PIPE_M)" in vector) == (True, False)
    assert (cube.count("dsb(DSB_DDR)"), vector.count("dsb(DSB_DDR)")) == (1, 1)


def test_a_fence_that_only_the_vector_core_can_steer_runs_there(on_chip, whole):
    @pl.jit
    def entry(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            t = pl.neg(pl.matmul(x, x))
            y[:, :] = t
            if pl.read(t, [0, 0]) > 0.0:
                pl.system.cacheinvalid(y, [1, 1], [0, 0])
                pl.system.fence()
        return y

    x, y = whole(16, 16), whole(16, 16)
    with pytest.warns(pypto.PyptoWarning, match="no effect on the cube"):
        cube, vector = on_chip(entry, x, y).split("void run")[1:]
    assert_array_equal(y, -x @ x)
    assert (cube.count("dsb(DSB_DDR)"), vector.count("dsb(DSB_DDR)")) == (0, 1)


@composite
def precise_and_fenced(x: Data) -> Value:
    hints.fence()
    return elementwise.sqrt(x, high_precision=True)


@pytest.mark.parametrize("precise", [False, True])
def test_high_precision_reaches_each_instruction(on_chip, whole, precise):
    @pl.jit
    def entry(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            t = x[:, :]
            y[0:8, :] = pl.div(pl.exp(t, high_precision=precise), t, high_precision=precise)
            y[8:16, :] = pl.div(pl.log(t, high_precision=precise), x[:, 0:1], high_precision=precise)
            y[16:24, :] = pl.div(pl.recip(t, high_precision=precise), t[0:1, :], high_precision=precise)
            y[24:32, :] = pl.div(pl.rsqrt(t, high_precision=precise), 3.0, high_precision=precise)
        return y

    x, y = abs(whole(8, 16)) + 1, whole(32, 16)
    names = [line.partition("(")[0] for line in statements(on_chip(entry, x, y))]
    assert_allclose(y, np.vstack([np.exp(x) / x, np.log(x) / x[:, :1], 1 / x / x[:1], x**-0.5 / 3]), rtol=1e-6)
    algorithms = {"TEXP": "Exp", "TLOG": "Log", "TSQRT": "Sqrt"}
    for name in ("TEXP", "TLOG", "TSQRT", "TDIV", "TDIVS", "TROWEXPANDDIV", "TCOLEXPANDDIV"):
        asking = f"{name}<{algorithms.get(name, 'Div')}Algorithm::HIGH_PRECISION>"
        assert (asking in names, name in names) == (precise, not precise)


def test_blame_judges_every_pass_of_a_kernel_with_hints(whole):
    @pl.jit
    def entry(x: pl.Tensor, n: pl.Tensor, y: pl.InOut[pl.Tensor]):
        with pl.at(level=CORE):
            t = pl.set_validshape(x[:, :], 8, pl.read(n, [0]))
            pl.store(pl.exp(t, high_precision=True), [0, 0], y)
            pl.system.fence()
        return y

    args = whole(8, 16), np.array([5], np.int32), whole(8, 16)
    compiled = entry.compile(*args, config=RunConfig(backend="ascend"))
    blame.blame_for_ir(compiled.program, compiled.settings)
    assert blame.blame_for_results(compiled.program, compiled.settings, args) == []


def test_hints_inside_a_composite_of_a_plugin_reach_the_code_too(on_chip, whole):
    @pl.jit
    def entry(x: pl.Tensor, n: pl.Tensor, y: pl.InOut[pl.Tensor]):
        with pl.at(level=CORE):
            pl.store(precise_and_fenced(pl.set_validshape(x[:, :], 8, pl.read(n, [0]))), [0, 0], y)
        return y

    x, y = whole(8, 16), np.full((8, 16), -1, np.float32)
    cpp = on_chip(entry, x * x, np.array([5], np.int32), y)
    assert "SqrtAlgorithm::HIGH_PRECISION" in cpp
    assert "dsb(DSB_DDR)" in cpp
    assert_array_equal(y, np.where(np.arange(16) < 5, abs(x), -1))


def test_other_backends_see_only_primitives(whole):
    @pl.jit
    def entry(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            y[:, :] = precise_and_fenced(x[:, :])
        return y

    program = entry.lower(whole(8, 16), whole(8, 16), config=RunConfig(backend="sim"))
    ops = [op for function in program.functions.values() for op in function.body.walk()]
    assert not any(isinstance(op.definition, Composite) for op in ops)
    assert [list(op.args) for op in ops if op.name == "op.map"] == [["fn", "args"]]


def test_a_hint_that_is_dropped_says_so(on_chip, whole):
    @pl.jit
    def entry(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        pl.system.fence()
        with pl.at(level=CORE):
            event = pl.prefetch.async_prefetch(x, pl.prefetch.make_context())
            pl.system.sync_src(set_pipe=pl.PipeType.MTE2, wait_pipe=pl.PipeType.V, event_id=0)
            pl.system.sync_dst(set_pipe=pl.PipeType.MTE2, wait_pipe=pl.PipeType.V, event_id=0)
            y[:, :] = pl.sin(x[:, :], high_precision=True)
        return y

    x, y = whole(8, 16), whole(8, 16)
    with pytest.warns(pypto.PyptoWarning) as caught:
        on_chip(entry, x, y)
    assert_allclose(y, np.sin(x), atol=1e-6)
    assert {warning.filename for warning in caught} == {__file__}
    said = {str(warning.message).partition(" has no effect")[0] for warning in caught}
    assert said == {"pl.system.fence", "pl.prefetch", "pl.system.sync_src", "pl.system.sync_dst", "high_precision"}
