"""Costs that must grow no faster than the job, told by counts and not by clocks."""

import importlib.util

import numpy as np
import pytest

import pypto.language as pl
from pypto.runtime import RunConfig

CORE = pl.Level.CORE_GROUP


@pytest.mark.parametrize("backend", ["cpu"])
def test_the_c_for_many_live_loads_is_linear(backend, tmp_path, monkeypatch):
    count = 60
    lines = [f"t{i} = y[{i}:{i + 1}, :]" for i in range(count)] + [
        f"y[{i + 1}:{i + 2}, :] = t{i}" for i in range(count)
    ]
    head = "import pypto.language as pl\n@pl.jit\ndef shift(y):\n    with pl.at(level=pl.Level.CORE_GROUP):\n"
    (tmp_path / "loads.py").write_text(head + "".join(f"        {line}\n" for line in lines))
    spec = importlib.util.spec_from_file_location("loads", tmp_path / "loads.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)

    y = np.arange((count + 1) * 8, dtype=np.float32).reshape(-1, 8)
    expected = np.vstack([y[:1], y[:-1]])
    compiled = module.shift.compile(y, config=RunConfig(backend=backend))
    compiled(y)
    assert np.array_equal(y, expected)
    text = "".join(file.read_text() for file in compiled.output_dir.rglob("program*.c"))
    assert 0 < text.count("pt_protect(") + text.count("pt_detach(") <= 2 * count


def test_tasks_that_wait_for_a_whole_loop_share_their_edges(run_checked):
    @pl.jit
    def relay(y):
        t = pl.create_tensor(y.shape, pl.FP32)
        for i in pl.parallel(50):
            with pl.at(level=CORE):
                t[i, 0] = i
        for i in pl.parallel(50):
            with pl.at(level=CORE):
                y[i, 0] = t[i, 0]

    readers = run_checked(relay, np.zeros((50, 16), np.float32)).tasks[50:]
    assert readers[0].deps == tuple(range(50))
    assert len({id(task.deps) for task in readers}) == 1


@pytest.mark.parametrize("way", ["sum", "product", "cast"])
def test_no_op_makes_a_tile_past_the_limit(compute, rejected, way):
    @pl.jit
    def large(row, column):
        with pl.at(level=CORE):
            if way == "cast":
                tile = pl.cast(pl.full([1 << 14, 1 << 14], pl.INT8, 1), pl.FP32)
            else:
                tile = row + column if way == "sum" else pl.matmul(column, row)
            row[:] = pl.col_sum(tile)

    with rejected("256 MiB", "test_growth.py"):
        compute(large, np.zeros((1, 1 << 14), np.float32), np.zeros((1 << 14, 1), np.float32))
