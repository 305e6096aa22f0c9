"""What the cases share."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import attrs
import numpy as np

from pypto_core import Array, Error, Program, Report

from ...host.compiled_program import compile
from ...host.config import RunConfig


@attrs.frozen
class Runner:
    """Runs a case's programs on the backend and the runtime under test."""

    backend: str
    runtime: str

    def __call__(self, program: Any, *args: Any) -> Report:
        """Compile a program or a jit function, whatever the environment says, and run it once."""
        options: dict[str, Any] = {"backend": self.backend, "runtime": self.runtime, "check": False, "passes": ()}
        if isinstance(program, Program):
            return compile(program, **options).run(*args)
        report: Report = program.compile(*args, config=RunConfig(**options)).run(*args)
        return report


Check = Callable[[Runner], None]


@attrs.frozen
class Case:
    """One check of the suite."""

    check: Check
    concerns_runtimes: bool
    may_refuse: tuple[type[Error], ...]
    """Errors that are as good as the right result, since a plugin need not offer what the case uses."""

    @property
    def name(self) -> str:
        return self.check.__name__


CASES: list[Case] = []


def case(*, concerns_runtimes: bool = False, may_refuse: tuple[type[Error], ...] = ()) -> Callable[[Check], None]:
    return lambda check: CASES.append(Case(check, concerns_runtimes, may_refuse))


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
def stops(code: str) -> Iterator[None]:
    """Expect the run to end with this kind of error, at a line of the case's program."""
    try:
        yield
    except Error as error:
        if error.code != code:
            raise
        line = error.span.excerpt() if error.span else ""
        if "# stops here" not in line:
            raise AssertionError(f"the error does not point at the line that fails: {error}") from None
    else:
        raise AssertionError(f"the run did not stop with the error `{code}`")
