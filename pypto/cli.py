"""The `pypto` command."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import runpy
import sys
import traceback
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

import importlib_metadata

from pypto_core import ConfigError, Error, Option, Pass, Program, ProgramError
from pypto_core.compatibility import RELEASED_FLAGS
from pypto_core.plugins import Plugin, installed
from pypto_tasks.options import FABRIC
from pypto_tasks.profile import PROFILE

from . import __version__
from .findings import CHECK, CHECK_WARNINGS, CheckError, Finding
from .host.compiled_program import CompiledProgram, compile
from .host.config import RunConfig, settings_of
from .host.interception import Interceptor, intercepted
from .host.options import declared
from .host.profiling import Profiler
from .jit import JITFunction
from .ops.chips import PLATFORMS
from .ranks.calls import launched
from .run_page import files

_PAGES_NAMED = 16
_TARGET_VARIABLES = {
    "backend": "PYPTO_BACKEND",
    "runtime": "PYPTO_RUNTIME",
    "passes": "PYPTO_PASSES",
    "platform": "PYPTO_PLATFORM",
}


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"


def _script(options: argparse.Namespace, run_name: str = "__main__") -> dict[str, Any]:
    """Run the user's file as Python would."""
    path = Path(options.file)
    if not path.is_file():
        raise ConfigError(f"there is no file {path}", fix="name a Python script")
    settings_of(RunConfig())  # a wrong option is refused before the script does anything
    sys.argv = [options.file, *options.arguments]
    sys.path.insert(0, str(path.resolve().parent))
    return runpy.run_path(options.file, run_name=run_name)


def _run(options: argparse.Namespace) -> int:
    if not PROFILE.read(os.environ.get(PROFILE.variable) or False, PROFILE.variable):
        _script(options)
        return 0
    profiler = Profiler()
    try:
        with intercepted(profiler):
            _script(options)
    finally:
        profiler.show()
    return 0


class _Collector(Interceptor):
    """Keeps the findings and lets the script go on, so that one command finds them all."""

    def __init__(self) -> None:
        self.findings: dict[Finding, None] = {}
        self.runs = 0

    def run(self, compiled: CompiledProgram, execute: Any, args: Sequence[Any]) -> Any:
        self.runs += 1
        try:
            report = execute()
        except CheckError as error:
            self.findings.update(dict.fromkeys([*error.findings, *error.warnings]))
            if error.report is None:
                raise
            return error.report
        self.findings.update(dict.fromkeys(report.sections.get(CHECK_WARNINGS.name, ())))
        return report


def _check(options: argparse.Namespace) -> int:
    os.environ[CHECK.variable] = "1"
    collector, status = _Collector(), 0
    with intercepted(collector), contextlib.redirect_stdout(sys.stderr if options.json else sys.stdout):
        try:
            _script(options)
        except CheckError:
            pass
        except SystemExit as stop:
            status = 1 if stop.code else 0
            if isinstance(stop.code, str):
                print(stop.code, file=sys.stderr)
        except Exception as failure:
            status = _failed(failure)
    findings = list(collector.findings)
    has_errors = any(finding.severity == "error" for finding in findings)
    if options.json:
        document = {"format": 1, "runs": collector.runs, "findings": [finding.as_json() for finding in findings]}
        print(json.dumps(document, indent=2))
    elif has_errors:
        print(CheckError(findings))
    elif findings:  # each was shown as its run ended
        print(f"{_counted(len(findings), 'warning')} and no errors in {_counted(collector.runs, 'run')}")
    elif collector.runs and not status:
        print(f"no findings in {_counted(collector.runs, 'run')}")
    if not collector.runs and not status:
        raise ProgramError(
            f"{options.file} ran no program, so nothing was checked", fix="call the kernel in the script"
        )
    return 1 if has_errors else status


def _estimate(options: argparse.Namespace) -> int:
    from .host.estimating_scripts import estimate_script

    os.environ.setdefault("PYPTO_BACKEND", "sim")  # no program will run as it was compiled, and this builds nothing
    estimate_script(lambda: _script(options), options.file, Path(options.output).absolute())
    return 0


class _Compiled(BaseException):
    """Ends the script at its first run: its results would be missing."""


class _Stopper(Interceptor):
    """Keeps what a script compiles, and ends the script when it would run a program."""

    def __init__(self) -> None:
        self.programs: list[CompiledProgram] = []

    def compiled(self, compiled: CompiledProgram) -> None:
        self.programs.append(compiled)

    def run(self, compiled: CompiledProgram, execute: Any, args: Sequence[Any]) -> Any:
        self.programs.append(compiled)
        raise _Compiled


def _without_running(item: Any) -> CompiledProgram | None:
    """Compile a program, or an entry whose annotations tell all."""
    if isinstance(item, Program):
        return compile(item)
    return item.compile() if isinstance(item, JITFunction) and item.is_fully_annotated_entry else None


def _compile(options: argparse.Namespace) -> int:
    stopper = _Stopper()
    names: dict[str, Any] = {}
    with intercepted(stopper), contextlib.suppress(_Compiled):
        names = _script(options, "__main__" if not options.entry else "__pypto_compile__")
    if options.entry:
        found = [_without_running(names.get(options.entry))]
    else:
        found = [*stopper.programs[-1:]] or [_without_running(item) for item in names.values()]
    programs = [item for item in found if item]
    if len(programs) != 1:
        raise ProgramError(
            f"{options.file} has {len(programs)} programs to compile"
            + "".join(f" `{p.program.name}`" for p in programs),
            fix="call one in the script, or name with --entry a @pl.program or a fully annotated @pl.jit function",
        )
    programs[0].write_outputs(RunConfig(save_kernels_dir=options.output, dump_passes=options.dump_passes))
    print(f"compiled {programs[0].program.name} for {programs[0].backend_name} into {options.output}")
    return 0


def _table(headers: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table

    table = Table(*(Column(header, overflow="fold") for header in headers), box=None)
    for row in rows:
        table.add_row(*row)
    Console(markup=False, emoji=False, width=None if sys.stdout.isatty() else 400).print(table)


def _plugins(options: argparse.Namespace) -> int:
    registry = installed()

    def offers(plugin: Plugin) -> Iterator[str]:
        tables = (
            registry.backends,
            registry.runtimes,
            registry.fabrics,
            registry.passes,
            registry.ops,
            registry.options,
        )
        for table in tables:
            if names := table.names_from(plugin):
                listing = ", ".join(names) if len(names) <= 4 else f"{len(names)} of them"
                yield f"{table.noun}: {listing}"

    rows = [
        (p.name, p.distribution, f"NOT LOADED: {p.problem}" if p.problem else "; ".join(offers(p)))
        for p in registry.plugins
    ]
    _table(("plugin", "distribution", "provides"), rows)
    for table in (registry.backends, registry.fabrics):
        for name, item in table.items():
            if why := item.unavailable():
                print(f"the {name} {table.noun} cannot work here: {why}")
    if any(importlib_metadata.distributions(name="pypto")):
        print(
            "warning: the distribution `pypto`, the vendor's other PyPTO, is installed too. It ships the same import "
            "package, and the later install overwrites the other. Run `pip uninstall pypto`, then install pypto-sdk "
            "again."
        )
    return 0


def _passes(options: argparse.Namespace) -> int:
    registry, settings = installed(), settings_of(RunConfig())
    planned = settings.pipeline()
    others = [step for step in registry.passes.values() if all(step.name != other.name for other in planned)]
    print(f"the numbered passes are the pipeline for {settings.backend} under {settings.runtime}")

    def row(number: str, step: Pass) -> tuple[str, ...]:
        chosen = dict(step.chosen)
        notes = [f"{o.name}={chosen.get(o.name, o.default)}: {o.summary}" for o in step.options]
        summary = "\n".join(filter(None, [step.summary, *notes]))
        return number, step.name, step.stage.name.lower(), registry.passes.origin(step.name).name, summary

    rows = [row(str(n), step) for n, step in enumerate(planned, 1)] + [row("", step) for step in others]
    _table(("", "pass", "stage", "plugin", "what it does"), rows)
    return 0


def _blame(options: argparse.Namespace) -> int:
    from .testing.blame import Blamer

    blamer = Blamer()
    with intercepted(blamer):
        _script(options)
    if not blamer.runs:
        raise ProgramError(f"{options.file} ran no program", fix="call the kernel in the script")
    print(f"no pass changes a result or breaks the IR, in {_counted(blamer.runs, 'run')}")
    if blamer.unjudged:
        print(f"but `sim` cannot run what these make, so only their IR was checked: {', '.join(blamer.unjudged)}")
    return 0


def _diff(options: argparse.Namespace) -> int:
    from .debugging.diff import diff_scripts

    def run_file(file: str) -> None:
        _script(argparse.Namespace(file=file, arguments=options.arguments))

    return diff_scripts(run_file, options.file, options.against, options.tolerance)


def _new_plugin(options: argparse.Namespace) -> int:
    from .testing.template import create

    directory = create(options.name, options.kind, Path(options.directory))
    print(f"created {directory}: install it with pip, and run pytest in it")
    return 0


def _options_of(command: str) -> list[Option[Any]]:
    """The options of plugins that a command has flags for. Asking loads the plugins, which `--version` need not."""
    if command in ("run", "blame", "diff"):
        return list(declared().values())
    if command == "check":
        return [option for option in declared().values() if option is not CHECK]
    if command in ("compile", "estimate", "passes"):
        return [option for option in declared().values() if option.shapes_compilation]
    return []


def _add_flag(parser: argparse.ArgumentParser, option: Option[Any]) -> None:
    """The flag's value is the list of the texts that it was given, and is kept under the option's variable."""
    flags = [option.flag, *filter(None, [RELEASED_FLAGS.get(option.name)])]
    summary = option.summary.replace("%", "%%")
    if option.default is False:
        parser.add_argument(*flags, dest=option.variable, action="append_const", const="1", help=summary)
        return
    has_few_choices = option.choices and not isinstance(option.choices, range)
    metavar = "|".join(map(str, option.choices)) if has_few_choices else "VALUE"
    parser.add_argument(*flags, dest=option.variable, action="append", metavar=metavar, help=summary)


def _export_flags(options: argparse.Namespace, of_plugins: Iterable[Option[Any]]) -> None:
    """Flags become variables, so that they are the defaults of the script and of the processes that it starts."""
    for name, variable in _TARGET_VARIABLES.items():
        if value := getattr(options, name, None):
            os.environ[variable] = value
    for option in of_plugins:
        if texts := getattr(options, option.variable):
            text = ",".join(texts) if isinstance(option.default, tuple) else texts[-1]
            option.read(text, option.flag)
            os.environ[option.variable] = text


def _parser(chosen_command: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="pypto", description="Run, check and compile PyPTO programs.")
    parser.add_argument("--version", action="version", version=f"pypto-sdk {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, action: Any, summary: str, *, targeted: bool = True, script: bool = True) -> Any:
        sub = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        sub.set_defaults(action=action, takes_script=script)
        if script:
            sub.add_argument("file", help="a Python script; arguments after -- go to it")
        if targeted:
            sub.add_argument("--backend", help="the default backend; `pypto plugins` lists them")
            sub.add_argument("--runtime", help="the default runtime")
            sub.add_argument("--platform", choices=PLATFORMS, help="the default platform")
            sub.add_argument("--passes", metavar="A,B:OPTION=VALUE", help="more passes to run")
        for option in _options_of(name) if name == chosen_command else ():
            _add_flag(sub, option)
        return sub

    command("run", _run, "run a script")
    check = command("check", _check, "run a script under the checker; exit with 1 if it finds an error")
    check.add_argument("--json", action="store_true", help="print the findings as JSON")
    build = command("compile", _compile, "write the artifact of the first program that a script runs")
    build.add_argument("-o", "--output", required=True, metavar="DIR")
    build.add_argument(
        "--entry", metavar="NAME", help="compile this program instead, without running the script's main part"
    )
    build.add_argument("--dump-passes", action="store_true", help="also write the IR after each pass")
    estimate = command("estimate", _estimate, "run a script, and estimate the time of each of its runs on the chip")
    estimate.add_argument(
        "-o", "--output", required=True, metavar="DIR", help="where to write estimate.json and the pages"
    )
    command("blame", _blame, "run a script's programs after every pass, and name the first pass that changes a result")
    diff = command(
        "diff", _diff, "run a script two ways, and name the line where their values part; exit with 1 if any do"
    )
    diff.add_argument(
        "--against",
        default="fp64",
        metavar="fp64|BACKEND|FILE",
        help="all in FP64 (the default), a backend, or another version",
    )
    diff.add_argument("--tolerance", type=float, help="as a share of a tile's greatest magnitude")
    command("plugins", _plugins, "list the installed plugins", targeted=False, script=False)
    command("passes", _passes, "list the passes, in the order in which they run", script=False)
    new = command("new-plugin", _new_plugin, "start a plugin from a template", targeted=False, script=False)
    new.add_argument("name", help="its distribution name, such as pypto-my-pass")
    new.add_argument("--kind", choices=("pass", "op", "backend", "runtime", "fabric"), default="pass")
    new.add_argument("--directory", default=".", help="where to create it")
    return parser


def _starts_the_script(module: str) -> bool:
    launchers = (fabric.launch.__module__ for fabric in installed().fabrics.values())
    return module in (__name__, launched.__module__, "runpy") or module.partition(".")[0] in {
        name.partition(".")[0] for name in launchers
    }


def _failed(failure: Exception) -> int:
    if isinstance(failure, Error):
        print(f"error: {failure}", file=sys.stderr)
        return 1
    step = failure.__traceback__
    while step and _starts_the_script(step.tb_frame.f_globals.get("__name__") or ""):
        step = step.tb_next  # the script's own failure is shown from its own first frame
    traceback.print_exception(type(failure), failure, step)
    return 1


def _name_pages(pages: Sequence[Path], stream: TextIO) -> None:
    for page in pages[:_PAGES_NAMED]:
        print(f"page: {page}", file=stream)
    if len(pages) > _PAGES_NAMED:
        print(f"and {len(pages) - _PAGES_NAMED} more, up to {pages[-1]}", file=stream)


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    split = words.index("--") if "--" in words else len(words)
    command = words[0] if words else ""
    parser = _parser(command)
    options, others = parser.parse_known_args(words[:split])
    if wrong := [word for word in others if not options.takes_script or word.startswith("--")]:
        advice = "; put the script's own options after --" if options.takes_script else ""
        parser.error(f"unknown option {wrong[0]}{advice}")
    options.arguments = others + words[split + 1 :]
    pages = files.start_afresh()
    try:
        _export_flags(options, _options_of(command))
        fabric = os.environ.get(FABRIC.variable) if options.takes_script else None
        return int(launched(fabric, lambda: options.action(options)))
    except Exception as failure:
        return _failed(failure)
    finally:
        _name_pages(pages, sys.stderr if getattr(options, "json", False) else sys.stdout)
