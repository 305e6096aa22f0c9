"""The tools on ranks, in recorded graphs, and in kernels that use both kinds of core."""

import sys

import numpy as np
import pytest

import pypto.language as pl
import pypto.language.distributed as pld
from pypto.ir.distributed_compiled_program import DistributedConfig
from pypto.runtime import RunConfig

CORE = pl.Level.CORE_GROUP


def test_on_ranks(reported, tmp_path):
    @pl.jit
    def send(
        x: pl.Tensor, y: pl.Out[pl.Tensor], box: pl.InOut[pld.DistributedTensor], came: pl.InOut[pld.DistributedTensor]
    ):
        grown = pl.create_tensor([8, 64], dtype=pl.FP32)
        with pl.at(level=CORE):
            grown[:, :] = pl.exp(x[:, :])  # <- here
        with pl.at(level=CORE):
            other = 1 - pld.rank(pld.get_comm_ctx(box))
            pld.tensor.put(box, other, grown)
            pld.system.notify(came, other, [0, 0], 1, op=pld.NotifyOp.AtomicAdd)
            pld.system.wait(came, [0, 0], 1, cmp=pld.WaitCmp.Ge)
            y = pl.store(pl.load(box, [0, 0], [8, 64]), [0, 0], y)
        return y

    @pl.jit.host
    def host(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        box_memory = pld.alloc_window_buffer([8, 64], dtype=pl.FP32)
        came_memory = pld.alloc_window_buffer([1, 1], dtype=pl.INT32)
        for r in pl.range(2):
            box, came = pld.window(box_memory, [8, 64], dtype=pl.FP32), pld.window(came_memory, [1, 1], dtype=pl.INT32)
            send(x[r], y[r], box, came, device=r)

    x, ranks = np.zeros((2, 8, 64), np.float32), DistributedConfig(device_ids=[0, 1])
    x[1] = 1
    host(x, np.zeros_like(x), config=RunConfig(distributed_config=ranks, dump=["grown"], dump_dir=tmp_path))
    for rank in (0, 1):
        with np.load(tmp_path / f"run_0_rank_{rank}.npz") as stored:
            np.testing.assert_allclose(stored["grown#0"], np.exp(x[rank]), rtol=1e-6)
    x[1, 2, 3] = 200
    with reported("non-finite", "on rank 1: exp(200)", "another rank"):
        host(x, np.zeros_like(x), config=RunConfig(distributed_config=ranks, numerics=True))


def test_in_a_graph(runtime, reported, tmp_path):
    @pl.jit.graph
    def layer(h: pl.InOut[pl.Tensor]):
        squared = pl.create_tensor([16, 16], dtype=pl.FP32)
        pl.dump_tag(squared)
        with pl.at(level=CORE, name_hint="square"):
            t = pl.mul(h[:], h[:])  # <- here
            squared[:] = t
        with pl.at(level=CORE):
            h[:] = squared[:]
        return h

    @pl.jit
    def model(h: pl.InOut[pl.Tensor]):
        for _ in pl.range(3):
            h = layer(h)
        return h

    def run(start, **options):
        h = np.full((16, 16), start, np.float32)
        return model.compile(h, config=RunConfig(runtime=runtime, **options)).run(h)

    dumps = run(2, dump=["t", "squared"], enable_dump_args=1).dumps
    for name, when in (("t", "here"), ("squared", "after"), ("squared", "end")):
        is_replayed = (when, runtime) == ("end", "host-build-graph")
        found = [dump.array[0, 0] for dump in dumps if (dump.name, dump.when) == (name, when)]
        assert found == ([4] if is_replayed else [4, 16, 256])
    with reported("non-finite", "task 4 (`square`)"):
        run(1e5, numerics=True, trace_dir=tmp_path)
    assert "gives inf" in next(tmp_path.glob("*.html")).read_text("utf-8")


@pytest.mark.parametrize("check", [False, True])
def test_on_lanes(check, rand, monkeypatch):
    @pl.jit
    def mixed(a: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=CORE):
            product = pl.matmul(a[:], a[:], out_dtype=pl.FP32)
            for lane in pl.split_aiv(2, mode=pl.SplitMode.UP_DOWN):
                half = pl.mul(pl.aiv_shard(product), 2.0)
                breakpoint()
                y[lane * 16 : lane * 16 + 16, :] = half
        return y

    seen = []
    monkeypatch.setattr(sys, "breakpointhook", lambda: seen.append(sys._getframe(1).f_locals["half"]))
    a, y = rand(32, 32), np.zeros((32, 32), np.float32)
    dumps = mixed.compile(a, y, config=RunConfig(dump=["half"], check=check)).run(a, y).dumps
    for found in (y, np.vstack(dumps.arrays("half")), np.vstack(seen)):
        np.testing.assert_allclose(found, 2 * a @ a, atol=1e-4)
