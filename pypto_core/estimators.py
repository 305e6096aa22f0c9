"""What a plugin provides so that a program's time on a chip can be estimated."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import attrs

from .backend import Backend, Executable, Target
from .nodes import Program
from .options import Option, ReportSection

WITHOUT_DATA = Option("without_data", False, "in an estimator's run: the tensors are only zeros, so no kernel need run")


@attrs.frozen(eq=False)
class Estimator:
    """From the hook `pypto_estimators`. `compiled.estimate` and `pypto estimate` use it.

    `load(target, lower)` may call `lower(backend)` for the program as any backend would get it. What it returns runs
    the program, as a backend's executable does, and puts the estimate into the `section` of its report. An estimate
    has `microseconds`, `as_json()`, and a text for people. With a `timeline()` too, which gives a
    `pypto.run_page.record.Timeline`, the run page shows it.
    """

    name: str
    load: Callable[[Target, Callable[[Backend], Program]], Executable]
    section: ReportSection[Any]
