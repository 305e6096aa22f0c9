"""The `mpi` fabric, with real processes on this machine. The extra `test` brings MPICH."""

import contextlib
import os
import signal
import subprocess
import sys
import sysconfig
import time
from pathlib import Path
from shutil import which

import pytest

from pypto import cli

HERE = Path(__file__).parent
SCRIPTS = sysconfig.get_path("scripts")
PYPTO = Path(SCRIPTS, "pypto")
"""`python -m pypto` would take the checkout in place of what is installed."""
PYPTO_RUN = (PYPTO, "run", "--fabric", "mpi")
OVER_TCP = {"MPIR_CVAR_NOLOCAL": "1", "MPIR_CVAR_CH4_NETMOD": "ofi", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo"}
"""Without these, MPICH uses shared memory wherever it can, even between network namespaces."""
AS_TWO_MACHINES = {"MPIR_CVAR_NUM_CLIQUES": "2"}

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these tests read /proc")


@contextlib.contextmanager
def started(*words, **variables):
    """`mpiexec`, which ends its processes when it is ended itself."""
    mpiexec = which("mpiexec", path=SCRIPTS) or "mpiexec"
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([mpiexec, *map(str, words)], env=os.environ | variables, text=True, **pipes) as job:
        try:
            yield job
        finally:
            job.terminate()


def outcome(*words, **variables):
    with started(*words, **variables) as job:
        output, _ = job.communicate(timeout=300)
    return job.returncode, output


def assert_passes_inside(processes, backend, selection="", **variables):
    arguments = ("--", "--backend", backend, "-k", selection)
    status, output = outcome("-n", processes, *PYPTO_RUN, HERE / "inside_a_job.py", *arguments, **variables)
    assert (status, " passed" in output) == (0, True), output


@pytest.fixture
def on_cpu(backend):
    """For what no backend changes, or what only `cpu` does."""
    if backend != "cpu":
        pytest.skip("once is enough")


@pytest.fixture
def on_this_cpu(backend):
    if backend == "ascend":
        pytest.skip("its own devices are the ranks")
    return backend


def test_two_processes(on_this_cpu):
    assert_passes_inside(2, on_this_cpu)


def test_two_processes_over_tcp(on_this_cpu):
    assert_passes_inside(2, on_this_cpu, "over_tcp or conforms", **OVER_TCP)


def test_neighbours_that_share_memory_and_a_process_that_does_not(on_cpu):
    assert_passes_inside(3, "cpu", "conforms or any_number", **AS_TWO_MACHINES)


def ending(how, backend="sim"):
    return (*PYPTO_RUN, "--backend", backend, HERE / "ending.py", how)


@pytest.mark.parametrize(("processes", "how", "expected"), [(1, "well", 0), (3, "exit", 3), (2, "raise", 1)])
def test_the_job_has_the_status_of_the_script_which_runs_once(processes, how, expected):
    status, output = outcome("-n", processes, *ending(how))
    assert status == expected, output
    if how == "raise":
        assert output.count('KeyError: "the script\'s own"') == 1
        assert "pypto_fabric_mpi" not in output
    else:
        assert (output.count("result 1.0 1.0\n"), "rror" in output) == (1, False)


def descendants(pid):
    files = Path(f"/proc/{pid}/task").glob("*/children")
    children = [int(word) for file in files for word in file.read_text().split()]
    return [*children, *(later for child in children for later in descendants(child))]


def is_running(pid):
    try:
        return "State:\tZ" not in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return False


def process_of(rank, pids):
    return next(pid for pid in pids if f"\0PMI_RANK={rank}\0".encode() in Path(f"/proc/{pid}/environ").read_bytes())


@pytest.mark.parametrize("victim", ["ctrl-c", 0, 1])
def test_ctrl_c_or_a_killed_process_ends_the_job_and_leaves_nothing(on_this_cpu, victim):
    with started("-n", 2, *ending("never", on_this_cpu)) as job:
        assert job.stdout.readline() == "result 1.0 1.0\n"
        assert {job.stdout.readline(), job.stdout.readline()} == {"counting: 0\n", "counting: 1\n"}
        processes = descendants(job.pid)
        if victim == "ctrl-c":
            job.send_signal(signal.SIGINT)
        else:
            os.kill(process_of(victim, processes), signal.SIGKILL)
        output, _ = job.communicate(timeout=60)
    assert job.returncode == (130 if victim == "ctrl-c" else signal.SIGKILL), output
    deadline = time.monotonic() + 30
    while any(map(is_running, processes)):
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_python_under_mpiexec_is_shown_the_right_command():
    status, output = outcome("-n", 2, sys.executable, HERE / "ending.py", PYPTO_FABRIC="mpi", PYPTO_BACKEND="sim")
    assert status != 0
    assert "mpiexec -n 2 pypto run --fabric mpi script.py" in output


def test_a_missing_mpi4py_is_named(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    monkeypatch.setenv("PYPTO_FABRIC", "mpi")
    assert cli.main(["run", str(HERE / "ending.py")]) == 1
    assert "mpi4py is missing: install pypto-sdk with the extra [mpi]" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("variable", "value", "words"),
    [("MPI4PY_LIBMPI", "no-such-library.so", "pip install mpich"), ("OMPI_COMM_WORLD_SIZE", "2", "stands alone")],
)
def test_a_missing_mpi_or_the_launcher_of_another_is_named(variable, value, words):
    done = subprocess.run(ending("well"), env=os.environ | {variable: value}, capture_output=True, text=True)
    assert (done.returncode, done.stdout, words in done.stderr, "Traceback" in done.stderr) == (1, "", True, False)


PLUGIN = """\
from pypto_core import Pass, Stage, hookimpl
PYPTO_API_VERSION = 1
@hookimpl
def pypto_passes():
    return [Pass("Mine", lambda program, target: program, Stage.OPTIMIZE)]
"""


def site_with_plugin(folder, source):
    (info := folder / "acme_mine-1.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: acme-mine\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[pypto]\nmine = acme_mine\n")
    (folder / "acme_mine.py").write_text(source)
    return folder


@pytest.mark.parametrize(
    ("there", "words"),
    [(None, "plugins that only process 0 has: acme_mine"), (PLUGIN + "# newer\n", "has another version of acme_mine")],
    ids=["lacking", "newer"],
)
def test_a_process_with_other_software_is_named(tmp_path, there, words):
    sites = site_with_plugin(tmp_path / "a", PLUGIN), site_with_plugin(tmp_path / "b", there) if there else tmp_path
    first, second = (("-n", 1, "-env", "PYTHONPATH", site, *ending("well"), "--passes", "Mine") for site in sites)
    status, output = outcome(*first, ":", *second)
    assert (status, words in output, "process 1 (on " in output, "Traceback" in output) == (1, True, True, False), (
        output
    )


def test_its_option_says_that_it_has_no_effect_on_another_fabric():
    command = [PYPTO, "run", "--backend", "sim", "--mpi-shared-memory", "0", HERE / "ending.py"]
    done = subprocess.run([*command, "well"], capture_output=True, text=True, check=True)
    assert "mpi_shared_memory= (PYPTO_MPI_SHARED_MEMORY, --mpi-shared-memory) has no effect" in done.stderr
