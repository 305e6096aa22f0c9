"""Each faulty kernel has a sound twin, which meets the same infinities and wraps on purpose."""

import numpy as np
import pytest

import pypto
import pypto.language as pl
from pypto.runtime import RunConfig

CORE = pl.Level.CORE_GROUP
INF = float("inf")


def full(value, dtype=np.float32, **others):
    """16 rows of 32. `at` is the value of element [3, 5]."""
    x = np.full((16, 32), value, dtype)
    x[3, 5] = others.get("at", value)
    return x


def kernel_of(body):
    @pl.jit
    def kernel(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            y[:, :] = body(x[:, :])
        return y

    return kernel


@pl.jit.inline
def bare_softmax(t):
    e = pl.exp(t)  # <- here
    return pl.row_expand_div(e, pl.row_sum(e))


@pl.jit.inline
def stable_softmax(t):
    e = pl.exp(pl.row_expand_sub(t, pl.row_max(t)))  # <- here
    return pl.row_expand_div(e, pl.row_sum(e))


@pl.jit.inline
def narrow_norm(t):
    squares = pl.mul(t, t)  # <- here
    return pl.row_expand_mul(t, pl.rsqrt(pl.row_sum(squares)))


@pl.jit.inline
def row_sums(t):
    return pl.row_expand_add(pl.mul(t, 0), pl.row_sum(t))  # <- here


@pl.jit.inline
def squared(t):
    return pl.mul(t, t)  # <- here


@pl.jit.inline
def softplus(t):
    return pl.log(pl.add(pl.exp(t), 1.0))  # <- here


@pl.jit.inline
def to_half(t):
    return pl.cast(t, pl.FP16)  # <- here


@pl.jit.inline
def to_byte(t):
    return pl.cast(t, pl.INT8)  # <- here


@pl.jit.inline
def masked_by_product(t):
    return pl.mul(pl.log(t), pl.cmp(t, 0.0, cmp_type=4))  # <- here


@pl.jit.inline
def gram(t):
    return pl.matmul(t, pl.matmul(t, t, a_trans=True))  # <- here


FAULTY = {
    "no maximum": (bare_softmax, full(0, at=100), np.float32, "non-finite", "exp(100) gives inf"),
    "a row all masked": (stable_softmax, full(-INF), np.float32, "non-finite", "-inf - -inf gives NaN"),
    "finite by the end": (narrow_norm, full(1, np.float16, at=300), np.float16, "non-finite", "300 * 300 gives inf"),
    "an integer sum": (row_sums, full(2000, np.int16), np.int16, "overflow", f"gives {64000 - 65536} in INT16"),
    "an integer product": (squared, full(3, np.int32, at=2**16), np.int32, "overflow", "65536 * 65536 gives 0 in"),
    "softplus": (softplus, full(0, at=90), np.float32, "non-finite", "exp(90)"),
    "a float cast": (to_half, full(1, at=70000), np.float16, "overflow", "70000 gives inf in FP16"),
    "an integer cast": (to_byte, full(1, at=128), np.int8, "overflow", "128 gives -128 in INT8"),
    "zero times infinity": (masked_by_product, full(1, at=0), np.float32, "non-finite", "log(0) gives -inf"),
    "a product": (gram, full(1, at=1e20), np.float32, "non-finite", "matrix product of numbers that reach 1e+20"),
}


@pytest.mark.filterwarnings("ignore:this cast gets")
@pytest.mark.parametrize("name", FAULTY)
def test_the_op_at_fault_is_named(name):
    body, x, dtype, kind, words = FAULTY[name]
    with pytest.raises(pypto.CheckError) as caught:
        kernel_of(body)(x, np.zeros(x.shape, dtype), config=RunConfig(numerics=True))
    (finding,) = caught.value.findings
    assert (finding.kind, finding.tensor) == (kind, "y")
    assert words in finding.message
    assert "# <- here" in finding.locations[0].excerpt()


@pl.jit.inline
def silu(t):
    return pl.mul(t, pl.recip(pl.add(pl.exp(pl.neg(t)), 1.0)))


@pl.jit.inline
def masked_twice(t):
    return pl.exp(pl.add(t, t))


@pl.jit.inline
def masked_by_choice(t):
    return pl.sel(pl.cmp(t, 0.0, cmp_type=4), pl.log(t), t)


@pl.jit.inline
def limited(t):
    return pl.minimum(pl.exp(t), 5.0)


@pl.jit.inline
def saturating(t):
    return pl.cast(t, pl.INT8, saturation_mode="on")


@pl.jit.inline
def wrapping(t):
    return pl.cast(t, pl.INT8, saturation_mode="off")


@pl.jit.inline
def hashed(t):
    mixed = pl.mul(t, t)
    return pl.add(pl.mul(pl.xor(mixed, pl.shr(mixed, 15)), 1103515245), 2**31 - 1)


SOUND = {
    "a mask": (stable_softmax, full(0, at=-INF), np.float32),
    "silu": (silu, full(1, at=-200), np.float32),
    "a sum of masks": (masked_twice, full(0, at=-3e38), np.float32),
    "not chosen": (masked_by_choice, full(1, at=-1), np.float32),
    "limited": (limited, full(1, at=200), np.float32),
    "saturating": (saturating, full(1, at=1e12), np.int8),
    "wrapping": (wrapping, full(1, at=200), np.int8),
    "a hash": (hashed, full(123456789, np.int32), np.int32),
    "rounded into range": (to_byte, full(-128.4, at=127.4), np.int8),
    "an infinity is cast": (to_half, full(1, at=-INF), np.float16),
}


@pytest.mark.parametrize("name", SOUND)
def test_what_is_meant_is_no_finding(name, run_checked):
    body, x, dtype = SOUND[name]
    assert run_checked(kernel_of(body), x, np.zeros(x.shape, dtype), numerics=True).check_warnings == ()


def test_a_fault_is_followed_through_tensors_and_padding_is_not(run_checked, reported):
    @pl.jit
    def normalise(x: pl.Tensor[[12, 32], pl.FP32], y: pl.Out[pl.Tensor[[12, 32], pl.FP32]]):
        between = pl.create_tensor([16, 32], dtype=pl.FP32)
        for block in pl.spmd(2, name_hint="divide"):
            band = pl.fillpad(pl.slice(x, [8, 32], [block * 8, 0], valid_shape=[8 - block * 4, 32]))
            shares = pl.row_expand_div(band, pl.row_sum(band))  # <- here
            between[block * 8 : block * 8 + 8, :] = shares
        with pl.at(level=CORE):
            y[:, :] = between[0:12, :]  # <- here
        return y

    x = np.ones((12, 32), np.float32)
    run_checked(normalise, x, np.zeros_like(x), numerics=True)
    x[10] = 0
    with reported("non-finite", "0 / 0 gives NaN", "task 0 (`divide`), block 1", "[2, 0] of `shares`", "`y`[10, 0]"):
        run_checked(normalise, x, np.zeros_like(x), numerics=True)
    run_checked(normalise, x, np.zeros_like(x))
    run_checked(normalise, x, np.zeros_like(x), numerics=True, check_ignore=["non-finite:y"])


def test_a_scalar_is_followed(run_checked, reported):
    @pl.jit
    def mean(x: pl.Tensor, count: pl.Tensor[[1], pl.FP32], y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            share = 1.0 / pl.read(count, [0])  # <- here
            y[:, :] = pl.mul(x[:, :], share)
        return y

    with reported("non-finite", "1 / 0 gives inf"):
        run_checked(mean, full(1), np.zeros(1, np.float32), full(0), numerics=True)


@pytest.mark.parametrize(("value", "dtype", "kind"), [(40000, np.float16, "non-finite"), (2**30, np.int32, "overflow")])
def test_an_atomic_add_overflows(value, dtype, kind, run_checked, reported):
    @pl.jit
    def total(x: pl.Tensor, y: pl.InOut[pl.Tensor]):
        for _ in pl.spmd(2):
            y = pl.assemble(y, x[:, :], [0, 0], atomic=pl.AtomicType.Add)  # <- here
        return y

    with reported(kind, "atomic add", "block 1"):
        run_checked(total, full(1, dtype, at=value), full(0, dtype), numerics=True)


def test_a_nan_from_an_argument_is_a_warning(run_checked):
    with pytest.warns(pypto.PyptoWarning, match="look for it in the arguments"):
        report = run_checked(kernel_of(silu), full(1, at=np.nan), full(0), numerics=True)
    assert [finding.kind for finding in report.check_warnings] == ["non-finite"]
