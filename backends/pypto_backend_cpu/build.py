"""Turns a lowered program into a directory: its C, its library, the runtime's library and a manifest."""

from __future__ import annotations

import shutil
from collections.abc import Sequence
from pathlib import Path

from pypto import cache
from pypto_core import Function, Op, Program, Runtime

from . import support
from .background import cpu_count
from .effort import negligible_kernels
from .kernels.emitter import PRELUDE, emit_kernel
from .lookahead import with_lookahead
from .manifest import Manifest, library_name
from .merging import with_neighbours_merged
from .orchestration import LaunchedKernel, Orchestration
from .pieces import OWN_SYMBOL, Piece, objects_of, piece_of, text_of
from .public_rules import installed_rules
from .rule import OpRule, RuleBook
from .toolchain import CompilerError, cpu_identity, digest
from .unrolling import with_short_loops_unrolled
from .workshop import Workshop

_LIBRARY = "program.so"


class _Translation:
    """All of a program's C, and the ops that it speaks of."""

    def __init__(self, program: Program, rules: RuleBook) -> None:
        self.sites: list[Op] = []
        self._rules = rules
        self._numbers: dict[Op, int] = {}
        self._negligible = negligible_kernels(program)
        self._pieces: dict[str, Piece] = {}
        orchestration = Orchestration(program, rules, self._site_of, self._add_kernel)
        self.kernels = list(self._pieces.values())
        self.orchestration = orchestration.text(len(self.sites))

    def _site_of(self, op: Op) -> str:
        if op not in self._numbers:
            self._numbers[op] = len(self.sites)
            self.sites.append(op)
        return str(self._numbers[op])

    def _add_kernel(self, function: Function) -> LaunchedKernel:
        """Kernels that compute the same share their code, and each has its own sites."""
        code = emit_kernel(function, OWN_SYMBOL, self._rules)
        is_quick = function.name in self._negligible and not code.needs.plugin_sources  # whose cost is unknown
        piece = piece_of(code, is_quick=is_quick)
        if piece.symbol not in self._pieces or not is_quick:
            self._pieces[piece.symbol] = piece
        self.sites += code.sites
        return LaunchedKernel(piece.symbol, first_site=len(self.sites) - len(code.sites))


class Build:
    """A `PendingBuild`: the C compiler starts at once, on what the cache at `root` lacks."""

    def __init__(self, program: Program, runtime: Runtime, root: Path) -> None:
        program = with_lookahead(with_short_loops_unrolled(with_neighbours_merged(program, cpu_count())))
        rules = installed_rules()
        self._translation = translation = _Translation(program, rules)
        self._used = rules.used_by(*program.functions.values())
        self._workshop = Workshop()
        try:
            self._libraries = support.runtime_library(runtime, self._workshop), self._library(root)
            self._workshop.start()
            parameters = [(param.dtype.name, param.is_tensor) for param in program.entry.params]
            sites = [list(rules.of(op).site(op, program)) for op in translation.sites]
            self._manifest = Manifest(cpu_identity(), runtime.wire_name, "", "", parameters, sites)
            if any(rule.plugin_source for rule in self._used):  # a mistake in it belongs to the compilation
                self._wait()
        except BaseException:
            self.close()
            raise

    def _library(self, root: Path) -> Path:
        kernels, orchestration = self._translation.kernels, f"{PRELUDE}\n{self._translation.orchestration}"
        key = f"library-{digest(support.headers_key(), orchestration, *(kernel.alias for kernel in kernels))}"
        if linked := cache.lookup(key, root):
            return self._workshop.take(linked / _LIBRARY)
        objects = [self._workshop.compile(self._workshop.write(orchestration))]
        objects += objects_of(kernels, self._workshop, root)
        objects += support.kernel_objects(self._workshop, products=False)
        if any(kernel.needs.multiplies for kernel in kernels):
            objects += support.kernel_objects(self._workshop, products=True)
        is_all_ours = not any(kernel.needs.plugin_sources for kernel in kernels)
        library = self._workshop.link(objects, _LIBRARY, borrows_libc=is_all_ours)
        self._workshop.keep(key, [library], root)
        return library

    def _wait(self) -> None:
        try:
            self._workshop.finish()
        except CompilerError as failure:
            raise _suspecting_plugins(failure, self._used) from None

    def write_sources(self, directory: Path) -> None:
        text = f"{text_of(self._translation.kernels)}\n{self._translation.orchestration}"
        (directory / "program.c").write_text(text, encoding="utf-8")

    def finish(self, directory: Path) -> None:
        self._wait()
        self.write_sources(directory)
        runtime_library, library = (_install(library, directory) for library in self._libraries)
        self._manifest._replace(runtime_library=runtime_library, library=library).write(directory)

    def close(self) -> None:
        self._workshop.close()


def build(program: Program, runtime: Runtime, directory: Path) -> None:
    pending = Build(program, runtime, cache.cache_dir())
    try:
        pending.finish(directory)
    finally:
        pending.close()


def _suspecting_plugins(failure: CompilerError, used: Sequence[OpRule]) -> CompilerError:
    """When C from a plugin does not compile, send the user to that plugin and not to us."""
    suspects = " and ".join(repr(rule.op) for rule in used if rule.plugin_source)
    fix = f"check the C source in the cpu rule for {suspects}: its functions must be static, and fit the op"
    return CompilerError(failure.cause, fix=fix) if suspects else failure


def _install(library: Path, directory: Path) -> str:
    target = directory / library_name(library.stem, library.read_bytes())
    target.unlink(missing_ok=True)  # writing over a library that is loaded would crash the process
    shutil.copy(library, target)
    return target.name
