"""The estimate against what the chip's rates and the program's shape allow. No expected value is a past estimate."""

import numpy as np
import pytest

import pypto.language as pl
from pypto.ops.chips import CHIPS
from pypto.runtime import RunConfig

RATES = CHIPS["a2a3"].rates


def estimate(function, *args, runtime="tensormap", **constants):
    return function.compile(*args, **constants, config=RunConfig(backend="sim", runtime=runtime)).estimate(*args)


def microseconds(cycles):
    return cycles / RATES.cycles_per_microsecond


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


@pl.jit
def copy(
    x: pl.Tensor,
    y: pl.Out[pl.Tensor],
    BLOCKS: pl.constexpr,
    ROWS: pl.constexpr,
    COLS: pl.constexpr,
    STAGES: pl.constexpr,
):
    for block in pl.spmd(BLOCKS, name_hint="copying"):
        first = block * (768 // BLOCKS)
        for step in pl.pipeline(768 // BLOCKS // ROWS * (1024 // COLS), stage=STAGES):
            row = first + step // (1024 // COLS) * ROWS
            col = step % (1024 // COLS) * COLS
            y[row : row + ROWS, col : col + COLS] = pl.mul(x[row : row + ROWS, col : col + COLS], 2.0)


def copying(blocks=1, rows=8, cols=1024, stages=2):
    return estimate(copy, ones(768, 1024), ones(768, 1024), BLOCKS=blocks, ROWS=rows, COLS=cols, STAGES=stages)


def kinds(result):
    return [advice.kind for advice in result.advice]


def test_a_pipelined_copy_takes_longer_than_its_loads_and_less_than_all_in_turn():
    least = microseconds(768 * 1024 * 4 / RATES.into_vec)
    kernel = copying(stages=4).kernels["copying"]
    assert kernel.bound == "loads"
    assert kernel.busy["loads"] == pytest.approx(least)
    waits = microseconds(768 // 8 * 2 * RATES.memory_latency)
    assert least < kernel.microseconds < least + microseconds(768 * 1024 * 4 / RATES.out_of_vec) + waits


def test_all_cores_together_are_held_to_the_bandwidth():
    result = copying(blocks=48)
    assert (result.kernels["copying"].tasks, result.kernels["copying"].blocks) == (1, 48)
    assert 2 * 768 * 1024 * 4 / RATES.l2_bytes_per_microsecond < result.microseconds < copying().microseconds / 2


@pytest.mark.parametrize(
    ("kind", "before", "after"),
    [
        ("idle-cores", {}, {"blocks": 48}),
        ("short-rows", {"rows": 256, "cols": 8}, {"rows": 2, "cols": 1024}),
        ("pipelining", {"stages": 1}, {"stages": 2}),
        ("small-tiles", {"rows": 1, "cols": 256, "stages": 1}, {"rows": 32, "stages": 1}),
        ("small-tasks", {"blocks": 768, "rows": 1}, {"blocks": 48, "rows": 1}),
    ],
)
def test_advice_is_given_until_it_is_taken_and_taking_it_gains(kind, before, after):
    slow, fast = copying(**before), copying(**after)
    (advice,) = (advice for advice in slow.advice if advice.kind == kind)
    assert advice.span.file == __file__
    assert 0 < advice.microseconds < slow.microseconds
    assert kind not in kinds(fast)
    assert fast.microseconds < 0.9 * slow.microseconds


def test_the_cube_takes_a_cycle_for_each_product_of_fractals():
    @pl.jit
    def powers(a: pl.Tensor, c: pl.Out[pl.Tensor]):
        with pl.at(level=pl.Level.CORE_GROUP, name_hint="products"):
            tile = a[:, :]
            total = pl.matmul(tile, tile, out_dtype=pl.FP32)
            for _ in pl.range(99):
                total = pl.matmul_acc(total, tile, tile)
            c[:, :] = total

    kernel = estimate(powers, ones(128, 128, dtype=np.float16), ones(128, 128)).kernels["products"]
    assert kernel.bound == "cube"
    assert kernel.busy["cube"] == pytest.approx(microseconds(100 * (128 // 16) ** 3))


@pl.jit
def two_tasks(x: pl.Tensor, y: pl.InOut[pl.Tensor], z: pl.Out[pl.Tensor], CHAINED: pl.constexpr):
    with pl.at(level=pl.Level.CORE_GROUP, name_hint="first"):
        for _ in pl.range(200):
            y[:, :] = pl.exp(x[:, :])
    with pl.at(level=pl.Level.CORE_GROUP, name_hint="second"):
        for _ in pl.range(100):
            if CHAINED:
                z[:, :] = pl.exp(y[:, :])
            else:
                z[:, :] = pl.exp(x[:, :])


@pytest.mark.parametrize("chained", [False, True])
def test_tasks_overlap_unless_one_needs_the_other(chained, runtime):
    result = estimate(two_tasks, ones(32, 256), ones(32, 256), ones(32, 256), CHAINED=chained, runtime=runtime)
    both = sum(kernel.microseconds for kernel in result.kernels.values())
    assert (result.microseconds > both) == chained
    assert [result.tasks[n].name for n in result.critical_path] == (["first", "second"] if chained else ["first"])


@pytest.mark.parametrize("computed", [False, True])
def test_a_loop_that_the_data_bounds_is_timed_as_it_runs(computed):
    @pl.jit
    def repeated(count: pl.InOut[pl.Tensor], x: pl.InOut[pl.Tensor], COMPUTED: pl.constexpr):
        with pl.at(level=pl.Level.CORE_GROUP, name_hint="turns"):
            turns = pl.read(count, [0])
            if COMPUTED:
                pl.write(count, [0], pl.cast(0, pl.INT32))
            for _ in pl.range(turns):
                x[:, :] = pl.mul(x[:, :], 1.0)

    for turns in (10, 70):
        result = estimate(repeated, np.full(8, turns, np.int32), ones(8, 256), COMPUTED=computed)
        assert result.kernels["turns"].busy["stores"] == pytest.approx(microseconds(turns * 8192 / RATES.out_of_vec))


def test_the_tensors_stay_as_they_were():
    y = ones(32, 256)
    estimate(two_tasks, ones(32, 256), y, ones(32, 256), CHAINED=True)
    assert (y == 1).all()


def test_what_does_not_fit_the_chip_is_refused_at_its_line(rejected):
    @pl.jit
    def large(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=pl.Level.CORE_GROUP):
            y[:, :] = pl.exp(x[:, :])  # <- here

    with rejected("Vec", "capacity"):
        estimate(large, ones(512, 512), ones(512, 512))


def test_the_text_calls_it_an_estimate_and_gives_its_error():
    text = str(copying())
    assert text.startswith("an estimate for a2a3")
    assert RATES.accuracy in text


@pl.jit.inline
def eight_bands(x: pl.Tensor, y: pl.Tensor, STEP: pl.constexpr):
    for n in pl.range(8):
        with pl.at(level=pl.Level.CORE_GROUP):
            for _ in pl.range(50):
                y[n * STEP : n * STEP + 8, :] = pl.minimum(x[:, :], y[n * STEP : n * STEP + 8, :])


@pl.jit
def bands(x: pl.Tensor, y: pl.InOut[pl.Tensor], STEP: pl.constexpr, MANUAL: pl.constexpr):
    if MANUAL:
        with pl.manual_scope():
            eight_bands(x, y, STEP)
    else:
        eight_bands(x, y, STEP)


def test_an_edge_is_unneeded_just_if_the_tasks_share_no_element():
    def run(step, manual=False):
        return estimate(bands, ones(8, 512), ones(64, 512), STEP=step, MANUAL=manual)

    apart, overlapping, mended = run(8), run(7), run(8, manual=True)
    assert "unneeded-edge" not in kinds(overlapping) + kinds(mended)
    (advice,) = (advice for advice in apart.advice if advice.kind == "unneeded-edge")
    assert apart.microseconds - advice.microseconds == pytest.approx(mended.microseconds)


def test_a_chain_of_short_tasks_is_better_as_one():
    @pl.jit
    def steps(x: pl.InOut[pl.Tensor], TASKS: pl.constexpr):
        for _ in pl.range(TASKS):
            with pl.at(level=pl.Level.CORE_GROUP):
                for _ in pl.range(6 // TASKS):
                    x[:, :] = pl.mul(x[:, :], 1.0)

    chain, merged = estimate(steps, ones(8, 64), TASKS=6), estimate(steps, ones(8, 64), TASKS=1)
    (advice,) = (advice for advice in chain.advice if advice.kind == "short-chain")
    assert "short-chain" not in kinds(merged)
    assert 0 < advice.microseconds <= chain.microseconds - merged.microseconds


def test_an_init_value_holds_up_the_orchestrator():
    @pl.jit
    def filled(y: pl.Out[pl.Tensor], INIT: pl.constexpr):
        scratch = pl.create_tensor([256, 1024], dtype=pl.FP32, init_value=INIT)
        with pl.at(level=pl.Level.CORE_GROUP):
            y[:, :] = scratch[0:8, :]

    slow, fast = estimate(filled, ones(8, 1024), INIT=0), estimate(filled, ones(8, 1024), INIT=None)
    assert slow.microseconds - fast.microseconds == pytest.approx(2**20 / RATES.fill_bytes_per_microsecond)
    assert (slow.advice[0].kind, slow.advice[0].microseconds) == (
        "host-fill",
        pytest.approx(slow.microseconds - fast.microseconds),
    )


def test_the_roofline_of_a_copy_is_its_bytes_through_hbm():
    assert copying().roofline == pytest.approx(2 * 768 * 1024 * 4 / RATES.hbm_bytes_per_microsecond)


def test_a_kernel_goes_by_its_hint_even_where_that_cannot_be_its_name():
    @pl.jit
    def scale(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=pl.Level.CORE_GROUP, name_hint="scale"):
            y[0:8, :] = pl.mul(x[0:8, :], 2.0)
        with pl.at(level=pl.Level.CORE_GROUP, name_hint="scale"):
            y[8:16, :] = pl.mul(x[8:16, :], 3.0)
        with pl.at(level=pl.Level.CORE_GROUP, name_hint="the rest"):
            y[16:24, :] = pl.mul(x[16:24, :], 4.0)

    result = estimate(scale, ones(24, 64), ones(24, 64))
    first, second, third = result.kernels
    assert (first, third) == ("scale", "the rest")
    assert second.startswith("scale_")
    assert len(result.timeline().kernels) == 3


def test_the_gain_that_pipelining_promises_is_near_what_it_gives():
    slow, fast = (copying(rows=1, stages=stages) for stages in (1, 2))
    (advice,) = (advice for advice in slow.advice if advice.kind == "pipelining")
    assert advice.microseconds == pytest.approx(slow.microseconds - fast.microseconds, rel=0.3)
