"""Runs `stress.c` on both C runtimes. PYPTO_TEST_SANITIZE names sanitizers: "address,undefined" or "thread"."""

import os
import subprocess
from pathlib import Path

import pytest

import pypto_tasks
from pypto_backend_cpu.toolchain import compiler
from pypto_core.plugins import installed

SANITIZE = os.environ.get("PYPTO_TEST_SANITIZE")


@pytest.mark.parametrize("runtime", ["tensormap", "host-build-graph"])
def test_threads_give_the_program_order_result_and_strands_meet(runtime, tmp_path):
    sources = [
        Path(__file__).with_name("stress.c"),
        *pypto_tasks.C_DIR.glob("*.c"),
        *installed().runtimes[runtime].c_sources,
    ]
    flags = ["-O1", "-g", f"-fsanitize={SANITIZE}", "-fno-sanitize-recover=all"] if SANITIZE else []
    program = tmp_path / "stress"
    subprocess.run(
        [*compiler().command, "-D_GNU_SOURCE", "-pthread", *flags, f"-I{pypto_tasks.C_DIR}", *sources, "-o", program],
        check=True,
    )
    done = subprocess.run([program], capture_output=True, text=True, timeout=240)
    assert (done.stdout, done.returncode) == ("ok\n", 0), done.stderr
