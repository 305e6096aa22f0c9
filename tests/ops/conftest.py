import pytest

import pypto.language as pl
from pypto import ir
from pypto.host import config, lowering
from pypto.runtime import RunConfig

SIM = RunConfig(backend="sim")


@pytest.fixture
def assert_round_trips():
    """Printed IR parses back to equal IR, before the passes and after each."""

    def check(program):
        seen = set()

        def same(step, result):
            if (text := result.as_python()) not in seen:
                seen.add(text)
                ir.assert_structural_equal(pl.parse(text), result)

        same(None, program)
        lowering.lower(lowering.runnable(program), config.settings_of(SIM), same)

    return check


@pytest.fixture
def compute_and_reparse(compute, backend, assert_round_trips):
    """As `compute`, for a jit function or a program whose IR should also survive printing."""

    def run(program, *args, **options):
        report = compute(program, *args, **options)
        if backend == "sim":
            assert_round_trips(
                program if isinstance(program, ir.Program) else program.compile(*args, config=SIM).program
            )
        return report

    return run
