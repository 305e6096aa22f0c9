"""Random programs give what an eager NumPy reading of their text gives. PYPTO_RANDOM_PROGRAMS sets how many."""

import collections
import itertools
import linecache
import os

import numpy as np
from hypothesis import Phase, given, note, settings

import pypto
import pypto.language as pl
from pypto import ir
from pypto.host import lowering
from pypto.host.config import settings_of
from pypto.runtime import RunConfig

from . import oracle
from .generator import SIDE, programs

COUNT = int(os.environ.get("PYPTO_RANDOM_PROGRAMS", "16"))
FLOOR, FLOOR_ON_ASCEND = 0.75, 0.4
"""The share of the runs that must not be refused. The chip lacks instructions for some of the dtypes."""
TABLE = np.array([3, 0, 7, 1, 4, 9, 2, 6], np.int32)
unshrunk = settings(max_examples=COUNT, phases=[Phase.generate])  # a program comes from one seed, which cannot shrink
_numbers = itertools.count()


def main_of(text, language):
    file = f"<random program {next(_numbers)}>"
    linecache.cache[file] = len(text), None, text.splitlines(keepends=True), file
    names = {"pl": language, "__name__": "program"}
    exec(compile(text, file, "exec"), names)
    return names["main"]


def arguments(dtype, starts):
    memory = np.random.default_rng(1).integers(-8, 9, (3 * SIDE, SIDE)).astype(getattr(oracle, dtype))
    p, q, r = (memory[start : start + SIDE] for start in starts)
    return memory, (p, q, TABLE, r)


def on_one_tensor(text, starts):
    """A chip takes no arguments that overlap, so there the three tensors are views that the program makes of one."""
    p, q, r = (f"pl.slice(memory, [{SIDE}, {SIDE}], [{start}, 0])" for start in starts)
    text = text.replace("@pl.jit\ndef main(", "@pl.jit.inline\ndef on_views(")
    return f"{text}@pl.jit\ndef main(memory, table):\n    on_views({p}, {q}, table, {r})\n    return memory\n"


def compiled_and_run(text, memory, args, starts, config):
    if config.backend == "ascend":
        text, args = on_one_tensor(text, starts), (memory, TABLE)
    return main_of(text, pl).compile(*args, config=config).run(*args)


def is_fair_refusal(error, backend, runtime):
    """The generator does not avoid what replay would freeze, a tensor that outlives its scope, or what a chip lacks."""
    is_frozen = (error.code, runtime) == ("graph", "host-build-graph")
    causes = ["is used after the scope"]
    if backend == "ascend":
        causes += ["does not take", "has its init_value"]
    return is_frozen or any(cause in error.cause for cause in causes)


def test_a_program_gives_the_eager_result_or_is_refused(backend):
    verdicts = collections.Counter()

    @unshrunk
    @given(programs())
    def compare(case):
        text, dtype, starts = case
        note(text)
        expected, args = arguments(dtype, starts)
        main_of(text, oracle)(*map(oracle.Tensor, args))
        for runtime in ("tensormap", "host-build-graph"):
            actual, args = arguments(dtype, starts)
            try:
                compiled_and_run(text, actual, args, starts, RunConfig(backend=backend, runtime=runtime))
            except pypto.Error as error:
                if not is_fair_refusal(error, backend, runtime):
                    raise
                verdicts[error.cause] += 1
                continue
            np.testing.assert_array_equal(actual.astype(float), expected.astype(float), err_msg=runtime)
            verdicts["compared"] += 1

    compare()
    floor = FLOOR_ON_ASCEND if backend == "ascend" else FLOOR
    assert verdicts["compared"] >= floor * verdicts.total(), verdicts


@unshrunk
@given(programs())
def test_a_program_prints_and_parses_back_after_every_pass(case):
    text, dtype, starts = case
    note(text)
    seen = set()

    def check(step, program):
        note(f"after {step and step.name}")
        if (printed := program.as_python()) not in seen:
            seen.add(printed)
            ir.assert_structural_equal(program, pl.parse(printed))

    program = main_of(text, pl).parse(*arguments(dtype, starts)[1])
    check(None, program)
    try:
        lowering.lower(
            lowering.runnable(program), settings_of(RunConfig(backend="sim", runtime="host-build-graph")), check
        )
    except pypto.Error as error:
        if not is_fair_refusal(error, "sim", "host-build-graph"):
            raise
