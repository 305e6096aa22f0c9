"""`profile=True`. No test depends on speed: output that sleeps gives a sure lower bound."""

import subprocess
import sys
import time

import attrs
import numpy as np
import pytest

import pypto
import pypto.language as pl
import pypto.language.distributed as pld
from pypto.ir.distributed_compiled_program import DistributedConfig
from pypto.runtime import RunConfig
from pypto_core import RunOptions, installed

CORE = pl.Level.CORE_GROUP
NAP = 0.05


class SlowOutput:
    """Makes the task that prints take at least `NAP`."""

    def write(self, text):
        time.sleep(NAP if "nap" in text else 0)

    def flush(self):
        pass


@pl.jit
def three_kernels(x, y):
    for row in pl.range(3):
        with pl.at(level=CORE, name_hint="rows"):
            y[row : row + 1, :] = x[row : row + 1, :]
    join = pl.system.task_dummy(deps=[])
    with pl.at(level=CORE, name_hint="naps", deps=[join]):
        pl.print("nap", 1)
    for block in pl.spmd(4, name_hint="meets"):
        pl.system.syncall()
        y[block : block + 1, :] = x[block : block + 1, :]


def tensors():
    return np.ones((4, 32), np.float32), np.zeros((4, 32), np.float32)


def check_times(report):
    counts = {name: (kernel.tasks, kernel.blocks) for name, kernel in report.kernel_times.items()}
    assert counts == {"rows": (3, 3), "naps": (1, 1), "meets": (1, 4)}
    assert all(task.seconds > 0 for task in report.tasks)
    assert report.tasks[3].name == "naps" and report.tasks[3].seconds >= NAP
    assert report.kernel_times["rows"].seconds == pytest.approx(sum(task.seconds for task in report.tasks[:3]))
    seconds = [kernel.seconds for kernel in report.kernel_times.values()]
    assert seconds == sorted(seconds, reverse=True)


def test_each_task_and_kernel_has_its_own_time(runtime, monkeypatch):
    compiled = three_kernels.compile(*tensors(), config=RunConfig(backend="cpu", runtime=runtime))
    monkeypatch.setattr(sys, "stdout", SlowOutput())
    started = time.perf_counter()
    report = compiled.run(*tensors(), config=RunConfig(profile=True))
    assert sum(task.seconds for task in report.tasks) <= time.perf_counter() - started  # printing keeps to one thread
    check_times(report)
    plain = compiled.run(*tensors())
    assert not plain.kernel_times and {task.seconds for task in plain.tasks} == {None}


def test_under_a_runtime_without_a_c_form(tmp_path, monkeypatch):
    compiled = three_kernels.compile(*tensors(), config=RunConfig(backend="cpu"))
    program = three_kernels.lower(*tensors(), config=RunConfig(backend="cpu"))
    target = attrs.evolve(
        compiled.settings.target, runtime=attrs.evolve(installed().runtimes["tensormap"], c_sources=())
    )
    target.backend.build(program, target, tmp_path)
    executable = target.backend.load(tmp_path, target, lambda: program)
    monkeypatch.setattr(sys, "stdout", SlowOutput())
    check_times(executable(tensors(), RunOptions.of({"profile": True}, report=True)))


@pl.jit.graph
def layer(x, y):
    for block in pl.spmd(4, name_hint="adds"):
        y[block : block + 1, :] = pl.add(y[block : block + 1, :], x[block : block + 1, :])


@pl.jit
def layers(x, y):
    for _ in pl.range(5):
        layer(x, y)


@pytest.mark.parametrize("threads", [1, 3])
def test_replayed_and_shared_tasks_are_timed(runtime, threads):
    config = RunConfig(backend="cpu", runtime=runtime, threads=threads, profile=True)
    x, y = tensors()
    report = layers.compile(x, y, config=config).run(x, y)
    assert (y == 5).all() and [task.seconds > 0 for task in report.tasks] == [True] * 5
    assert report.kernel_times["adds"][:2] == (5, 20)


def test_the_ranks_of_a_call_add_up():
    @pl.jit
    def chip(x: pl.Tensor, y: pl.InOut[pl.Tensor], signal: pl.InOut[pld.DistributedTensor]):
        with pl.at(level=CORE, name_hint="meets"):
            pld.tensor.barrier(signal)
            y[:] = x[:]

    @pl.jit.host
    def host(x: pl.Tensor, y: pl.InOut[pl.Tensor]):
        signal = pld.window(pld.alloc_window_buffer(64), [16], dtype=pl.INT32)
        for rank in pl.range(2):
            chip(x[rank], y[rank], signal, device=rank)

    x, y = (tensor.reshape(2, 2, 32) for tensor in tensors())
    config = RunConfig(backend="cpu", distributed_config=DistributedConfig(device_ids=[0, 1]), profile=True)
    report = host.compile(x, y, config=config).run(x, y)
    each = [own.kernel_times["meets"].seconds for _, _, own in report.dispatches]
    assert min(each) > 0 and report.kernel_times["meets"] == (2, 2, pytest.approx(sum(each)))


def test_a_plain_call_prints_its_table(capsys):
    layers(*tensors(), config=RunConfig(backend="cpu"))
    assert capsys.readouterr().err == ""
    layers(*tensors(), config=RunConfig(backend="cpu", profile=True))
    title, _, row = capsys.readouterr().err.splitlines()
    assert title.startswith("`layers`: ") and "measured on this CPU" in title
    assert row.split()[1:4] + row.split()[5:] == ["100.0%", "5", "20", "adds"]


def test_another_backend_says_that_it_has_no_effect(capsys):
    with pytest.warns(pypto.PyptoWarning, match="profile= .* has no effect on the sim backend"):
        layers(*tensors(), config=RunConfig(backend="sim", profile=True))
    assert capsys.readouterr().err == ""


SCRIPT = """\
import numpy as np
import pypto.language as pl

@pl.jit
def triple(x, y):
    for block in pl.spmd(2, name_hint="times_three"):
        y[block : block + 1, :] = pl.mul(x[block : block + 1, :], 3.0)

for _ in range(3):
    triple(np.ones((2, 32), np.float32), np.zeros((2, 32), np.float32))
raise SystemExit(3)
"""


def test_the_command_prints_one_table_for_all_runs_however_the_script_ends(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, "-m", "pypto", "run", "--profile", script], capture_output=True, text=True)
    title, _, row = done.stdout.splitlines()
    assert (done.returncode, done.stderr) == (3, "") and title.startswith("`triple`, 3 runs: ")
    assert row.split()[2:4] + row.split()[5:] == ["3", "6", "times_three"]
