"""The ops and keywords of upstream's later dialect."""

import warnings

import numpy as np
import pytest

import pypto
import pypto.language as pl
from pypto.runtime import RunConfig

f16, f32, i8, i32 = np.float16, np.float32, np.int8, np.int32
CORE = pl.Level.CORE_GROUP
rng = np.random.default_rng(5)


def test_select_takes_a_scalar_on_either_side(compute_and_reparse, rand):
    @pl.jit
    def choose(x: pl.Tensor, y: pl.Tensor, out: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            a, b = pl.load(x, [0, 0], [8, 64]), pl.load(y, [0, 0], [8, 64])
            mask = pl.tile.cmp(a, b, cmp_type=4)
            out[0:8, :] = pl.tile.select(mask, a, b)
            out[8:16, :] = pl.tile.select(mask, a, 2.5)
            out[16:24, :] = pl.tile.select(pl.cmp(a, b, cmp_type=4), -1.0, b)

    x, y, out = rand(8, 64), rand(8, 64), np.zeros((24, 64), f32)
    compute_and_reparse(choose, x, y, out)
    expected = [np.where(x > y, *pair) for pair in ((x, y), (x, 2.5), (-1.0, y))]
    np.testing.assert_array_equal(out, np.concatenate(expected))


@pytest.mark.parametrize(("dtype", "scale"), [(f16, 0.5), (f16, -16.0), (i8, 1 / 256), (i8, -1 / 64)])
def test_a_product_is_rectified_then_scaled_then_clamped(compute_and_reparse, dtype, scale):
    @pl.jit
    def drain(a: pl.Tensor, b: pl.Tensor, stored: pl.Out[pl.Tensor], assembled: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            total = pl.matmul(a, b)
            pl.store(total, [0, 0], stored, pre_quant=scale, pre_relu=True)
            pl.assemble(assembled, total, [0, 0], pre_quant=scale)

    a, b = rng.integers(-100, 100, (2, 32, 32), i8)
    stored, assembled = np.zeros((2, 32, 32), dtype)
    compute_and_reparse(drain, a, b, stored, assembled)
    total = a.astype(np.float64) @ b
    for actual, exact in ((stored, np.maximum(total, 0) * scale), (assembled, total * scale)):
        expected = np.clip(np.rint(exact), -128, 127) if dtype is i8 else np.clip(exact, -65504, 65504)
        np.testing.assert_array_equal(actual, expected.astype(dtype))


def test_a_scale_in_orchestration_is_refused(rejected, rand):
    @pl.jit
    def copy(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        pl.assemble(y, x, [0, 0], pre_quant=2.0)  # <- here

    with rejected("only in a kernel"):
        copy(rand(8, 8), rand(8, 8))


def test_a_gather_without_dim_counts_through_the_whole(compute_and_reparse, rand):
    @pl.jit
    def pick(x: pl.Tensor, places: pl.Tensor, out: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            out[0:2, :] = pl.gather(x, index=places)
            out[2:4, :] = pl.gather(pl.neg(x), places)

    x, places, out = rand(8, 64), rng.integers(0, 512, (2, 16), i32), np.zeros((4, 16), f32)
    compute_and_reparse(pick, x, places, out)
    np.testing.assert_array_equal(out, np.concatenate([x.ravel()[places], -x.ravel()[places]]))


def test_a_binary_column_sum_adds_in_pairs(compute):
    @pl.jit
    def total(x: pl.Tensor, out: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            out[0:1, :] = pl.col_sum(x)
            out[1:2, :] = pl.col_sum(x, is_binary=True)

    # FP16 has no 2049: in turn every 1 is lost, and in pairs only the first.
    x, out = np.repeat(f16([[2048], [1], [1], [1]]), 16, axis=1), np.zeros((2, 16), f16)
    compute(total, x, out)
    assert out[:, 0].tolist() == [2048, 2050]


@pl.jit
def hinted(x: pl.Tensor, out: pl.Out[pl.Tensor]):
    with pl.at(level=CORE):
        pl.set_cache_policy(x, pl.CachePolicy.BYPASS)
        a = pl.load(x, [0, 0], [8, 64], target_memory=None, cache=pl.CachePolicy.BYPASS)
        room = pl.create_tile([8, 64], pl.FP32, compact=True)
        room = pl.assemble(room, pl.fmod(a, 0.5, high_precision=True), [0, 0])
        pl.store(room, [0, 0], out, st_phase=pl.STPhase.Final)


def test_hints_change_no_value_and_the_chip_says_that_it_drops_them(backend, rand, monkeypatch, tmp_path):
    monkeypatch.setenv("PYPTO_CACHE_DIR", str(tmp_path)) if backend == "ascend" else None
    x, out = rand(8, 64), np.zeros((8, 64), f32)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        hinted(x, out, config=RunConfig(backend=backend))
    np.testing.assert_array_equal(out, np.fmod(x, f32(0.5)))
    dropped = {str(warning.message).partition(" has no effect")[0] for warning in caught}
    every = {"pl.CachePolicy.BYPASS", "compact=", "high_precision of pl.fmod", "st_phase="}
    assert dropped == (every if backend == "ascend" else set())


def ops_of(function, *args):
    return {op.name: op for op in function.parse(*args).entry.body.walk()}


def test_enums_and_strings_give_the_same_ir():
    @pl.jit
    def meet(x: pl.Tensor):
        with pl.at(level=CORE):
            pl.system.syncall(core_type=pl.KernelType.AIV, mode=pl.SyncAllMode.SOFT)
            pl.system.sync_set(1, pipe=pl.PipeType.V, core_type=pl.KernelType.AIV)
            pl.system.sync_wait(1, pipe=pl.PipeType.M, core_type=pl.KernelType.AIC)

    ops = ops_of(meet, np.zeros(8, f32))
    assert (ops["system.syncall"]["core_type"], ops["system.syncall"]["mode"]) == ("aiv_only", "soft")
    assert (ops["system.sync_set"]["core_type"], ops["system.sync_wait"]["core_type"]) == ("aiv", "aic")


def test_a_pass_sees_a_new_argument_only_where_it_is_given(rand):
    @pl.jit
    def plain(x: pl.Tensor, out: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            pl.store(pl.cast(pl.load(x, [0, 0], [8, 64]), pl.FP32), [0, 0], out)

    ops = ops_of(plain, rand(8, 64), rand(8, 64))
    assert list(ops["load"].args) == ["tensor", "offsets", "shapes", "valid_shape", "target_memory", "clamp"]
    assert list(ops["cast"].args) == ["input", "target_type", "mode"]
    assert list(ops["store"].args) == ["tile", "offsets", "output_tensor", "shapes", "atomic"]
    assert ops_of(hinted, rand(8, 64), rand(8, 64))["load"]["cache"] is pl.CachePolicy.BYPASS


def test_names_of_upstreams_printed_ir_say_what_they_are():
    with pytest.raises(pypto.Error, match="printed IR"):
        pl.MemRefType()
