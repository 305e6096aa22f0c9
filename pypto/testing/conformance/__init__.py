"""The conformance suite: small programs whose results NumPy gives, for a new backend, runtime or fabric to run."""

from __future__ import annotations

import importlib
import traceback
from collections.abc import Iterator
from typing import NamedTuple

import attrs

from pypto_core import ConfigError, Error, installed
from pypto_tasks.options import FABRIC

from ...host.config import RunConfig, settings_of
from ...ranks.calls import launched
from .case import CASES, Case, Runner

PASSED, REFUSED, FAILED = "passed", "refused", "FAILED"


class Outcome(NamedTuple):
    """How one case went on one backend, runtime and fabric."""

    title: str
    verdict: str
    detail: str = ""


def _outcome(case: Case, runner: Runner) -> Outcome:
    names = [runner.backend, runner.runtime, *([runner.fabric] if case.concerns_fabrics else [])]
    title = f"{case.name} [{', '.join(names)}]"
    try:
        case.check(runner)
    except case.may_refuse as refusal:
        local = attrs.evolve(runner, fabric=FABRIC.default)
        is_the_fabrics = runner != local and _outcome(case, local).verdict != REFUSED
        return Outcome(title, FAILED if is_the_fabrics else REFUSED, refusal.cause)
    except (Error, AssertionError) as failure:
        return Outcome(title, FAILED, str(failure).strip())
    except Exception:
        return Outcome(title, FAILED, traceback.format_exc().strip())
    return Outcome(title, PASSED)


def _concerned(backend: str | None, fabric: str | None) -> list[Case]:
    for module in ("kernels", "tasks", "ranks"):
        importlib.import_module(f"{__name__}.{module}")
    if fabric:
        return [case for case in CASES if case.concerns_fabrics]
    return [case for case in CASES if backend or case.concerns_runtimes]


def outcomes(backend: str | None, runtime: str | None, only: str = "", fabric: str | None = None) -> Iterator[Outcome]:
    if not (backend or runtime or fabric):
        raise ConfigError("there is nothing to check", fix="name a backend, a runtime or a fabric")
    settings_of(RunConfig(backend=backend or "sim", runtime=runtime or "tensormap", check=False, passes=()))
    concerned = _concerned(backend, fabric)
    cases = [case for case in concerned if only in case.name]
    if not cases:
        names = ", ".join(case.name for case in concerned)
        raise ConfigError(f"no case has {only!r} in its name", fix=f"use one of: {names}")
    backends = [backend] if backend else [n for n in ("sim", "cpu") if not installed().backends[n].unavailable()]
    runtimes = [runtime] if runtime else ["tensormap", "host-build-graph"]
    for case in cases:
        for name in backends:
            for other in runtimes if case.concerns_runtimes else runtimes[:1]:
                yield _outcome(case, Runner(name, other, fabric or FABRIC.default))


def assert_conforms(*, backend: str | None = None, runtime: str | None = None, fabric: str | None = None) -> None:
    """Run the conformance suite on a backend under both standard runtimes, or a runtime or a fabric on `sim` and `cpu`.

    Name several to check just that combination. A fabric is launched as by `pypto run`.
    """

    def check() -> None:
        if failed := [outcome for outcome in outcomes(backend, runtime, fabric=fabric) if outcome.verdict == FAILED]:
            raise AssertionError("\n\n".join(f"{outcome.title}: {outcome.detail}" for outcome in failed))

    launched(fabric, check)
