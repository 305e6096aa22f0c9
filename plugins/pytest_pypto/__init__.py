"""A pytest plugin for users' tests. It does nothing, and imports nothing of ours, until it is asked."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("pypto")
    group.addoption("--pypto-check", action="store_true", help="run every PyPTO program under the checker")
    for noun in ("backend", "runtime"):
        summary = f"a {noun} for the pypto_config fixture (default: all that work here); may be repeated"
        group.addoption(f"--pypto-{noun}", action="append", metavar="NAME", help=summary)


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("--pypto-check"):
        environment = pytest.MonkeyPatch()
        environment.setenv("PYPTO_CHECK", "1")
        config.add_cleanup(environment.undo)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "pypto_config" not in metafunc.fixturenames:
        return
    from pypto_core import installed

    registry, option = installed(), metafunc.config.getoption
    is_checked = option("--pypto-check")
    backends = option("--pypto-backend") or [
        name
        for name, backend in registry.backends.items()
        if backend.runs_on_host and (backend.can_check or not is_checked) and not backend.unavailable()
    ]
    pairs = [(backend, runtime) for backend in backends for runtime in option("--pypto-runtime") or registry.runtimes]
    metafunc.parametrize("pypto_config", pairs, ids="-".join, indirect=True)


@pytest.fixture
def pypto_config(request: pytest.FixtureRequest) -> Iterator[Any]:
    """Runs the test once per backend and runtime, which become the defaults. Its value is a `RunConfig` of them."""
    from pypto.runtime import RunConfig

    backend, runtime = request.param
    with pytest.MonkeyPatch.context() as environment:
        environment.setenv("PYPTO_BACKEND", backend)
        environment.setenv("PYPTO_RUNTIME", runtime)
        yield RunConfig(backend=backend, runtime=runtime)
