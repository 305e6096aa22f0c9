import math
import re

import pytest

SCRIPT = """
import numpy as np
import pypto.language as pl
{setup}

@pl.jit
def model(x: pl.Tensor[[32, 64], pl.FP32], y: pl.Out[pl.Tensor[[32, 64], pl.FP32]]):
    between = pl.create_tensor([32, 64], dtype=pl.FP32)
    for block in pl.spmd(32 // {band}):
        t = x[block * {band} : block * {band} + {band}, :]
        u = {first}
        between[block * {band} : block * {band} + {band}, :] = u
    with pl.at(level=pl.Level.CORE_GROUP):
        v = between[:, :]
        w = {second}
        y[:, :] = w
    return y

model(({x}).astype(np.float32), np.zeros((32, 64), np.float32))
"""
FIRST, STORE, SECOND = 11, 12, 15


@pytest.fixture
def script(tmp_path):
    def write(name, first="t * 2", second="v + 1", band=16, setup="", x="np.random.uniform(1, 2, (32, 64))"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(SCRIPT.format(**locals()), "utf-8")
        return name

    return write


def parting(done):
    assert done.status == 1, done
    return int(re.search(r"first part here:\n.*?:(\d+):", done.out)[1])


def shares(done):
    return {int(line): int(share) for line, share in re.findall(r":(\d+): (\d+)%", done.out)}


def test_a_cancellation_is_where_values_part_and_the_rounding_is_what_adds(command, script):
    done = command("diff", script("a.py", first="t + 100000.0", second="v - 100000.0"))
    assert (parting(done), shares(done)) == (SECOND, {FIRST: 100})


def test_the_error_and_its_shares_are_those_of_the_roundings(command, script):
    """1 + 2**-9 rounds to 1 in BF16, and 1 + 2**-8 does again, to even. Their squares are as 1 to 4."""
    through = 'pl.cast(pl.cast({}, pl.BF16, mode="rint"), pl.FP32)'.format
    done = command("diff", script("a.py", through("t"), through("v + 2**-8"), x="np.full((32, 64), 1 + 2**-9)"))
    assert (done.status, shares(done)) == (0, {SECOND: 80, FIRST: 20})
    error = float(re.search(r"off by (\S+)", done.out)[1])
    assert math.isclose(error, 3 / 515, rel_tol=0.01)
    assert parting(command("diff", "a.py", "--tolerance", "0.001")) == FIRST


def test_an_overflow_that_heals_is_not_named(command, script):
    done = command("diff", script("a.py", "pl.recip(pl.exp(t * 60) + 1) + t + 100000.0", "v - 100000.0"))
    assert parting(done) == SECOND


def test_a_nan_parts_where_it_begins(command, script):
    assert parting(command("diff", script("a.py", "pl.exp(t * 60)", "v / v"))) == FIRST


def test_versions_get_the_same_unseeded_inputs(command, script):
    done = command("diff", script("new.py", band=8, first="t + t"), "--against", script("old.py"))
    assert (done.status, "`y` is the same" in done.out) == (0, True)


def test_a_difference_that_heals_is_passed_over(command, script):
    new, old = script("new.py", first="t * 8 / 4", second="v + 3"), script("old.py", first="t * 4 / 2")
    assert parting(command("diff", new, "--against", old)) == SECOND


def test_other_tiles_still_show_in_the_next_task(command, script):
    assert (
        parting(command("diff", script("new.py", band=8, first="t * 3"), "--against", script("old.py"))) == SECOND - 1
    )


def test_an_edit_within_the_tolerance_is_named_too(command, script):
    new, old = script("new.py", "t + 1000.01", "v - 1000"), script("old.py", "t + 1000", "v - 1000")
    done = command("diff", new, "--against", old)
    assert parting(done) == SECOND
    assert f"within the tolerance:\nnew.py:{FIRST}:" in done.out


def test_each_version_has_its_own_modules(command, script, tmp_path):
    for folder, gain in (("old", 2), ("new", 3)):
        script(f"{folder}/model.py", first="t * GAIN", setup="from diffed_settings import GAIN")
        (tmp_path / folder / "diffed_settings.py").write_text(f"GAIN = {gain}\n")
    assert parting(command("diff", "new/model.py", "--against", "old/model.py")) == FIRST


def test_backends_part_at_a_store(command, script):
    """Sums may reassociate, which a cancellation shows."""
    first = "pl.row_expand_add(t * 0, pl.row_sum(t))"
    x = "np.tile([1e8, 1, -1e8, 1, 1, 1e8, 1, 1, 1, -1e8, 1, 1, 1, 1, 1, 1], (32, 4)) * np.repeat([1, 3, 5, 7], 16)"
    assert parting(command("diff", script("a.py", first, x=x), "--against", "sim")) == STORE
    assert "`y` is the same" in command("diff", script("b.py"), "--against", "sim").out


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (("--against", "gpu"), "give fp64, another version's file"),
        (("--against", "sim", "--backend", "sim"), "with itself"),
        (("--tolerance", "nan"), "give a number"),
        (("--against", "empty.py"), "no run left"),
    ],
)
def test_what_cannot_be_compared_is_refused(words, complaint, command, script, tmp_path):
    (tmp_path / "empty.py").touch()
    done = command("diff", script("a.py"), *words)
    assert (done.status, complaint in done.err) == (1, True), done
