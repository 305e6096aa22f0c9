"""One suite for every backend. `--backend` picks some; tox has an environment for each."""

import contextlib
import inspect
import os
import signal
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import pypto
from pypto import cli, ir
from pypto.runtime import RunConfig
from pypto_core import UnsupportedError

MARK = "# <- here"
collect_ignore = ["browser", "editor", "pytorch"]  # each runs when it is named, as its environment in tox does
NATIVE_FOLDERS = {"cpu_host", "cpu_kernels", "runtimes"}

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--backend", action="append", help="a backend to test (default: sim and cpu); may be repeated")


def pytest_configure(config):
    config.addinivalue_line("markers", "ascend_refuses(words): on ascend, it must be refused with these words")
    for name in ("PYPTO_BACKEND", "PYPTO_RUNTIME", "PYPTO_CHECK", "PYPTO_PASSES", "PYPTO_THREADS", "PYPTO_TRACE_DIR"):
        os.environ.pop(name, None)
    # A shell starts a background job with Ctrl-C ignored, and the tests that press it would never end.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if "PYPTO_TEST_SANITIZE" in os.environ:
        os.environ.pop("LD_PRELOAD", None)  # this process has the sanitizer; the C compiler must not
    os.environ.setdefault("PYPTO_ASCEND_RUN", "planned")
    scratch = tempfile.TemporaryDirectory(prefix="pypto-tests-")
    config.add_cleanup(scratch.cleanup)
    os.environ.setdefault("PYPTO_CACHE_DIR", str(config.rootpath / ".pytest_cache" / "pypto"))
    os.environ["PYPTO_PROG_BUILD_DIR"] = os.path.join(scratch.name, "build")


def pytest_generate_tests(metafunc):
    is_given = any("backend" in mark.args[0] for mark in metafunc.definition.iter_markers("parametrize"))
    if "backend" in metafunc.fixturenames and not is_given:
        metafunc.parametrize("backend", chosen_backends(metafunc.config))


def chosen_backends(config):
    return config.getoption("--backend") or ["sim", "cpu"]


def backend_of(item):
    return item.callspec.params.get("backend") if hasattr(item, "callspec") else None


def pytest_collection_modifyitems(config, items):
    """A test that takes no backend runs once: with `cpu` if it is about native code, and else with `sim`."""

    def is_wanted(item):
        if Path(__file__).parent not in item.path.parents:
            return True
        home = "cpu" if item.path.parent.name in NATIVE_FOLDERS else "sim"
        given = backend_of(item)
        if (home, given) == ("cpu", "ascend"):
            return False
        return (given if isinstance(given, str) else home) in chosen_backends(config)

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)


class OnlyAscendRefuses(Exception):
    """`ascend` refuses a program that `sim` compiles. It is no pypto.Error, so no test mistakes it for its own."""


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """A refusal is a skip only under the marker `ascend_refuses`, which fails the test once the refusal is gone."""
    marker = item.get_closest_marker("ascend_refuses")
    if marker is None or backend_of(item) != "ascend":
        return (yield)
    (words,) = marker.args
    try:
        yield
    except OnlyAscendRefuses as refusal:
        if words not in str(refusal):
            raise
        pytest.skip(f"not on the chip: {refusal}")
    pytest.fail(f"ascend no longer refuses this with {words!r}: remove the marker")


@pytest.fixture(params=["tensormap", "host-build-graph"])
def runtime(request):
    return request.param


def compiled_for(program, args, config):
    if isinstance(program, ir.Program):
        return ir.compile(program, backend=config.backend, runtime=config.runtime, platform=config.platform)
    return program.compile(*args, config=config)


def execute(program, args, **options):
    config = RunConfig(**options)
    try:
        compiled = compiled_for(program, args, config)
    except UnsupportedError as refusal:
        if config.backend != "ascend":
            raise
        # What every backend refuses is raised here, as it is.
        compiled_for(program, args, RunConfig(**options | {"backend": "sim"}))
        raise OnlyAscendRefuses(refusal.cause) from refusal
    return compiled.run(*args, config=config)


@pytest.fixture
def run(backend, runtime):
    """Compile a program or a jit function, run it once, and return its report."""
    return lambda program, *args, **more: execute(program, args, **{"backend": backend, "runtime": runtime, **more})


@pytest.fixture
def compute(backend):
    """As `run`, under one runtime only: for tests of what kernels compute."""
    return lambda program, *args, **more: execute(program, args, **{"backend": backend, **more})


@pytest.fixture
def run_checked(runtime):
    return lambda program, *args, **more: execute(program, args, **{"runtime": runtime, "check": True, **more})


@pytest.fixture
def rand():
    generator = np.random.default_rng(7)
    return lambda *shape: generator.standard_normal(shape).astype(np.float32)


@pytest.fixture
def rejected(request):
    """Expect a pypto.Error that holds the given words, and points at each line of the test that has the mark."""
    lines, first = inspect.getsourcelines(request.function)
    marked = [f"{Path(request.path).name}:{first + n}" for n, line in enumerate(lines) if MARK in line]

    @contextlib.contextmanager
    def expect(*words):
        with pytest.raises(pypto.Error) as caught:
            yield caught
        message = str(caught.value)
        assert marked or words
        for part in (*marked, *words):
            assert part.lower() in message.lower(), f"{part!r} is missing from:\n{message}"

    return expect


@pytest.fixture
def reported(rejected):
    """As `rejected`, and expect the checker's first finding to be of this kind."""

    @contextlib.contextmanager
    def expect(kind, *words):
        with rejected(*words) as caught:
            yield caught
        assert isinstance(caught.value, pypto.CheckError)
        assert caught.value.findings[0].kind == kind

    return expect


class Done(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    """Run the `pypto` command within this process, in `tmp_path`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", list(sys.argv))
    monkeypatch.setattr(sys, "path", list(sys.path))

    def call(*words):
        environment = dict(os.environ)
        try:
            status = cli.main([str(word) for word in words])
        except SystemExit as stop:
            status = stop.code
        finally:
            os.environ.clear()
            os.environ.update(environment)
        return Done(status, *capsys.readouterr())

    return call
