"""What autograd learns of a plain call."""

import subprocess
import sys

import pytest
import torch

import pypto
import pypto.language as pl
from pypto.ir.distributed_compiled_program import DistributedConfig
from pypto.runtime import RunConfig


@pl.jit
def copy(x: pl.Tensor, y: pl.Tensor):
    with pl.at(level=pl.Level.CORE_GROUP):
        y[:, :] = x[:, :]
    return y


@pl.jit.host
def copy_on_ranks(x: pl.Tensor, y: pl.Out[pl.Tensor]):
    for rank in pl.range(2):
        copy(x[rank], y[rank], device=rank)


TWO_RANKS = RunConfig(distributed_config=DistributedConfig([0, 1]))


@pytest.mark.parametrize(
    "write",
    [
        lambda x, y: copy(x[0], y[0]),
        lambda x, y: copy(x[0, :, ::2], y[0, :, ::2]),
        lambda x, y: copy.compile(x[0], y[0]).run(x[0], y[0]),
        lambda x, y: copy_on_ranks(x, y, config=TWO_RANKS),
    ],
    ids=["call", "strided", "compiled", "ranks"],
)
def test_only_a_saved_tensor_that_is_written_is_stale(write):
    weight, x, y = torch.ones(2, 4, 16, requires_grad=True), torch.randn(2, 4, 16), torch.randn(2, 4, 16)
    for _ in ("first", "warm"):
        of_x, of_y = (weight * x).sum(), (weight * y).sum()
        write(x, y)
        assert torch.equal(torch.autograd.grad(of_x, weight)[0], x)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            of_y.backward()


def test_an_estimate_writes_nothing():
    x, y = torch.ones(4, 16), torch.zeros(4, 16)
    copy.compile(x, y).estimate(x, y)
    assert y._version == 0


def test_a_lost_gradient_is_a_warning_at_the_call():
    x, y = torch.nn.Parameter(torch.randn(4, 16)), torch.zeros(4, 16)
    with pytest.warns(pypto.PyptoWarning, match="`x` requires grad, and no gradient flows") as caught:
        copy(x, y)
    assert caught[0].filename == __file__
    assert torch.equal(x, y)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_without_grad_there_is_no_warning(mode):
    x = torch.nn.Parameter(torch.randn(4, 16))
    with mode():
        y = torch.zeros(4, 16)
        copy(x, y)
    assert torch.equal(x, y)


class OnlyDlpack:
    def __init__(self, tensor):
        self.tensor = tensor

    def __dlpack_device__(self):
        return self.tensor.__dlpack_device__()

    def __dlpack__(self, **options):
        return self.tensor.__dlpack__(**options)


@pl.jit
def widen(x: pl.Tensor, y: pl.Out[pl.Tensor]):
    with pl.at(level=pl.Level.CORE_GROUP):
        y[:, :] = pl.cast(x, pl.FP32)
    return y


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e8m0fnu])
def test_dlpack_carries_the_dtypes_that_numpy_lacks(dtype):
    x, y = (torch.rand(4, 32) + 0.5).to(dtype), torch.zeros(4, 32)
    widen(OnlyDlpack(x), OnlyDlpack(y))
    assert torch.equal(y, x.float())


def test_the_sdk_does_not_import_pytorch():
    subprocess.run([sys.executable, "-c", "import sys, pypto.cli; assert 'torch' not in sys.modules"], check=True)
