"""`pypto.autotune`. No test depends on which of two measured times is shorter."""

import numpy as np
import pytest

import pypto
import pypto.language as pl
from pypto.runtime import RunConfig


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PYPTO_CACHE_DIR", str(tmp_path / "cache"))


@pl.jit
def add_one(x: pl.InOut[pl.Tensor], ROWS: pl.constexpr):
    for block in pl.spmd(512 // ROWS):
        x[block * ROWS : block * ROWS + ROWS, :] = pl.add(x[block * ROWS : block * ROWS + ROWS, :], 1.0)


@pl.jit
def matmul(a: pl.Tensor, b: pl.Tensor, c: pl.Out[pl.Tensor], TILE: pl.constexpr):
    for block in pl.spmd((256 // TILE) * (256 // TILE)):
        row = block // (256 // TILE) * TILE
        col = block % (256 // TILE) * TILE
        c[row : row + TILE, col : col + TILE] = pl.matmul(
            a[row : row + TILE, :], b[:, col : col + TILE], out_dtype=pl.FP32
        )


def zeros(cols=256):
    return np.zeros((512, cols), np.float32)


@pytest.mark.parametrize("by", ["time", "estimate"])
def test_trials_leave_the_tensors_alone_and_skip_what_does_not_fit(by, capsys):
    tuned = pypto.autotune({"ROWS": [16, 512, 64]}, by=by)(add_one)
    tuned(x := zeros(), config=RunConfig(backend="sim"))
    assert (x == 1).all()
    assert [trial.microseconds is None for trial in tuned.trials] == [False, True, False]
    assert "Vec" in tuned.trials[1].problem
    assert tuned.best["ROWS"] in (16, 64)
    progress = capsys.readouterr().err.splitlines()
    assert len(progress) == 3
    assert "2 of 3: ROWS=512: skipped" in progress[1]


def test_a_naive_matmul_gets_twice_as_fast_by_the_estimate():
    tuned = pypto.autotune({"TILE": [16, 64]}, by="estimate")(matmul)
    a, b = (np.random.default_rng(seed).integers(-3, 4, (256, 256)).astype(np.float16) for seed in (1, 2))
    tuned(a, b, c := np.zeros((256, 256), np.float32), config=RunConfig(backend="sim"))
    assert (c == a.astype(np.float32) @ b.astype(np.float32)).all()
    assert tuned.best == {"TILE": 64}
    assert tuned.trials[0].microseconds > 2 * tuned.trials[1].microseconds


def test_the_winner_is_remembered_for_its_own_case_only(capsys):
    def tunes(cols, choices=(16, 64)):
        pypto.autotune({"ROWS": list(choices)}, by="estimate")(add_one)(zeros(cols), config=RunConfig(backend="sim"))
        return "tuning" in capsys.readouterr().err

    assert [tunes(256), tunes(256), tunes(128), tunes(256, (16, 32)), tunes(128)] == [True, False, True, True, False]


def test_only_a_scalar_that_is_a_key_tunes_again(capsys):
    @pl.jit
    def scaled(x: pl.InOut[pl.Tensor], factor: pl.Scalar[pl.FP32], turns: pl.Scalar[pl.INT32], ROWS: pl.constexpr):
        with pl.at(level=pl.Level.CORE_GROUP):
            for _ in pl.range(turns):
                x[:ROWS, :] = pl.mul(x[:ROWS, :], factor)

    tuned = pypto.autotune([{"ROWS": 8}], key=["turns"], by="estimate")(scaled)
    for factor, turns in [(1.0, 1), (2.0, 1), (2.0, 3)]:
        tuned(zeros(), factor, turns, config=RunConfig(backend="sim"))
    assert capsys.readouterr().err.count("tuning") == 2


def test_when_nothing_fits_the_error_gives_the_reasons(rejected):
    with rejected("no choice for `add_one` works", "ROWS=512", "Vec"):
        pypto.autotune({"ROWS": [512]}, by="estimate")(add_one)(zeros(), config=RunConfig(backend="sim"))


@pytest.mark.parametrize(
    ("use", "words"),
    [
        (lambda: pypto.autotune([]), "1 to 4096 choices"),
        (lambda: pypto.autotune([{"ROWS": 1}, {"COLS": 1}]), "the same parameters"),
        (lambda: pypto.autotune({"A": range(10**4), "B": range(10**4)}), "1 to 4096 choices"),
        (lambda: pypto.autotune({"ROWS": [1]}, by="luck"), 'use "time" or "estimate"'),
        (lambda: pypto.autotune({"ROWS": [1]})(zeros), "above @pl.jit"),
        (lambda: pypto.autotune({"COLS": [1]})(add_one), "no pl.constexpr `COLS`"),
        (lambda: pypto.autotune({"ROWS": [1]}, key=["n"])(add_one), "no parameter `n`"),
        (lambda: pypto.autotune({"ROWS": [1]})(add_one)(zeros(), ROWS=1), "the tuner gives the rest"),
    ],
)
def test_bad_use_is_explained(use, words, rejected):
    with rejected(words):
        use()


def test_many_choices_draw_no_warning_about_compiling_again(recwarn):
    @pypto.autotune({"STEP": range(12)}, by="estimate")
    @pl.jit
    def shift(x: pl.InOut[pl.Tensor], STEP: pl.constexpr):
        with pl.at(level=pl.Level.CORE_GROUP):
            x[0:8, :] = pl.add(x[0:8, :], 1.0 + STEP)

    shift(zeros(), config=RunConfig(backend="sim"))
    assert len(shift.trials) == 12
    assert not recwarn
