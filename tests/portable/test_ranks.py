"""Programs with several ranks: upstream's collectives take less than ours, and its windows have a type of their own."""

import runpy

import numpy as np
import pytest

import pypto
from pypto.findings import KINDS
from pypto.ir.distributed_compiled_program import DistributedConfig
from pypto.runtime import RunConfig

PROGRAM = """\
import pypto.language as pl
import pypto.language.distributed as pld

@pl.jit.incore
def kernel(x: pl.Tensor, data: {window}, signal: pld.DistributedTensor, flat: pld.DistributedTensor):
    {in_kernel}
    return data

@pl.jit
def chip(x: pl.Tensor, data: pld.DistributedTensor, signal: pld.DistributedTensor, flat: pld.DistributedTensor):
    return kernel(x, data, signal, flat)

@pl.jit.host
def host(x: pl.Tensor):
    data_memory = pld.alloc_window_buffer(4096)
    signal_memory = pld.alloc_window_buffer(4096)
    data = pld.window(data_memory, [32, 32], dtype=pl.{dtype})
    signal = pld.window(signal_memory, [{signal}], dtype=pl.INT32)
    flat = pld.window(signal_memory, [32], dtype=pl.INT32)
    for r in pl.range(pld.world_size()):
        chip(x, data, signal, flat, device=r)
    {on_host}
"""
USUAL = {"window": "pld.DistributedTensor", "in_kernel": "pass", "on_host": "pass", "dtype": "FP32", "signal": "32, 1"}
NOTIFY = "pld.system.notify(signal, 0, [0, 0], 1, op=pld.NotifyOp.AtomicAdd)"
RING = 'pld.tensor.allreduce(data, signal, mode="ring"{})'


def findings(folder, ranks=2, **parts):
    script = folder / f"twin{len(list(folder.iterdir()))}.py"
    script.write_text(PROGRAM.format(**USUAL | parts), "utf-8")
    others = [kind for kind in KINDS if kind != "portability"]
    devices = DistributedConfig(device_ids=list(range(ranks)))
    config = RunConfig(portable=True, check_ignore=others, distributed_config=devices)
    try:
        runpy.run_path(str(script))["host"](np.ones((32, 32), np.float32), config=config)
    except pypto.CheckError as error:
        return error.findings
    return []


@pytest.mark.parametrize(
    ("words", "sound", "slip"),
    [
        ("as a window", {"in_kernel": "pld.tensor.put(data, 0, x)"}, {"window": "pl.Tensor"}),
        ("of INT32", {"in_kernel": "pld.tensor.allreduce(data, signal)", "dtype": "FP16"}, {"dtype": "INT32"}),
        ("of FP16 on the host", {"on_host": "pld.tensor.broadcast(data, flat, root=0)"}, {"dtype": "FP16"}),
        ("one axis", {"in_kernel": "pld.tensor.barrier(signal)"}, {"in_kernel": "pld.tensor.barrier(flat)"}),
        ("two axes", {"on_host": "pld.tensor.barrier(flat)"}, {"on_host": "pld.tensor.barrier(signal)"}),
        ("for a ring", {"on_host": RING.format(""), "signal": "3, 2"}, {"signal": "2, 2"}),
        ("only Sum", {"on_host": RING.format(""), "signal": "3, 2"}, {"on_host": RING.format(", op=pld.ReduceOp.Max")}),
        (
            "core_num",
            {"on_host": "pld.tensor.allreduce(data, core_num=2)"},
            {"in_kernel": "pld.tensor.allreduce(data, signal, core_num=2)"},
        ),
        (
            "in a loop",
            {"on_host": "for _ in pl.range(2): pld.tensor.allreduce(data, flat)"},
            {"on_host": "for _ in pl.range(2): pld.tensor.allreduce(data)"},
        ),
        ("over 16 ranks", {"on_host": "pld.tensor.barrier(flat)", "ranks": 16}, {"ranks": 17}),
        (
            "both chunk sizes",
            {"in_kernel": "pld.tensor.put(data, 0, x, pipeline=True, chunk_rows=8, chunk_cols=32)"},
            {"in_kernel": "pld.tensor.put(data, 0, x, pipeline=True, chunk_rows=8)"},
        ),
        (
            "source of an allgather",
            {"in_kernel": "pld.tensor.allgather(x, data, signal)"},
            {"in_kernel": "pld.tensor.allgather(data, data, signal)"},
        ),
        (
            "the cube runs this notify too",
            {"in_kernel": f"data[:, :] = pl.add(x[:, :], x[:, :]); {NOTIFY}"},
            {"in_kernel": f"data[:, :] = pl.add(pl.matmul(x[:, :], x[:, :]), x[:, :]); {NOTIFY}"},
        ),
    ],
)
def test_twins(tmp_path, words, sound, slip):
    assert findings(tmp_path, **sound) == []
    (finding,) = findings(tmp_path, **sound | slip)
    assert words in finding.message
