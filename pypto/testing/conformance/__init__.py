"""The conformance suite: small programs whose results NumPy gives, for a new backend or runtime to run."""

from __future__ import annotations

import importlib
import traceback
from collections.abc import Iterator
from typing import NamedTuple

from pypto_core import ConfigError, Error, installed

from ...host.config import RunConfig, settings_of
from .case import CASES, Case, Runner

PASSED, REFUSED, FAILED = "passed", "refused", "FAILED"


class Outcome(NamedTuple):
    """How one case went on one backend and runtime."""

    title: str
    verdict: str
    detail: str = ""


def _outcome(case: Case, backend: str, runtime: str) -> Outcome:
    title = f"{case.name} [{backend}, {runtime}]"
    try:
        case.check(Runner(backend, runtime))
    except case.may_refuse as refusal:
        return Outcome(title, REFUSED, refusal.cause)
    except (Error, AssertionError) as failure:
        return Outcome(title, FAILED, str(failure).strip())
    except Exception:
        return Outcome(title, FAILED, traceback.format_exc().strip())
    return Outcome(title, PASSED)


def outcomes(backend: str | None, runtime: str | None, only: str = "") -> Iterator[Outcome]:
    if not (backend or runtime):
        raise ConfigError("there is nothing to check", fix="name a backend, a runtime or both")
    settings_of(RunConfig(backend=backend or "sim", runtime=runtime or "tensormap", check=False, passes=()))
    for module in ("kernels", "tasks"):
        importlib.import_module(f"{__name__}.{module}")
    cases = [case for case in CASES if only in case.name and (backend or case.concerns_runtimes)]
    if not cases:
        raise ConfigError(f"no case has {only!r} in its name", fix=f"use one of: {', '.join(c.name for c in CASES)}")
    backends = [backend] if backend else [n for n in ("sim", "cpu") if not installed().backends[n].unavailable()]
    runtimes = [runtime] if runtime else ["tensormap", "host-build-graph"]
    for case in cases:
        for name in backends:
            for other in runtimes if case.concerns_runtimes else runtimes[:1]:
                yield _outcome(case, name, other)


def assert_conforms(*, backend: str | None = None, runtime: str | None = None) -> None:
    """Run the conformance suite on a backend under both standard runtimes, a runtime on `sim` and `cpu`, or a pair."""
    if failed := [outcome for outcome in outcomes(backend, runtime) if outcome.verdict == FAILED]:
        raise AssertionError("\n\n".join(f"{outcome.title}: {outcome.detail}" for outcome in failed))
