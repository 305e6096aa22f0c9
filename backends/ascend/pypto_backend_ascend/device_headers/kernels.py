"""Builds a program's kernels, and gives what runs each one's tasks."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor

from pypto.ops.chips import Chip
from pypto_core import Task, warn
from pypto_machine.code import Core, Kernel

from ..kernels import cpp, planned
from .launch import CUBE, Entry, Launcher, operand_table
from .marks import Marks
from .toolchain import toolchain

MODELLED_INSTRUCTION_SET = "a2a3"
_CORES: tuple[Core, ...] = ("aic", "aiv")


def runners(kernels: Mapping[str, Kernel], chip: Chip) -> dict[str, Callable[[Task], None]]:
    """For each kernel, the function that runs one task of it."""
    if chip.instruction_set != MODELLED_INSTRUCTION_SET:
        return _only_compiled(kernels, chip, f"{chip.name}'s intrinsics have no model: its kernels")
    with_peers = {name: kernel for name, kernel in kernels.items() if cpp.reaches_other_ranks(kernel)}
    found = _on_the_model({name: kernel for name, kernel in kernels.items() if name not in with_peers}, chip)
    if with_peers:
        found |= _only_compiled(with_peers, chip, "the model has one chip: the kernels that reach other ranks")
    return found


def _only_compiled(kernels: Mapping[str, Kernel], chip: Chip, which: str) -> dict[str, Callable[[Task], None]]:
    sources = [source for kernel in kernels.values() for source in cpp.sources(kernel, chip)]
    for core in _CORES:
        if texts := [source.text for source in sources if source.core == core]:
            toolchain().check(chip.instruction_set, core, texts)
    warn(f"{which} compile against its headers, and run as `planned`")
    return {name: planned.Runner(kernel, chip).run for name, kernel in kernels.items()}


@functools.cache
def _model() -> ctypes.CDLL:
    """Kernels find their intrinsics by name, so a process must hold only one model."""
    return ctypes.CDLL(str(toolchain().model()), ctypes.RTLD_GLOBAL)


def _on_the_model(kernels: Mapping[str, Kernel], chip: Chip) -> dict[str, Callable[[Task], None]]:
    tools, marks = toolchain(), Marks()
    texts: dict[Core, dict[str, str]] = {}
    for name, kernel in kernels.items():
        for source in cpp.sources(kernel, chip, marks):
            texts.setdefault(source.core, {})[name] = source.text
    with ThreadPoolExecutor(len(_CORES)) as pool:
        builds = {
            core: pool.submit(tools.library, chip.instruction_set, core, [*texts[core].values()]) for core in texts
        }
    model = _model()
    entries: dict[str, list[Entry]] = {name: [] for name in kernels}
    for core, build in builds.items():
        library = ctypes.CDLL(str(build.result()))
        for n, name in enumerate(texts[core]):
            address = ctypes.cast(library[f"kernel_{n}"], ctypes.c_void_p).value
            assert address
            entries[name] += [Entry(address, lane) for lane in _lanes(kernels[name], core)]
    operands = operand_table(marks.instructions)
    return {
        name: Launcher(model, kernel, entries[name], marks.instructions, operands).run
        for name, kernel in kernels.items()
    }


def _lanes(kernel: Kernel, core: Core) -> tuple[int, ...]:
    """Where the runtime launches a kernel's file for that core."""
    if core == "aic":
        return (CUBE,)
    return (0, 1) if kernel.cube else (0,)
