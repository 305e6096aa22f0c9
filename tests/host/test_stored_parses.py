"""A parse that comes from the disk is the one that parsing would give now. Each case is two starts of a script."""

import importlib
import linecache
import runpy
import sys
import warnings

import numpy as np
import pytest

import pypto
from pypto.host.artifact import Printed
from pypto.jit import scalars, stored_parses
from pypto.runtime import RunConfig

HELPERS = """\
import pypto.language as pl

STEP = 10.0

@pl.jit.inline
def stepped(t, factor=1.0):
    return (t + STEP) * factor
"""
SCRIPT = """\
import dataclasses, enum, math, os, types
import numpy as np
import pypto.language as pl
from pypto_core import Value, composite
import helpers_of_a_script as helpers
from helpers_of_a_script import stepped

{setup}

def make(amount):
    @pl.jit
    def entry(y: pl.Out[pl.Tensor]):
        with pl.at(level=pl.Level.CORE_GROUP):
            t = pl.full([8, 8], dtype=pl.FP32, value=1.0)
            y[:] = {value}
    return entry

entry = make({amount})
"""


class Starts:
    """Runs scripts as new processes would: all that they define is made anew."""

    def __init__(self, folder, monkeypatch):
        self._folder, self.parses = folder, 0
        self.config = RunConfig(backend="sim", cache_config=pypto.CacheConfig(enabled=True, root=folder / "cache"))
        parse = scalars.Specializer.parse

        def counted(*args, **keywords):
            self.parses += 1
            return parse(*args, **keywords)

        monkeypatch.setattr(scalars.Specializer, "parse", counted)
        monkeypatch.setattr(stored_parses, "LEAST_SIZE", 0)
        monkeypatch.setattr(sys, "dont_write_bytecode", True)
        monkeypatch.syspath_prepend(folder)

    def load(self, text, helpers=HELPERS):
        (self._folder / "helpers_of_a_script.py").write_text(helpers)
        (self._folder / "script.py").write_text(text)
        importlib.invalidate_caches()
        linecache.clearcache()
        self.names, self.parses = runpy.run_path(str(self._folder / "script.py")), 0
        del sys.modules["helpers_of_a_script"]
        return self.names["entry"]

    def result(self, value, setup="", amount=0, helpers=HELPERS):
        self.entry = self.load(SCRIPT.format(setup=setup, value=value, amount=amount), helpers)
        return self.again()

    def again(self):
        y = np.zeros((8, 8), np.float32)
        self.entry(y, config=self.config)
        return y[0, 0]


@pytest.fixture
def starts(tmp_path, monkeypatch):
    return Starts(tmp_path, monkeypatch)


PROVED = [
    ("t * GAIN", "GAIN = {}"),
    ("t * GAIN", "GAIN = np.float32({})"),
    ("t * GAINS[1][0]", "GAINS = [0, ({},)]"),
    ("t * options.inner.gain", "options = types.SimpleNamespace(inner=types.SimpleNamespace(gain={}))"),
    ("t * options.gain", "options = dataclasses.make_dataclass('Options', ['gain'])({})"),
    ("t * helpers.STEP", "helpers.STEP = {}"),
    ("stepped(t) - 1.0", "helpers.STEP = {}"),
    ("helpers.stepped(t) - 1.0", "helpers.STEP = {}"),
    (
        "t * pl.GAIN_OF_A_TEST",
        "pl = types.ModuleType('own'); vars(pl).update(vars(helpers.pl), __name__='own', GAIN_OF_A_TEST={})",
    ),
    ("t * math.sqrt(SQUARE)", "SQUARE = {} ** 2"),
    ("t * len(NAME)", "NAME = 'x' * int({})"),
    ("t * (2.0 if KIND == pl.FP16 else 3.0)", "KIND = pl.FP16 if {} == 2 else pl.BF16"),
    ("op(t + 2.0, 2.0) - (4.0 if op == pl.mul else 2.0)", "op = pl.mul if {} == 2 else pl.add"),
    ("scaled(t)", "@pl.jit.inline\ndef scaled(t, by={}):\n    return t * by"),
    ("scaled(t)", "BY = {}\n@pl.jit.inline\ndef scaled(t, by=BY):\n    return t * by\nBY = 0"),
    ("scaled(t)", "@pl.inline\ndef scaled(t):\n    return t * {}"),
    ("steps[0](t)", "@pl.jit.inline\ndef scaled(t):\n    return t * {}\nsteps = [scaled]"),
    ("t * max(2.0, 3.0)", "if {} == 2:\n    max = min"),
]
NOT_PROVED = [
    ("t * gain()", "def gain():\n    return {}"),
    ("t * float(os.environ['GAIN_OF_A_TEST'])", "os = types.SimpleNamespace(environ=dict(GAIN_OF_A_TEST='{}'))"),
    ("t * table['gain']", "table = dict(gain={})"),
    ("t * float(array[0])", "array = np.full(1, {})"),
    ("t * options.gain", "class Options:\n    gain = property(lambda self: {})\noptions = Options()"),
    (
        "t * options.gain",
        "class Options:\n    __getattr__ = lambda self, name: {} if name == 'gain' else object.x\noptions = Options()",
    ),
    ("t * Gain.ONLY.value", "Gain = enum.Enum('Gain', dict(ONLY={}))"),
    ("t * [options][0].gain", "options = types.SimpleNamespace(gain={})"),
    (
        "t * gain_of(options)",
        "@pl.jit.inline\ndef gain_of(o):\n    return o.gain\noptions = types.SimpleNamespace(gain={})",
    ),
    ("t * stepped.gain", "stepped.gain = {}"),
    ("t * (2.0 if A is B else 3.0)", "A = range(9)\nB = A if {} == 2 else range(9)"),
    ("scaled(t)", "@composite\ndef scaled(x: Value) -> Value:\n    return pl.mul(x, {})"),
    (
        "scaled(t)",
        "BY = {}\n@pl.function(type=pl.FunctionType.InCore)\n"
        "def scaled(t: pl.Tile[[8, 8], pl.FP32]):\n    return t * BY\nBY = 0",
    ),
    (
        "typed(t)",
        "KIND = [pl.INT32, pl.FP32][{} == 3]\n@pl.jit.inline\ndef typed(t):\n    k: 'pl.Scalar[KIND]' = 1\n"
        "    return t * (3.0 if (k + pl.cast(t[0, 0], pl.INT32)).dtype == pl.FP32 else 2.0)",
    ),
]


@pytest.mark.parametrize(("value", "setup"), PROVED + NOT_PROVED)
def test_a_changed_value_is_seen_however_it_is_reached(starts, value, setup):
    for gain, is_known in [(2.0, False), (2.0, True), (3.0, False), (2.0, True)]:
        assert starts.result(value, setup.format(gain)) == gain
        assert starts.parses == (0 if is_known and (value, setup) in PROVED else 1)


def test_closures_and_helpers_in_other_files(starts):
    for amount, helpers, expected in [
        (1, HELPERS, 12),
        (2, HELPERS, 13),
        (2, HELPERS.replace("10.0", "20.0"), 23),
        (2, HELPERS.replace("t + STEP", "t - STEP"), -7),
        (2, HELPERS.replace("=1.0", "=2.0"), 24),
    ]:
        assert starts.result("stepped(t) + amount", amount=amount, helpers=helpers) == expected
        assert starts.parses == 1


def test_numbers_that_are_equal_in_python_stay_apart(starts):
    signs = [np.signbit(starts.result("t * ZERO", f"ZERO = {zero}")) for zero in ("0.0", "-0.0", "0.0")]
    assert signs == [False, True, False]
    lengths = [starts.result("t * len(f'{ONE}')", f"ONE = {one}") for one in ("1", "1.0", "True")]
    assert lengths == [1, 3, 4]


def test_a_recalled_function_still_notices_changes_and_only_those(starts):
    for _ in range(2):
        assert starts.result("stepped(t) * GAINS[0]", "GAINS = [2.0]\nt = [0]") == 22
    starts.names["t"].append(1)
    assert (starts.again(), starts.parses) == (22, 0)
    starts.names["GAINS"][0] = 3.0
    assert starts.again() == 33
    starts.names["helpers"].STEP = 20.0
    assert starts.again() == 63


RICH = """\
import pypto.language as pl
from helpers_of_a_script import stepped

ROWS = pl.dynamic("ROWS")

@pl.jit.incore
def band(x: pl.Tensor, y: pl.Out[pl.Tensor], row: pl.Scalar[pl.INDEX]):
    total = pl.full([1, 8], dtype=pl.FP32, value=float("-inf"))
    for i in pl.range(2):
        if i > row:
            break
        total = pl.maximum(total, stepped(x[row + i : row + i + 1, :]))
    y[row : row + 1, :] = pl.cast(total, pl.BF16, mode="rint")

@pl.jit
def entry(x: pl.Tensor[[ROWS, 8], pl.FP32], y: pl.Out[pl.Tensor[[ROWS, 8], pl.BF16]], count: pl.Scalar[pl.INDEX]):
    for row in pl.parallel(count):
        band(x, y, row)
    return y
"""


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text,
        lambda text: "# a comment\n\n" + text,
        lambda text: text.replace("    for ", "    # a comment\n    for ").replace(":\n", ":  # another\n"),
        lambda text: text.replace("    ", "  ").replace(" + ", "+"),
    ],
)
def test_a_recalled_parse_has_the_new_places(starts, edit):
    starts.load(RICH).compile(config=starts.config)
    entry = starts.load(edit(RICH), edit(HELPERS))
    recalled = entry.compile(config=starts.config).program
    assert starts.parses == 0
    parsed = entry.parse()
    assert Printed.of(recalled) == Printed.of(parsed)
    for mine, theirs in zip(recalled.functions.values(), parsed.functions.values(), strict=True):
        assert mine.source is theirs.source
        assert [op.effects for op in mine.body.walk()] == [op.effects for op in theirs.body.walk()]


def test_arguments_are_part_of_the_key(starts):
    text = SCRIPT.format(setup="", amount=0, value="t * n + y.shape[0]").replace("pl.Tensor]", "pl.Tensor], n")
    for rows, n, parses in [(8, 2.0, 1), (8, 3.0, 1), (8, 2.0, 0)]:
        y = np.zeros((rows, 8), np.float32)
        starts.load(text)(y, n, config=starts.config)
        assert (y[0, 0], starts.parses) == (n + rows, parses)
    with pytest.raises(pypto.Error):
        starts.load(text)(np.zeros((4, 8), np.float32), 2.0, config=starts.config)


def test_warnings_and_prints_come_at_every_start(starts, capsys):
    for _ in range(2):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            starts.result("t; pl.dump_tag(pl.tensor.dim(y, 0) + pl.read(y, [0, 0]))")
        assert len(caught) == 1
        starts.result("t; pl.static_print('parsed')")
        assert capsys.readouterr().out == "parsed\n"


@pytest.mark.parametrize("package", ["pypto", "pypto_core"])
def test_another_release_parses_again(starts, monkeypatch, package):
    starts.result("t")
    digest = stored_parses.package_digest
    monkeypatch.setattr(stored_parses, "package_digest", lambda name: "edited" if name == package else digest(name))
    assert (starts.result("t"), starts.parses) == (1, 1)


def test_a_damaged_or_disabled_cache_is_not_read(starts):
    starts.result("t")
    (stored,) = starts.config.cache_config.root.glob("programs/parsed-*/*.pickle")
    stored.write_bytes(stored.read_bytes()[:-9])
    assert (starts.result("t"), starts.parses) == (1, 1)
    starts.config.cache_config = pypto.CacheConfig(enabled=False, root=starts.config.cache_config.root)
    assert (starts.result("t"), starts.parses) == (1, 1)


def test_lists_that_share_their_rows_are_not_spelt_out(starts):
    assert (
        starts.result("t * (ROWS if False else 2.0)", "ROWS = [1]\nfor _ in range(60):\n    ROWS = [ROWS, ROWS]") == 2
    )
