"""`CompiledProgram`: a program built for one backend and runtime, ready to be called."""

from __future__ import annotations

import copy
import functools
import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pypto_core import ConfigError, Error, Executable, Function, Program, ProgramError, Report, Type, identifier, warn
from pypto_core.forking import cached_property

from ..cache_config import checked_cache_config
from ..collector import collecting_seldom
from ..findings import CHECK
from ..language.parser.assembly import SOURCES, Assembly
from ..ops import probes
from ..ops.chips import PLATFORMS
from ..ops.function_attributes import has_host_level
from ..tracebacks import trimmed, user_facing
from . import artifact, lowering
from .building import Building
from .config import RunConfig, Settings, run_options, say_no_effect, settings_for_call, settings_of
from .interception import ACTIVE
from .options import Choices
from .profiling import show_times
from .remembered import Remembered
from .signature import ParamInfo, Signature

if TYPE_CHECKING:
    from .checks import Checks
    from .estimating import Estimating

DEFAULT_CONFIG = RunConfig()


def checked_config(config: Any) -> RunConfig:
    if config is not None and not isinstance(config, RunConfig):
        raise ConfigError(f"config= got a {type(config).__name__}", fix="pass a pypto.runtime.RunConfig")
    return config or DEFAULT_CONFIG


def _for_calls(config: RunConfig) -> RunConfig:
    """What a call without a config of its own keeps of the compilation's."""
    kept = copy.copy(config)
    kept.codegen_only = False
    return kept


class CompiledProgram:
    """Call it with the entry's arguments, which are updated in place. Leave out every `Out` to get them back."""

    prepare: Callable[..., Any]
    """Only a program with a host function has it, and a type checker cannot tell which `compile` gives."""

    def __init__(self, program: Program, settings: Settings, config: RunConfig = DEFAULT_CONFIG) -> None:
        self.program = lowering.runnable(program)
        """The IR before any pass."""
        self.settings, self._target, self._config = settings, settings.target, _for_calls(config)
        self._signature = Signature(self.program.entry)
        self._cautious_settings = settings.for_overlapping_arguments()
        self._directory: Path | None = None
        self._variants: dict[Settings, CompiledProgram] = {settings: self}
        self._last_call: Remembered[tuple[CompiledProgram, RunConfig, Choices]] = Remembered()
        self._cache_config = checked_cache_config(config.cache_config)
        self._compile()
        self.write_outputs(config)
        if ACTIVE:
            ACTIVE[-1].compiled(self)

    def _compile(self) -> None:
        if self._config.distributed_config:
            warn(f"distributed_config= has no effect: `{self.program.name}` has no host function, and runs on one chip")
        if probes.has_probes(self.program) and not self._target.backend.can_observe:
            for op in (op for f in self.program.functions.values() for op in f.body.walk()):
                if op.definition is probes.pause:
                    warn(f'breakpoint() has no effect on the {self.backend_name} backend: use backend="sim"', op.span)
        if ACTIVE:
            ACTIVE[-1].compiling(self.program, self.settings)
        self._lowering = lowering.Lowering(self.program, self.settings)
        self._building = Building(self._lowering, self._cache_config)

    def with_config(self, config: RunConfig) -> CompiledProgram:
        """The same build for another caller, whose calls must not inherit the first one's run options."""
        if Choices(config).of_run() == Choices(self._config).of_run():
            return self
        twin = copy.copy(self)
        twin._config, twin._last_call = _for_calls(config), Remembered()
        return twin

    @property
    def _key(self) -> str:
        return self._lowering.key

    def _built(self) -> Path:
        return self._building.directory()

    @cached_property
    def _loaded(self) -> Executable:
        if self._target.backend.runs_on_host and not PLATFORMS[self.platform].is_simulator:
            warn(f"the platform is {self.platform}, but this runs on the CPU, on the `{self.backend_name}` backend")
        return self._target.backend.load(self._built(), self._target, self._lowering.lowered)

    @cached_property
    def _checks(self) -> Checks:
        from .checks import Checks
        from .pages import Rehearsal

        rehearsal = Rehearsal(self.program, self.settings, self._signature.writes)
        return Checks(self.program, self._target, rehearsal.timeline)

    @cached_property
    def _executable(self) -> Executable:
        return functools.partial(self._checks.run, self._loaded) if self._target[CHECK] else self._loaded

    def write_outputs(self, config: RunConfig) -> None:
        """Write the files that a config asks for."""
        if config.save_kernels_dir:
            self._save(Path(config.save_kernels_dir))
        if config.save_kernels:
            _ = self.output_dir
        if config.dump_passes:
            self._dump_passes()

    def _dump_passes(self) -> None:
        dumps = self.output_dir / "passes_dump"
        if not (dumps / "00_frontend.py").exists():
            lowering.lower(self.program, self.settings, lowering.dumper(dumps, self.program))

    def _files_of_build(self) -> list[str]:
        return [file.name for file in self._built().iterdir() if file.is_file()]

    def _copy_build(self, directory: Path, waits: bool) -> None:
        self._building.copy_to(directory, waits=waits)

    @property
    def _printed(self) -> artifact.Printed:
        return self._lowering.printed

    def _save(self, directory: Path, *, is_new: bool = False) -> None:
        """Nothing in a new directory can be overwritten, so that need not wait for the build."""
        if directory.absolute() == self._directory:
            return
        try:
            is_ours = (directory / artifact.MANIFEST).exists()
            directory.mkdir(parents=True, exist_ok=True)
            names = [] if is_new else [artifact.PROGRAM, *self._files_of_build()]
            if not is_ours and (taken := [name for name in names if (directory / name).exists()]):
                raise FileExistsError(f"its {taken[0]} would be overwritten, and is no artifact of ours")
            for stale in directory.glob("passes_dump/[0-9][0-9]_*.py") if is_ours else ():
                stale.unlink()
            self._copy_build(directory, waits=not is_new)
            artifact.write(directory, self.program, self._printed, self.settings)
        except OSError as failure:
            raise ConfigError(f"cannot write to {directory}: {failure}", fix="name a new or empty directory") from None
        self._directory = directory.absolute()

    @property
    def output_dir(self) -> Path:
        """The artifact directory. Unless one was named, it is made on first use, under `PYPTO_PROG_BUILD_DIR`."""
        if self._directory is None:
            parent = Path(os.environ.get("PYPTO_PROG_BUILD_DIR") or "build_output")
            try:
                parent.mkdir(parents=True, exist_ok=True)
                directory = tempfile.mkdtemp(prefix=f"{identifier(self.program.name)[:50]}_", dir=parent)
            except OSError as failure:
                raise ConfigError(f"cannot write to {parent}: {failure}", fix="set PYPTO_PROG_BUILD_DIR") from None
            self._save(Path(directory), is_new=True)
        assert self._directory is not None
        return self._directory

    def __fspath__(self) -> str:
        return os.fspath(self.output_dir)

    __str__ = __fspath__

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.program.name} for {self.backend_name}, {self.settings.runtime}>"

    @classmethod
    @user_facing
    def from_dir(cls, output_dir: str | os.PathLike[str], **overrides: Any) -> CompiledProgram:
        """Open an artifact directory. `platform=`, `backend=` and the like replace what it was compiled with."""
        stated = {name: value for name, value in overrides.items() if value is not None}
        program, options = artifact.read(Path(output_dir), stated)
        if has_host_level(program) and "distributed_config" not in options:
            from ..ranks.compiled_program import stored_config

            options["distributed_config"] = stored_config(Path(output_dir))
        config = RunConfig(**options)
        compiled = (compiled_for if cls is CompiledProgram else cls)(program, settings_of(config), config)
        compiled._directory = Path(output_dir).absolute()
        return compiled

    @property
    def platform(self) -> str:
        return self.settings.platform

    @property
    def backend_name(self) -> str:
        return self.settings.backend

    @property
    def runtime_name(self) -> str:
        """The runtime's wire name."""
        return self._target.runtime.wire_name

    @property
    def param_names(self) -> list[str]:
        return [param.name for param in self._signature.params]

    @property
    def output_indices(self) -> list[int]:
        return list(self._signature.outputs)

    @property
    def has_return(self) -> bool:
        return bool(self.program.entry.body.results)

    def _get_metadata(self) -> tuple[list[ParamInfo], list[int], list[Type]]:
        """Upstream's harness calls this: the parameters, the places of the outputs, and the types that it returns."""
        return self._signature.infos(), self.output_indices, list(self.program.entry.return_types)

    def load(self) -> CompiledProgram:
        """Do now all that the first call would do before it runs."""
        _ = self._executable
        return self

    def __call__(self, *args: Any, config: RunConfig | None = None) -> Any:
        try:
            compiled, config, choices = self._for_call(config)
            return compiled.call(args, config, choices)
        except Error as error:
            raise trimmed(error) from error.__cause__

    def run(self, *args: Any, config: RunConfig | None = None) -> Report:
        """As a call, but returns what happened."""
        try:
            compiled, config, choices = self._for_call(config)
            full = args if len(args) == len(self._signature.params) else self._signature.completed(args)
            return compiled._execute(full, config, choices, report=True)
        except Error as error:
            raise trimmed(error) from error.__cause__

    @cached_property
    def _estimating(self) -> Estimating:
        from .estimating import Estimating

        return Estimating(self.program, self.settings, lambda: self._lowering.lowered())

    @user_facing
    def estimate(self, *args: Any) -> Any:
        """An estimate of a call's time on the platform's chip. It runs on copies of the tensors that it writes."""
        estimating = self._estimating
        full = args if len(args) == len(self._signature.params) else self._signature.completed(args)
        bound, _ = self._signature.bind(full)
        writes = zip(bound, self._signature.writes, strict=True)
        copies = [arg.copy() if is_written and hasattr(arg, "copy") else arg for arg, is_written in writes]
        return estimating.run(copies, run_options(Choices(self._config), self.settings, report=True))[0]

    def call(self, args: Sequence[Any], config: RunConfig, choices: Choices) -> Any:
        """Run this very build, with the run options of a config."""
        is_full = len(args) == len(self._signature.params)
        full = args if is_full else self._signature.completed(args)
        report = self._execute(full, config, choices, report=False)
        show_times(self.program.name, report)
        if is_full or config.codegen_only:
            return None
        outputs = tuple(full[n] for n in self._signature.outputs)
        return outputs[0] if len(outputs) == 1 else outputs

    def _for_call(self, given: RunConfig | None) -> tuple[CompiledProgram, RunConfig, Choices]:
        """This program as a call's config wants it, and the config that the call runs with, and its choices."""
        if given is None:
            return self._last_call.answer(self._config, self._for_config)
        found = self._last_call.answer(checked_config(given), self._for_config)
        found[0].write_outputs(given)
        return found

    def _for_config(self, config: RunConfig) -> tuple[CompiledProgram, RunConfig, Choices]:
        choices = Choices(config)
        settings = settings_for_call(config, choices, self.settings)
        return self if settings == self.settings else self._variant(settings), config, choices

    def _variant(self, settings: Settings) -> CompiledProgram:
        if settings not in self._variants:
            self._variants[settings] = compiled_for(self.program, settings, RunConfig(cache_config=self._cache_config))
        return self._variants[settings]

    def _execute(self, args: Sequence[Any], config: RunConfig, choices: Choices, report: bool) -> Report:
        bound, stand_ins = self._signature.bind(args)
        if config.codegen_only:
            return Report()
        self._signature.tell_autograd(args)
        compiled = self
        if self._cautious_settings and self._signature.has_overlap(bound):
            compiled = self._variant(self._cautious_settings)
        options = run_options(choices, compiled.settings, report=report)
        try:
            if ACTIVE:
                return ACTIVE[-1].run(compiled, lambda: compiled._executable(bound, options), bound)
            return compiled._executable(bound, options)
        finally:
            for original, dense in stand_ins:
                original[...] = dense


@collecting_seldom()
def compiled_for(program: Program, settings: Settings, config: RunConfig) -> CompiledProgram:
    """Compile a program for one chip, or for several if its entry is a host function."""
    if not has_host_level(program):
        return CompiledProgram(program, settings, config)
    from ..ranks.compiled_program import DistributedCompiledProgram  # which builds on this module

    return DistributedCompiledProgram(program, settings, config)


_UPSTREAM_ONLY = ("skip_ptoas", "verification_level", "profiling", "enable_pypto_l0c_double_buffer", "emit_source_loc")


@user_facing
def compile(
    program: Program | Function | type, output_dir: str | os.PathLike[str] | None = None, **options: Any
) -> CompiledProgram:
    """Compile a `@pl.program`. The options are those of `RunConfig`, such as backend=, runtime= and passes=."""
    # `type` is there for mypy, which takes a decorated class for a class still.
    if isinstance(program, Function):
        assembly = Assembly()
        source = SOURCES.get(program)
        entry = assembly.declare([source])[0] if source else assembly.functions.setdefault(program.name, program)
        program = assembly.program(entry.name)
    if not isinstance(program, Program):
        raise getattr(program, "refusal", None) or ProgramError(
            f"ir.compile cannot take a {type(program).__name__}",
            fix="pass a @pl.program class; for a @pl.jit function, call its .compile(*args)",
        )
    say_no_effect({name: options.pop(name) for name in _UPSTREAM_ONLY if name in options})
    stated = {name: value for name, value in options.items() if value is not None}
    config = RunConfig(**{"save_kernels_dir": output_dir} | stated)
    return compiled_for(program, settings_of(config), config)
