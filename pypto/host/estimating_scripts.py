"""`pypto estimate`: the runs that a script makes, or else the program that it has compiled."""

from __future__ import annotations

import json
import numbers
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pypto_core import DYNAMIC, WITHOUT_DATA, ConfigError, ProgramError, Report, RunOptions, Value, warn

from .compiled_program import CompiledProgram
from .interception import Interceptor, intercepted
from .pages import page_on_failure, write_page_of_estimate
from .tensors import outline_of


class _Estimator(Interceptor):
    """Runs each program under the estimator, and writes what is known so far, in case the script then fails."""

    def __init__(self, folder: Path) -> None:
        self.estimates: list[dict[str, Any]] = []
        self.last_compiled: CompiledProgram | None = None
        self.samples: Mapping[str, Any] = {}
        self._file = folder / "estimate.json"

    def compiled(self, compiled: CompiledProgram) -> None:
        self.sampled(compiled, {})

    def sampled(self, compiled: CompiledProgram, samples: Mapping[str, Any]) -> None:
        self.last_compiled, self.samples = compiled, samples

    def run(self, compiled: CompiledProgram, execute: Any, args: Sequence[Any]) -> Report:
        return self.estimate(compiled, args, has_data=True)

    def estimate(self, compiled: CompiledProgram, args: Sequence[Any], *, has_data: bool) -> Report:
        options = RunOptions.of({WITHOUT_DATA.name: not has_data}, report=True)
        with page_on_failure(self._file.parent, compiled.program):
            estimate, report = compiled._estimating.run(args, options)
        title = f"run {len(self.estimates) + 1}" if has_data else "without data"
        print(f"{title}, `{compiled.program.name}`: {estimate}", flush=True)
        self.estimates.append({**estimate.as_json(), "has_data": has_data})
        try:
            self._file.parent.mkdir(parents=True, exist_ok=True)
            self._file.write_text(json.dumps(self.estimates, indent=2))
        except OSError as failure:
            raise ConfigError(f"cannot write {self._file}: {failure}", fix="name another directory") from None
        write_page_of_estimate(self._file.parent, compiled.program, estimate, has_data=has_data)
        return report


def _stand_in(param: Value, sample: Any) -> Any:
    """Zeros of a tensor's shape, or a scalar's sample. None if that is not known."""
    outline = outline_of(sample, param.dtype)
    if not param.is_tensor:
        return sample if isinstance(sample, numbers.Real) or outline is not None else None
    shape = param.shape if outline is None else outline.shape
    return None if DYNAMIC in shape else np.zeros(shape, param.dtype.numpy)


def _estimate_on_zeros(estimator: _Estimator, file: str, folder: Path) -> None:
    compiled, fix = estimator.last_compiled, "call the kernel in the script"
    if compiled is None:
        raise ProgramError(f"{file} ran no program", fix=fix)
    with page_on_failure(folder, compiled.program):
        _ = compiled._estimating  # its refusal comes first
    args = {param.name: _stand_in(param, estimator.samples.get(param.name)) for param in compiled.program.entry.params}
    if unknown := [name for name, arg in args.items() if arg is None]:
        raise ProgramError(f"{file} ran no program, and what it compiled does not tell `{unknown[0]}`", fix=fix)
    warn(
        f"{file} only compiles `{compiled.program.name}`, so this estimate takes every element to be 0; "
        "where lengths or indices in tensors steer the work, real data takes another time"
    )
    bound, _ = compiled._signature.bind(list(args.values()))
    estimator.estimate(compiled, bound, has_data=False)


def estimate_script(script: Callable[[], object], file: str, folder: Path) -> None:
    """Print an estimate of each run, and write its page and `estimate.json` to the folder."""
    estimator = _Estimator(folder)
    with intercepted(estimator):
        try:
            script()
        except SystemExit as end:
            if end.code:
                raise
    if not estimator.estimates:
        _estimate_on_zeros(estimator, file, folder)
