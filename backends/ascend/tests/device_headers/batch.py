"""Builds many small programs through the device's headers at once.

Most of clang's time goes into PTO-ISA's templates, which the kernels of one compilation share.
"""

from pathlib import Path

from pypto.host import lowering
from pypto.ops.chips import CHIPS
from pypto_backend_ascend.device_headers.kernels import runners
from pypto_backend_ascend.device_headers.toolchain import HeadersBuildError
from pypto_backend_ascend.planned import interpreter
from pypto_core import UnsupportedError
from pypto_machine.attribute import kernels_of


def executables(programs, target):
    """For each lowered program, what runs it, or the error with which it does not build."""
    kernels = {
        f"{n} {name}": kernel for n, program in enumerate(programs) for name, kernel in kernels_of(program).items()
    }
    try:
        built = runners(kernels, CHIPS[target.chip])
    except (HeadersBuildError, UnsupportedError) as error:
        if len(programs) == 1:
            return [error]
        half = len(programs) // 2
        return executables(programs[:half], target) + executables(programs[half:], target)
    return [
        interpreter(lambda name, n=n: built[f"{n} {name}"], program, target, Path())
        for n, program in enumerate(programs)
    ]


def on_sim(program, settings):
    """What runs a parsed program on `sim`, with settings that are otherwise these."""
    settings = settings._replace(backend="sim")
    return settings.target.backend.load(Path(), settings.target, lambda: lowering.lower(program, settings))
