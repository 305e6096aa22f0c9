"""The C compiler runs beside the script, and ends with it, however that ends."""

import os
import signal
import time
from pathlib import Path

import pytest

from pypto_backend_cpu.background import Job

COMPILED = """
import os, signal, sys, time
import numpy as np
import pypto.language as pl
from pypto.host import building
from pypto_backend_cpu import toolchain

@pl.jit
def scale(x: pl.Tensor, y: pl.Out[pl.Tensor]):
    with pl.at(level=pl.Level.CORE_GROUP):
        y[:] = x * 3.0

x, y = np.ones((2, 4, 8), np.float32)
if "ENDLESS" in os.environ:
    endless = ["sh", "-c", 'echo $$ > "$0.new" && mv "$0.new" "$0" && exec sleep 100', os.environ["ENDLESS"]]
    toolchain.Compiler.compiling = lambda *args, **keywords: endless
compiled = scale.compile(x, y)
while "ENDLESS" in os.environ and not os.path.exists(os.environ["ENDLESS"]):
    time.sleep(0.01)
"""


def eventually(holds):
    deadline = time.monotonic() + 30
    while not holds() and time.monotonic() < deadline:
        time.sleep(0.01)
    return holds()


def has_ended(process):
    """Whoever adopts an orphan may leave it a zombie."""
    try:
        os.kill(process, 0)
        return Path(f"/proc/{process}/stat").read_text().split()[2] == "Z"
    except (ProcessLookupError, FileNotFoundError):
        return True


@pytest.mark.parametrize(
    "ending",
    [
        "os.kill(os.getpid(), signal.SIGKILL)",
        "os._exit(0)",
        "raise KeyboardInterrupt",
        "signal.signal(signal.SIGALRM, signal.default_int_handler); signal.setitimer(0, 0.1); compiled(x, y)",
        "signal.signal(signal.SIGALRM, signal.default_int_handler); signal.setitimer(0, 0.3)  # during the exit",
        "if not os.fork():\n    os.close(1); os.close(2); open('child', 'w').write(str(os.getpid())); time.sleep(100)\nos._exit(0)",  # noqa: E501
    ],
)
def test_no_compiler_outlives_its_process(ending, output_of, tmp_path):
    (scratch := tmp_path / "temporary").mkdir()
    output_of(COMPILED + ending, PYPTO_BACKEND="cpu", ENDLESS=str(tmp_path / "compiler"), TMPDIR=str(scratch))
    try:
        assert eventually(lambda: has_ended(int((tmp_path / "compiler").read_text())))
        assert eventually(lambda: not any(scratch.iterdir()))
        assert not list(tmp_path.glob("cache/programs/*/cpu.json"))
    finally:
        if "fork" in ending and eventually(lambda: (tmp_path / "child").exists() and (tmp_path / "child").read_text()):
            os.kill(int((tmp_path / "child").read_text()), signal.SIGKILL)


def test_forks_interrupts_and_scripts_that_only_compile(output_of, tmp_path):
    stats = "import pypto; print(pypto.cache_stats().ready_hits, pypto.cache_stats().misses)\n"
    assert output_of(COMPILED + stats, PYPTO_BACKEND="cpu") == "0 1"
    assert output_of(COMPILED + stats, PYPTO_BACKEND="cpu") == "1 0"

    forking = """
assert building._unfinished
child = os.fork()
compiled(x, y)
print(y.sum(), flush=True)
if child:
    print(os.waitpid(child, 0)[1])
"""
    assert output_of(COMPILED.replace("3.0", "4.0") + forking, PYPTO_BACKEND="cpu").split() == ["128.0", "128.0", "0"]

    interrupted = """
from pypto_backend_cpu.background import Job
def press_ctrl_c(job):
    Job.wait = wait
    raise KeyboardInterrupt
wait, Job.wait = Job.wait, press_ctrl_c
try:
    compiled(x, y)
except KeyboardInterrupt:
    print(y.sum())
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
compiled(x, y)
print(y.sum())
"""
    assert output_of(COMPILED.replace("3.0", "5.0") + interrupted, PYPTO_BACKEND="cpu").split() == ["32.0", "160.0"]


def test_commands_run_once_and_a_failure_ends_the_job(tmp_path):
    log = tmp_path / 'it\'s a "log" $HOME'

    def note(word):
        return ["sh", "-c", 'echo "$0" >> "$1"', word, log]

    job = Job()
    job.start([note(f"a {n}") for n in range(9)], [["sh", "-c", "echo why >&2; exit 3"]], [note("never")])
    assert job.wait() == (3, "why\n")
    job.close()
    assert sorted(log.read_text().splitlines()) == [f"a {n}" for n in range(9)]
    assert not job.folder.exists()
