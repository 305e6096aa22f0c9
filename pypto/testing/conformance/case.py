"""What the cases share."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import attrs
import numpy as np

from pypto_core import Array, Backend, Error, Program, Report, UnsupportedError, installed
from pypto_tasks.options import FABRIC

from ...host.compiled_program import compile
from ...host.config import RunConfig
from ...ranks.config import DistributedConfig


@attrs.frozen
class Runner:
    """Runs a case's programs on the backend, the runtime and the fabric under test."""

    backend: str
    runtime: str
    fabric: str = FABRIC.default

    def _options(self) -> dict[str, Any]:
        return {"backend": self.backend, "runtime": self.runtime, "check": False, "passes": ()}

    def __call__(self, program: Any, *args: Any) -> Report:
        """Compile a program or a jit function, whatever the environment says, and run it once."""
        options = self._options()
        if isinstance(program, Program):
            return compile(program, **options).run(*args)
        report: Report = program.compile(*args, config=RunConfig(**options)).run(*args)
        return report

    def on_ranks(self, count: int, host: Any, *args: Any) -> Any:
        """Compile a `@pl.jit.host` function for so many ranks."""
        kind = type(installed().backends[self.backend])
        if kind.engine is Backend.engine and kind.own_fabric is Backend.own_fabric:
            # Before it meets primitives that its author may never have seen.
            raise UnsupportedError(f"the {self.backend} backend has no engine for several ranks")
        ranks = DistributedConfig(device_ids=range(count))
        return host.compile(*args, config=RunConfig(**self._options(), fabric=self.fabric, distributed_config=ranks))


Check = Callable[[Runner], None]


@attrs.frozen
class Case:
    """One check of the suite."""

    check: Check
    concerns_runtimes: bool
    concerns_fabrics: bool
    may_refuse: tuple[type[Error], ...]
    """Errors that are as good as the right result, since a plugin need not offer what the case uses."""

    @property
    def name(self) -> str:
        return self.check.__name__


CASES: list[Case] = []


def case(
    *, concerns_runtimes: bool = False, concerns_fabrics: bool = False, may_refuse: tuple[type[Error], ...] = ()
) -> Callable[[Check], None]:
    return lambda check: CASES.append(Case(check, concerns_runtimes, concerns_fabrics, may_refuse))


def whole_numbers(*shape: int, dtype: Any = np.float32) -> Array:
    """Small and whole, so that sums are exact in any order."""
    return np.random.default_rng(shape).integers(-9, 10, shape).astype(dtype)


def unwritten(*shape: int, dtype: Any = np.float32) -> Array:
    return np.full(shape, -77, dtype)


def expect(actual: Any, expected: Any, *, tolerance: float = 0) -> None:
    if tolerance:
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
    else:
        np.testing.assert_array_equal(actual, expected)


@contextlib.contextmanager
def stops(code: str, *words: str) -> Iterator[None]:
    """Expect the run to end with this kind of error, with these words, at a line of the case's program."""
    try:
        yield
    except Error as error:
        if error.code != code:
            raise
        line = error.span.excerpt() if error.span else ""
        if "# stops here" not in line:
            raise AssertionError(f"the error does not point at the line that fails: {error}") from None
        if missing := [text for text in words if text not in str(error)]:
            raise AssertionError(f"the error does not say {missing[0]!r}: {error}") from None
    else:
        raise AssertionError(f"the run did not stop with the error `{code}`")
