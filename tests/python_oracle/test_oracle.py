"""The oracle's own parts: the stand-in gives values worked out by hand, and the comparison can fail."""

import os
import subprocess
import sys
import textwrap
import time
import types
from pathlib import Path

import numpy as np
import pytest

import pypto
from pypto.runtime import RunConfig

from . import comparison, isolation, shrinking
from .cases import Case, case_of
from .comparison import ACCEPTED, FAULT, ORACLE_RAISED, REFUSED, Outcome
from .generator.vocabulary import GLOBALS
from .stand_in.scalars import Undecided

SIM = RunConfig(backend="sim")
MINUS_SEVEN = "t = pl.full([2, 4], pl.INT8, -7); "


def case_with(body, *, in_kernel=True, before=""):
    if in_kernel:
        body = "with pl.at(level=CORE):\n" + textwrap.indent(body, "    ")
    return Case(f"{GLOBALS}{before}\n@pl.jit\ndef main(n, out):\n{textwrap.indent(body, '    ')}\n", seed=0)


@pytest.mark.parametrize(
    ("body", "value"),
    [
        ("out[0, 0] = SHIFT // 2", -4),
        ("a = SHIFT; out[0, 0] = a // 2", -3),
        ("a = SHIFT; a %= 2; out[0, 0] = a", -1),
        ("f = -2.5; out[0, 0] = f % 2", -0.5),
        ("a = 3; out[0, 0] = a * HUGE // HUGE", -1),
        ("out[0, 0] = [1, 2] == (1, 2)", 1),
        ("if SIZE < 0:\n    a = 5\nout[0, 0] = a", 0),
        ("part = out[0:1, :]; part[0, 0] = 5", 11),
        (MINUS_SEVEN + "u = t; t += 1; out[0, 0] = u[0, 0]", -6),
        (MINUS_SEVEN + "out[0, 0] = (t / 2)[0, 0]", -3),
        (MINUS_SEVEN + "out[0, 0] = (t / 0)[0, 0]", 0),
        (MINUS_SEVEN + "out[0, 0] = (t % 4)[0, 0]", -3),
        (MINUS_SEVEN + "out[0, 0] = (t * 20)[0, 0]", 116),
        (MINUS_SEVEN + "out[0, 0] = t[0, 0] * 20", -140),
        (MINUS_SEVEN + "out[0, 0] = (t * 0.5)[0, 0]", -3.5),
        (MINUS_SEVEN + "out[0, 0] = (t < 300)[0, 0]", 1),
        (MINUS_SEVEN + "out[0, 0] = pl.cast(t * 1.5, pl.INT32)[0, 0]", -11),
    ],
)
def test_stand_in(body, value):
    assert case_with(body).expected["out"][0, 0] == value


def test_slice_in_orchestration_is_a_view():
    assert case_with("part = out[0:1, :]; part[0, 0] = 5", in_kernel=False).expected["out"][0, 0] == 5


@pytest.mark.parametrize(
    "body", ["f = 1.0; out[0, 0] = f / 3", "out[0, 0] = pl.min(-7, 0) // 2", "while True:\n    pass"]
)
def test_body_without_one_meaning_is_undecided(body):
    assert isinstance(case_with(body).expected, Undecided)


def verdict_on(body, *, meaning=None, **options):
    """The outcome of `body`, if CPython had run `meaning` in its place."""
    case, meant = case_with(body, **options), case_with(meaning or body)
    mislabelled = types.SimpleNamespace(
        text=case.text, arguments=case.arguments, expected=meant.expected, reads_unbound_name=meant.reads_unbound_name
    )
    return comparison.compare(mislabelled, SIM)[:2]


def test_right_numbers_are_accepted_and_wrong_ones_are_a_fault():
    assert verdict_on("out[0, 0] = 1") == (ACCEPTED, "")
    assert verdict_on("out[0, 0] = 1", meaning="out[0, 0] = 2") == (FAULT, "wrong numbers")
    assert verdict_on("out[0, 0] = 1; n[0, 0] = 9", meaning="out[0, 0] = 1") == (FAULT, "wrong numbers")


def test_located_error_is_a_refusal():
    assert verdict_on("out[0, 0] = missing", meaning="out[0, 0] = 1")[0] == REFUSED


def test_error_at_run_time_is_a_fault_unless_cpython_raises_too():
    outside = "out[0, 0] = n[n[0, 0] + 100, 0]"
    assert verdict_on(outside, meaning="out[0, 0] = 1") == (FAULT, "an error at run time [out-of-bounds]")
    assert verdict_on(outside) == (ORACLE_RAISED, "IndexError")


@pytest.mark.parametrize("meaning", ["out[0, 0] = 1", "out[0, 0] = 1 // 0"])
def test_foreign_exception_is_always_a_fault(meaning):
    assert verdict_on("pass", meaning=meaning, before="{}[0]") == (FAULT, "a foreign exception: KeyError")


@pytest.mark.parametrize(
    ("code", "cause"), [("plugin", "a plugin failed"), ("program", "an error without a line [program]")]
)
def test_error_that_blames_no_line_of_the_body_is_a_fault(monkeypatch, code, cause):
    def fail(*_):
        raise pypto.Error("no", code=code)

    monkeypatch.setattr(comparison, "_call", fail)
    assert verdict_on("out[0, 0] = 1") == (FAULT, cause)


def test_hang_and_crash_are_faults_and_the_rest_still_runs():
    jobs = [lambda: time.sleep(600), lambda: os._exit(3), lambda: Outcome(ACCEPTED)]
    (hang,) = isolation.outcomes(lambda job: job(), jobs[:1], patience=0.1)
    crash, rest = isolation.outcomes(lambda job: job(), jobs[1:])
    assert [hang[:2], crash[:2], rest[:2]] == [(FAULT, "a hang"), (FAULT, "a crash"), (ACCEPTED, "")]


def test_shrinking_keeps_only_what_the_fault_needs():
    case = case_with("a = 2\nb = 3\nfor i in pl.range(2):\n    out[0, 1] = b\n    out[0, 0] = a")
    smallest = shrinking.shrunk(case, lambda smaller: smaller.expected["out"][0, 0] == 2)
    assert smallest.text.split("CORE):")[1].split() == ["a", "=", "2", "out[0,", "0]", "=", "a"]


def test_seed_gives_the_same_case_in_a_process_without_the_product():
    script = (
        "import sys; sys.modules['pypto'] = sys.modules['pypto_core'] = None\n"
        "from python_oracle.cases import case_of\n"
        "print(*(case_of(seed).text for seed in range(40)), sep='', end='')"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parent.parent, text=True)
    assert printed == "".join(case_of(seed).text for seed in range(40))


def test_some_cases_have_overlapping_arguments():
    arguments = (Case("def main(x, w):", seed).arguments() for seed in range(20))
    assert {np.shares_memory(pair["x"], pair["w"]) for pair in arguments} == {True, False}
