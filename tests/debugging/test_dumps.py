import sys

import numpy as np
import pytest

import pypto
import pypto.language as pl
from pypto.runtime import RunConfig

CORE = pl.Level.CORE_GROUP
WIDTH = 32


@pl.jit.inline
def doubled(t):
    inner = pl.mul(t, 2.0)
    return inner


@pl.jit
def running_maximum(x: pl.Tensor[[28, 64], pl.FP32], y: pl.Out[pl.Tensor[[28, 1], pl.FP32]]):
    tops = pl.create_tensor([28, 1], dtype=pl.FP32)
    for block in pl.spmd(2, name_hint="scan"):
        top = pl.full([16, 1], dtype=pl.FP32, value=-9.0)
        for k in pl.range(0, 64, WIDTH):
            part = pl.slice(x, [16, WIDTH], [block * 16, k], valid_shape=[16 - block * 4, WIDTH])
            unused = doubled(part)
            new_top = pl.maximum(pl.row_max(part), top)
            top = new_top
        tops = pl.assemble(tops, top, [block * 16, 0])
    pl.dump_tag(tops)
    with pl.at(level=CORE, name_hint="negate", dumps=[y]):
        y[:, :] = pl.neg(tops[:, :])
    with pl.at(level=CORE, name_hint="again"):
        y[:, :] = pl.add(y[:, :], 1.0)
    return y


@pytest.fixture
def x(rand):
    return rand(28, 64)


@pytest.fixture
def dumps_of(x, runtime):
    def run(**options):
        y, config = np.zeros((28, 1), np.float32), RunConfig(runtime=runtime, **options)
        report = running_maximum.compile(x, y, config=config).run(x, y)
        np.testing.assert_array_equal(y, 1 - x.max(axis=1, keepdims=True))
        return report.dumps

    return run


@pytest.mark.parametrize("check", [False, True])
def test_tiles_and_tensors_by_name(x, dumps_of, check):
    dumps = dumps_of(dump=["tops", "unused@scan.1", "top@0"], check=check)
    np.testing.assert_array_equal(dumps.arrays("tops"), [x.max(axis=1, keepdims=True)])
    np.testing.assert_array_equal(dumps.arrays("unused"), [2 * x[16:, :32], 2 * x[16:, 32:]])
    expected = [np.full(16, -9), x[:16, :32].max(axis=1), x[:16].max(axis=1)]
    np.testing.assert_array_equal(np.squeeze(dumps.arrays("top", "scan", block=0)), expected)


def test_tags_choose_the_launches(x, dumps_of):
    assert dumps_of() == ()
    dumps = dumps_of(enable_dump_args=1)
    assert [(dump.name, dump.site.kernel, dump.when) for dump in dumps] == [
        ("tops", "negate", "before"),
        ("y", "negate", "after"),
    ]
    np.testing.assert_array_equal(dumps[1].array, -x.max(axis=1, keepdims=True))
    assert [dump.name for dump in dumps_of(enable_dump_args=2)] == ["x", "tops", "tops", "y", "y", "y"]


def test_a_tagged_program_runs_and_prints_everywhere(x, run):
    y = np.zeros((28, 1), np.float32)
    run(running_maximum, x, y)
    np.testing.assert_array_equal(y, 1 - x.max(axis=1, keepdims=True))
    program = running_maximum.compile(x, y, config=RunConfig(backend="sim")).program
    pypto.ir.assert_structural_equal(pl.parse(program.as_python()), program)


def test_a_plain_call_writes_new_files(x, tmp_path, monkeypatch):
    monkeypatch.setenv("PYPTO_PROG_BUILD_DIR", str(tmp_path))
    monkeypatch.setenv("PYPTO_DUMP", "part@0.1,tops")
    for _ in range(2):
        running_maximum(x, np.zeros((28, 1), np.float32))
    with np.load(tmp_path / "args_dump/run_1.npz") as stored:
        assert set(stored) == {"#format", "tops#0", "part@0.1#0", "part@0.1#1"}
        np.testing.assert_array_equal(stored["part@0.1#1"], x[16:, 32:])


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"dump": ["parts"]}, "Did you mean: part"),
        ({"dump": ["part@7"]}, "no such task"),
        ({"dump": ["part"], "backend": "cpu"}, "no effect on the cpu backend"),
    ],
)
def test_what_dumps_nothing_says_so(options, words, dumps_of):
    with pytest.warns(pypto.PyptoWarning, match=words):
        assert dumps_of(**options) == ()


def test_a_malformed_request_is_refused(rejected):
    with rejected("NAME@TASK.BLOCK"):
        RunConfig(dump=["a@b.c"])


@pl.jit
def stops(x: pl.Tensor[[28, 64], pl.FP32], y: pl.Out[pl.Tensor[[28, WIDTH], pl.FP32]]):
    for block in pl.spmd(2):
        last = x[0:16, 0:WIDTH]
        total = pl.slice(x, [16, WIDTH], [block * 16, 0], valid_shape=[16 - block * 4, WIDTH])
        for k in pl.range(block + 1):
            last = pl.mul(total, 2.0)
            total = pl.add(total, last)
        half = 0.5
        if block == 1:
            breakpoint()
        y = pl.assemble(y, total, [block * 16, 0])
    return y


@pytest.fixture
def frames(monkeypatch):
    seen = []

    def hook():
        frame = sys._getframe(1)
        seen.append((frame.f_code.co_filename, dict(frame.f_locals), frame.f_globals["WIDTH"]))

    monkeypatch.setattr(sys, "breakpointhook", hook)
    return seen


@pytest.mark.parametrize("check", [False, True])
def test_a_breakpoint_binds_the_users_names(x, frames, check):
    y = np.zeros((28, WIDTH), np.float32)
    stops(x, y, config=RunConfig(backend="sim", check=check))
    ((file, names, width),) = frames
    assert (file, width, names["block"], names["half"]) == (__file__, WIDTH, 1, 0.5)
    np.testing.assert_allclose(names["total"], 9 * x[16:, :WIDTH], rtol=1e-6)
    np.testing.assert_array_equal(names["x"], x)
    assert not names["x"].flags.writeable
    assert "last" not in names  # the loop's value is not kept, and the one from before it would be wrong


def test_other_backends_say_that_a_breakpoint_has_no_effect(x, frames):
    y = np.zeros((28, WIDTH), np.float32)
    with pytest.warns(pypto.PyptoWarning, match="no effect on the cpu backend"):
        stops(x, y, config=RunConfig(backend="cpu"))
    stops.compile(x, y, config=RunConfig(backend="sim")).estimate(x, y)
    np.testing.assert_allclose(y[:16], 3 * x[:16, :WIDTH], rtol=1e-6)
    assert not frames
