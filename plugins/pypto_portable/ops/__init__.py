"""The rules about what a program computes, which read its IR before any pass."""

from __future__ import annotations

from collections.abc import Iterator

from pypto.findings import Finding

from . import alignment, barriers, dtypes, orchestration, ranks, scratch, shapes, splits, stores, values
from .kernels import Kernel
from .uses import RULES, Use

# Importing a module registers its rules.
__all__ = [
    "alignment",
    "dtypes",
    "findings_of_kernel",
    "findings_of_use",
    "orchestration",
    "ranks",
    "scratch",
    "shapes",
    "values",
]


def findings_of_use(use: Use) -> Iterator[Finding]:
    for rule in RULES.get(use.op.name, ()):
        if problem := rule(use):
            yield problem.at(use.op.span)


def findings_of_kernel(kernel: Kernel) -> Iterator[Finding]:
    yield from barriers.unfilled(kernel)
    yield from splits.unsplittable(kernel)
    yield from splits.misplaced(kernel)
    yield from splits.narrow_halves(kernel)
    yield from stores.mixed(kernel)
    yield from ranks.doubled_notifies(kernel)
