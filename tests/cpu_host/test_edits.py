"""What an edit compiles again, and that whatever is reused gives the new numbers and names the new lines."""

import itertools
import runpy
import shutil
import warnings

import numpy as np
import pytest

import pypto
from pypto.host import lowering
from pypto.ir import CompiledProgram
from pypto.runtime import RunConfig
from pypto_backend_cpu import build, effort, pieces

HEAD = """\
import pypto.language as pl

@pl.jit
def entry(x: pl.Tensor, y: pl.Out[pl.Tensor], at: pl.Tensor):
"""
SCALE = """\
    with pl.at(level=pl.Level.CORE_GROUP, name_hint="scale"):
        row = at[0]
        y[0:4, :] = x[row : row + 4, :] * 2.0  # first load
"""
SHIFT = """\
    with pl.at(level=pl.Level.CORE_GROUP, name_hint="shift"):
        start = at[1]
        y[4:8, :] = x[start : start + 4, :] + 1.0  # second load
"""
DIVIDE = """\
    with pl.at(level=pl.Level.CORE_GROUP, name_hint="divide"):
        at[3] = 12 // at[2]  # division
        assert at[3] > 0  # assertion
"""
PROGRAM = HEAD + SCALE + SHIFT + DIVIDE
X = np.arange(64, dtype=np.float32).reshape(8, 8)


class Editor:
    """Compiles one text after another into a cache of its own, and tells what each has cost."""

    def __init__(self, folder, monkeypatch):
        self.root, self._folder, self._serial = folder / "cache", folder, itertools.count()
        self.config = RunConfig(backend="cpu", cache_config=pypto.CacheConfig(enabled=True, root=self.root))
        self.kernels, self.lowerings, self.links = 0, 0, 0
        self._count(monkeypatch, pieces, "_units", "kernels", lambda units: sum(map(len, units)))
        self._count(monkeypatch, lowering, "lower", "lowerings")
        self._count(monkeypatch, build, "objects_of", "links")

    def _count(self, monkeypatch, module, name, counter, amount=None):
        original = getattr(module, name)

        def counted(*args):
            result = list(original(*args)) if amount else original(*args)
            setattr(self, counter, getattr(self, counter) + (amount(result) if amount else 1))
            return result

        monkeypatch.setattr(module, name, counted)

    def compile(self, text):
        self.kernels, self.lowerings, self.links, self.text = 0, 0, 0, text
        self.file = self._folder / f"version{next(self._serial)}.py"
        self.file.write_text(text)
        self.compiled = runpy.run_path(str(self.file))["entry"].compile(X, X, np.ones(4, np.int32), config=self.config)
        return self.compiled

    def run(self, first=0, second=4, divisor=1):
        y = np.zeros_like(X)
        self.compiled(X, y, np.int32([first, second, divisor, 0]))
        return y

    def place_of(self, mark):
        (line,) = [n for n, line in enumerate(self.text.splitlines(), 1) if line.endswith(mark)]
        return str(self.file), line

    def check(self, scale=2.0, shift=1.0):
        np.testing.assert_array_equal(self.run(), np.vstack([X[:4] * scale, X[4:] + shift]))
        for mark, fault in [
            ("first load", {"first": 8}),
            ("second load", {"second": 8}),
            ("division", {"divisor": 0}),
            ("assertion", {"divisor": -1}),
        ]:
            with pytest.raises(pypto.Error) as raised:
                self.run(**fault)
            assert raised.value.span[:2] == self.place_of(mark)
        with warnings.catch_warnings(record=True) as clipped:
            warnings.simplefilter("always")
            self.run(first=6, second=7)
        places = {(warning.filename, warning.lineno) for warning in clipped}
        assert places == {self.place_of("first load"), self.place_of("second load")}


@pytest.fixture
def editor(tmp_path, monkeypatch):
    editor = Editor(tmp_path, monkeypatch)
    editor.compile(PROGRAM)
    editor.check()
    assert (editor.kernels, editor.lowerings) == (3, 1)
    return editor


@pytest.mark.parametrize(
    "text",
    [
        "# a comment\n" + PROGRAM,
        HEAD + SCALE + "\n    # a comment\n" + SHIFT + DIVIDE,
        PROGRAM.replace(" = ", "   =  "),
    ],
)
def test_moved_lines_are_neither_lowered_nor_compiled(editor, text):
    editor.compile(text)
    editor.check()
    assert (editor.lowerings, editor.links) == (0, 0)


def test_other_names_compile_no_c(editor):
    compiled = editor.compile(PROGRAM.replace("start", "begin").replace('"scale"', '"twice"').replace("x", "source"))
    editor.check()
    assert editor.links == 0
    assert compiled.run(X, X.copy(), np.ones(4, np.int32)).tasks[0].name == "twice"
    with pytest.raises(pypto.Error, match="`source`"):
        editor.run(first=8)


def test_reordered_kernels_are_not_compiled_again(editor):
    editor.compile(HEAD + DIVIDE + SHIFT + SCALE)
    editor.check()
    assert editor.kernels == 0


def test_only_a_changed_kernel_is_compiled(editor):
    # It gains sites, which moves the numbers of all later ones.
    editor.compile(PROGRAM.replace("* 2.0", "* 3.0 + x[0:4, :] - x[0:4, :] * 1.0"))
    editor.check(scale=3.0)
    assert editor.kernels == 1
    editor.compile(PROGRAM.replace("+ 1.0", "+ 5.0"))
    editor.check(shift=5.0)
    assert editor.kernels == 1


def test_equal_kernels_share_their_code_and_not_their_lines(editor):
    twice = [DIVIDE.replace("12", "24").replace("# division", f"# {word}") for word in ("once", "again")]
    editor.compile(HEAD + twice[0] + SCALE.replace("row = at[0]", "row = at[0]; at[2] = 0") + twice[1])
    assert editor.kernels == 2
    for divisor, mark in [(0, "once"), (1, "again")]:
        with pytest.raises(pypto.Error) as raised:
            editor.run(divisor=divisor)
        assert raised.value.span[:2] == editor.place_of(mark)


def test_a_deadlock_names_its_new_line(editor):
    stuck = HEAD + "    for n in pl.spmd(2):\n        if n == 0:\n            pl.system.syncall()  # barrier\n"
    for text in (stuck, "\n\n" + stuck, stuck.replace(HEAD, HEAD + SCALE)):
        editor.compile(text)
        with pytest.raises(pypto.Error, match="deadlock") as raised:
            editor.run()
        assert raised.value.span[:2] == editor.place_of("barrier")


def test_a_print_keeps_its_own_label(editor, capsys):
    printing = '    with pl.at(level=pl.Level.CORE_GROUP):\n        pl.print("{}", at[{}])\n'
    for before, labels in [("", "ab"), (SCALE, "cd")]:
        editor.compile(HEAD + before + printing.format(labels[0], 1) + printing.format(labels[1], 2))
        editor.run(second=5, divisor=7)
        first, second = capsys.readouterr().out.splitlines()
        assert (first[0], first[-1], second[0], second[-1]) == (labels[0], "5", labels[1], "7")
    assert editor.kernels == 0


@pytest.mark.parametrize("kind", ["unit", "library", ""])
def test_damaged_parts_are_built_again(editor, kind):
    for file in editor.root.glob(f"programs/{kind}*/*.*"):
        if file.is_file():
            file.write_bytes(file.read_bytes()[:100])
    for text, scale in [(PROGRAM.replace("x", "source"), 2.0), (PROGRAM.replace("2.0", "4.0"), 4.0)]:
        editor.compile(text)
        editor.check(scale)


def test_the_cache_may_be_deleted_while_the_compiler_runs(editor):
    editor.compile(PROGRAM.replace("2.0", "4.0"))
    shutil.rmtree(editor.root)
    editor.check(scale=4.0)


def test_aliases_go_with_their_entries(editor, monkeypatch):
    monkeypatch.setenv("PYPTO_CACHE_LIMIT_MB", "0")
    editor.compile(PROGRAM.replace("2.0", "4.0"))
    editor.check(scale=4.0)
    assert len(list(editor.root.glob("programs/[!.]*"))) == 1
    assert all(link.exists() for link in editor.root.glob("programs/.aliases/*"))


def test_an_artifact_has_its_sources_at_once_and_the_rest_after_the_build(editor, monkeypatch, tmp_path):
    monkeypatch.setenv("PYPTO_PROG_BUILD_DIR", str(tmp_path / "artifacts"))
    directory = editor.compile(PROGRAM.replace("2.0", "4.0")).output_dir
    assert {file.name for file in directory.iterdir()} == {"manifest.json", "program.py", "program.c"}
    editor.compiled = CompiledProgram.from_dir(directory, cache_config=editor.config.cache_config)
    editor.check(scale=4.0)
    assert editor.lowerings == 1
    assert (directory / "cpu.json").exists() and len(list(directory.glob("*.so"))) == 2


def test_an_artifact_that_was_edited_is_read_again(editor, monkeypatch, tmp_path):
    monkeypatch.setenv("PYPTO_PROG_BUILD_DIR", str(tmp_path / "artifacts"))
    stored = editor.compiled.output_dir / "program.py"
    stored.write_text(stored.read_text().replace("2.0", "8.0"))
    editor.compiled = CompiledProgram.from_dir(stored.parent)
    editor.check(scale=8.0)


HEAVY = """\
    for n in pl.spmd({blocks}):
        y[0:4, :] = pl.exp(x[0:4, :]) / 7.0
"""


@pytest.mark.parametrize(
    ("heavy", "light", "expected"),
    [
        ("1000000", SHIFT, {"shift"}),
        ("2", SHIFT, set()),
        ("at[0]", SHIFT, set()),
        ("1000000", "    for _ in pl.range(at[0]):\n" + "".join(f"    {line}\n" for line in SHIFT.splitlines()), set()),
    ],
)
def test_only_kernels_that_are_sure_to_be_negligible_go_unoptimised(editor, heavy, light, expected):
    editor.compile(HEAD + HEAVY.format(blocks=heavy.replace("at[0]", "pl.read(at, [0])")) + light)
    assert effort.negligible_kernels(editor.compiled._lowering.lowered()) == expected


def test_a_quick_build_gives_the_same_bits(editor, tmp_path, monkeypatch):
    text = HEAD + (
        "    with pl.at(level=pl.Level.CORE_GROUP):\n"
        "        t = pl.exp(x * 0.37 + 0.11) * x + pl.sqrt(x)\n"
        "        y[:] = pl.row_expand_div(t, pl.row_sum(t)) + pl.matmul(t, x) * 1e-9\n"
    )
    editor.compile(text)
    optimised = editor.run()
    shutil.rmtree(editor.root)
    monkeypatch.setattr(build, "negligible_kernels", lambda program: set(program.functions))
    editor.compile(text)
    assert editor.run().tobytes() == optimised.tobytes()
    assert len(list(editor.root.glob("programs/.aliases/*-quick"))) == 1
