"""The decorator, and the function that it makes."""

from __future__ import annotations

import copy
import functools
import hashlib
import inspect
import itertools
import json
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from pypto_core import ConfigError, Error
from pypto_core.forking import Lock

from .. import cache
from ..host import lowering
from ..host.compiled_program import CompiledProgram, checked_config
from ..host.config import RunConfig, Settings, settings_of
from ..host.interception import ACTIVE
from ..host.options import Choices
from ..host.tensors import ArgumentError, outline_of
from ..jit import JITFunction
from ..language.parser.assembly import Assembly
from ..tracebacks import user_facing
from .trials import Trial, check_fits, measured_microseconds, why

MAX_CHOICES = 4096
_RESULTS = "trials.json"

Choice = Mapping[str, Any]
Method = Literal["time", "estimate"]


@user_facing
def autotune(
    configs: Sequence[Choice] | Mapping[str, Sequence[Any]], key: Sequence[str] = (), *, by: Method | None = None
) -> Callable[[JITFunction], Autotuner]:
    """Put it above `@pl.jit`, and leave the tuned parameters out of each call.

    `configs` lists the choices, each a dict of values by parameter. One dict of lists stands for all combinations.
    It tunes again for other shapes, dtypes or constants, and for other values of the scalars that `key` names.
    It goes `by` the measured "time" on this CPU, or by the "estimate" for the chip: by default, as the backend does.
    """
    if by not in (None, "time", "estimate"):
        raise ConfigError(f"by= is {by!r}", fix='use "time" or "estimate"')
    choices = _listed(configs)
    return user_facing(lambda function: Autotuner(function, choices, tuple(key), by))


def _listed(configs: Any) -> list[Choice]:
    if isinstance(configs, Mapping) and all(isinstance(values, list | tuple | range) for values in configs.values()):
        combinations = itertools.islice(itertools.product(*configs.values()), MAX_CHOICES + 1)
        configs = [dict(zip(configs, values, strict=True)) for values in combinations]
    is_list = isinstance(configs, list | tuple) and all(isinstance(choice, Mapping) for choice in configs)
    if not (is_list and 0 < len(configs) <= MAX_CHOICES and all(c and c.keys() == configs[0].keys() for c in configs)):
        raise ConfigError(
            f"configs must give 1 to {MAX_CHOICES} choices, all for the same parameters",
            fix='write [{"TILE": 32}, {"TILE": 64}], or {"TILE": [32, 64]}',
        )
    return [dict(choice) for choice in configs]


class Autotuner:
    """A jit function whose tuned parameters are filled in. `trials` and `best` tell of the latest call."""

    def __init__(
        self, function: JITFunction, choices: Sequence[Choice], key: tuple[str, ...], by: Method | None
    ) -> None:
        if not isinstance(function, JITFunction):
            raise ConfigError("only a jit function can be tuned", fix="put @pypto.autotune(...) above @pl.jit")
        functools.update_wrapper(self, function, updated=())
        self.function, self._choices, self._key, self._by = function, choices, key, by
        self.trials: Sequence[Trial] = ()
        self._known: dict[Hashable, Sequence[Trial]] = {}
        self._lock = Lock()
        annotations = Assembly().annotations(function.source)
        self._constants = {name for name, known in annotations.items() if known and known.is_constexpr}
        for name in choices[0].keys() - self._constants:
            fix = "annotate that parameter with pl.constexpr"
            raise ConfigError(f"`{function.source.name}` has no pl.constexpr `{name}` to tune", fix=fix)
        for name in set(key) - annotations.keys():
            raise ConfigError(f"`{function.source.name}` has no parameter `{name}`", fix="name parameters in key=")
        function._builds.tuned.update(choices[0])
        signature = inspect.signature(function)
        others = [parameter for name, parameter in signature.parameters.items() if name not in choices[0]]
        self.__signature__ = signature.replace(parameters=others)

    @property
    def best(self) -> Choice | None:
        timed = [trial for trial in self.trials if trial.microseconds is not None]
        return min(timed, key=lambda trial: trial.microseconds or 0).choice if timed else None

    @user_facing
    def __call__(self, *args: Any, config: RunConfig | None = None, **keywords: Any) -> Any:
        """Tune if need be, and run with the best choice. Every argument must be given."""
        return self.function(**self._with_best(args, keywords, checked_config(config)), config=config)

    @user_facing
    def compile(self, *args: Any, config: RunConfig | None = None, **keywords: Any) -> CompiledProgram:
        """Tune if need be, on these arguments, and compile with the best choice."""
        return self.function.compile(**self._with_best(args, keywords, checked_config(config)), config=config)

    def _with_best(self, args: Sequence[Any], keywords: dict[str, Any], config: RunConfig) -> dict[str, Any]:
        try:
            bound = self.__signature__.bind(*args, **keywords)
        except TypeError as problem:
            fix = f"call it with {', '.join(self.__signature__.parameters)}: the tuner gives the rest"
            raise ArgumentError(f"`{self.function.source.name}`: {problem}", fix=fix) from None
        bound.apply_defaults()
        named, settings = bound.arguments, settings_of(config)
        case = (tuple([self._outline(name, item) for name, item in named.items()]), settings, Choices(config).of_run())
        with self._lock:
            if case not in self._known:
                self._known[case] = self._remembered(named, config, settings, repr(case[::2]))
            self.trials = self._known[case]
            assert self.best is not None
            return {**named, **self.best}

    def _outline(self, name: str, item: Any) -> Hashable:
        if (array := outline_of(item)) is not None and array.ndim:
            return array.shape, array.dtype.name
        return repr(item) if name in self._key or name in self._constants else None

    def _remembered(self, named: dict[str, Any], config: RunConfig, settings: Settings, case: str) -> list[Trial]:
        """The key on disk covers the program of every choice, and all that a compilation's own key does."""
        by = self._by or ("time" if settings.target.backend.runs_on_host else "estimate")
        if by == "time" and not settings.target.backend.runs_on_host:
            raise ConfigError(f"runs on {settings.backend} cannot be timed", fix='tune with by="estimate"')
        keys = [self._key_of(named, choice, settings) for choice in self._choices]
        key = hashlib.sha256(ascii(("autotune", by, case, keys)).encode()).hexdigest()[:40]

        def tune(directory: Path) -> None:
            (directory / _RESULTS).write_text(json.dumps([trial[1:] for trial in self._tried(named, config, by)]))

        results = json.loads((cache.entry(key, tune) / _RESULTS).read_bytes())
        return [Trial(choice, *result) for choice, result in zip(self._choices, results, strict=True)]

    def _key_of(self, named: dict[str, Any], choice: Choice, settings: Settings) -> str:
        try:
            return lowering.cache_key(self.function.parse(**named, **choice), settings)
        except ArgumentError:
            raise
        except Error as error:
            return why(error)

    def _tried(self, named: dict[str, Any], config: RunConfig, by: Method) -> list[Trial]:
        name, trials = self.function.source.name, []
        quiet = copy.copy(config)
        quiet.save_kernels, quiet.save_kernels_dir, quiet.dump_passes = False, None, False
        if by == "estimate":
            quiet.backend = "sim"  # which builds nothing
        # To the `pypto` command, trials are no runs of the script's.
        interceptors, ACTIVE[:] = list(ACTIVE), []
        try:
            for number, choice in enumerate(self._choices, 1):
                trials.append(self._trial(named, choice, quiet, by))
                print(f"tuning `{name}` by {by}, {number} of {len(self._choices)}: {trials[-1]}", file=sys.stderr)
        finally:
            ACTIVE[:] = interceptors
        if all(trial.problem for trial in trials):
            notes = [(None, f"  {trial}") for trial in trials[:5]]
            raise ConfigError(f"no choice for `{name}` works", related=notes, fix="mend that, or add other choices")
        return trials

    def _trial(self, named: dict[str, Any], choice: Choice, config: RunConfig, by: Method) -> Trial:
        args = [item for name, item in named.items() if name not in self._constants]
        try:
            if by == "estimate":
                return Trial(
                    choice, self.function.compile(**named, **choice, config=config).estimate(*args).microseconds
                )
            on_sim = copy.copy(config)
            on_sim.backend = "sim"
            check_fits(self.function.compile(**named, **choice, config=on_sim))  # before the C compiler is paid for
            compiled = self.function.compile(**named, **choice, config=config)
            return Trial(choice, measured_microseconds(compiled, args, config))
        except Error as error:
            return Trial(choice, problem=why(error))
