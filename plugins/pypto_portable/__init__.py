"""`portable=True`: reports what runs here, and is refused or miscomputed by upstream's compiler.

Every rule states a fact about the commit that `docs/compatibility.md` pins, and stays silent where it cannot tell.
`source` holds the rules about how a program is written, and `ops` those about what it computes.
"""

from __future__ import annotations

from typing import Any

from pypto.findings import CHECK, Finding
from pypto_core import Check, Option, Program, Report, Target, hookimpl

PYPTO_API_VERSION = 1

PORTABLE = Option("portable", False, "report what upstream's compiler refuses or gets wrong", implies=CHECK)


def _of_program(program: Program, target: Target) -> list[Finding]:
    from .inspection import findings_of

    return findings_of(program, target)


def _of_run(program: Program, target: Target, report: Report) -> list[Finding]:
    from .ops.orchestration import crowded_tasks
    from .ops.ranks import crowded_collectives

    return [*crowded_tasks(program, target, report), *crowded_collectives(program, report)]


@hookimpl
def pypto_options() -> list[Option[Any]]:
    return [PORTABLE]


@hookimpl
def pypto_checks() -> list[Check]:
    return [Check("portable", PORTABLE, _of_program, _of_run)]
