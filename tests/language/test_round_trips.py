"""After every pass the IR prints, parses back to equal IR, and compiles from there to the same numbers."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto.language as pl
from pypto import ir
from pypto.host import lowering
from pypto.host.config import settings_of
from pypto.runtime import RunConfig

ROWS = pl.dynamic("ROWS")
X = np.arange(64, dtype=np.float32).reshape(8, 8)


@pl.jit
def control_flow(x, y):
    lambda_, 和 = 0, 0.5
    while True:
        lambda_ += 1
        if lambda_ % 2:
            continue
        if lambda_ > len(x) or x[0, 0] < 0:
            break
        和 = 和 * 2 if lambda_ != 4 else max(和, -1.0, float("-inf"))
    with pl.at(level=pl.Level.CORE_GROUP, name_hint='it\'s "odd"\n'):
        for _i, (a, b) in pl.range(3, 0, -1, init_values=(x + 0.0, x * -0.0)):
            first, second = pl.yield_(b, a + 和)
        y[:] = first * 100.0 + second


@pl.jit
def ragged(x: pl.Tensor[[ROWS, 8], pl.FP32], y):
    for row in pl.parallel(0, ROWS, 5):
        part = pl.slice(x, [5, 8], [row, 0], valid_shape=[pl.min(5, ROWS - row), 8])
        with pl.at(level=pl.Level.CORE_GROUP):
            tile = pl.load(part, [0, 0], [5, 8])
            for width in pl.pipeline(7, 5, -1, stage=2):
                tile = pl.set_validshape(tile, pl.min(5, ROWS - row), width)
            pl.store(pl.row_sum(tile), [row, 0], y)


@pl.jit.incore
def add(dst, src):
    dst[:] += src
    return dst


@pl.jit.graph
def layer(x, y, n: pl.Scalar[pl.INDEX]):
    scratch, flags = pl.create_tensor([2, 8], dtype=pl.FP32), pl.create_tensor([8], dtype=pl.INT32, init_value=1)
    with pl.manual_scope():
        _, tid = pl.submit(add, scratch, pl.no_dep(x[n * 2 : n * 2 + 2, :]), predicate=(flags[0] > 0))
        pl.submit(add, y[0:2, :], scratch, deps=[tid])
    return y


@pl.jit
def tasks(x, y):
    for n in pl.range(4):
        y = layer(x, y, n)


@pl.jit
def lanes(x, y):
    for block in pl.spmd(2):
        product = pl.matmul(x[block * 4 : block * 4 + 4, :], x, b_trans=True)
        for lane in pl.split_aiv(2, mode=pl.SplitMode.UP_DOWN):
            row = block * 4 + lane * 2
            y[row : row + 2, :] = pl.aiv_shard(product)


@pl.jit
def never_swapped(x, y):
    for _ in pl.range(2):
        with pl.manual_scope():
            for _never in pl.range(0):
                x, y = y, x
        with pl.at(level=pl.Level.CORE_GROUP):
            y[:] += x


EXPECTED = {
    never_swapped: X * 2,
    control_flow: 4 * 100 + X + 8,
    ragged: np.pad(X[:, :6].sum(axis=1, keepdims=True), [(0, 0), (0, 7)]),
    tasks: np.pad(X.reshape(4, 2, 8).sum(axis=0), [(0, 6), (0, 0)]),
    lanes: X @ X.T,
}


@pytest.mark.parametrize("function", EXPECTED, ids=lambda function: function.__name__)
def test_after_every_pass(function, runtime):
    config, stages = RunConfig(backend="sim", runtime=runtime), [function.parse(X, X)]
    lowering.lower(stages[0], settings_of(config), lambda _, program: stages.append(program))
    for text, stage in {stage.as_python(): stage for stage in stages}.items():
        parsed = pl.parse(text)
        ir.assert_structural_equal(parsed, stage)
        y = np.zeros_like(X)
        ir.compile(parsed, backend="sim", runtime=runtime)(X, y)
        assert_array_equal(y, EXPECTED[function], err_msg=text)


def labels(program):
    """All of the IR that Python would let a pass change."""
    ops = [op for function in program.functions.values() for op in function.body.walk()]
    blocks = [*(f.body for f in program.functions.values()), *(region for op in ops for region in op.regions)]
    values = [*(v for op in ops for v in op.results), *(v for block in blocks for v in block.params)]
    attributes = [dict(function.attributes) for function in program.functions.values()]
    return [(value.name, value.producer) for value in values], [dict(op.args) for op in ops], attributes


@pytest.mark.parametrize("function", EXPECTED, ids=lambda function: function.__name__)
@pytest.mark.parametrize("check", [False, True])
def test_no_pass_changes_its_input(function, runtime, check):
    parsed = function.parse(X, X)
    stages = [(parsed, labels(parsed))]
    config = RunConfig(backend="sim", runtime=runtime, check=check)
    lowering.lower(parsed, settings_of(config), lambda _, program: stages.append((program, labels(program))))
    assert len(stages) > 10
    for program, when_made in stages:
        assert labels(program) == when_made
        assert all(v.producer is op for f in program.functions.values() for op in f.body.walk() for v in op.results)


@pytest.mark.parametrize("function", EXPECTED, ids=lambda function: function.__name__)
def test_lowered_ir_compiles_for_any_backend_and_runtime(function, compute):
    y, lowered = np.zeros_like(X), function.lower(X, X, config=RunConfig(backend="sim", runtime="host-build-graph"))
    compute(lowered, X, y)
    assert_array_equal(y, EXPECTED[function])


def test_equality_tells_literals_apart():
    def program(value):
        return pl.parse(f"@pl.function\ndef f(x: pl.Tensor[[8], pl.FP32]):\n    x[0] = {value}")

    assert ir.structural_equal(program("1.0"), program("2 / 2"))
    assert not ir.structural_equal(program("0.0"), program("-0.0"))
    assert not ir.structural_equal(program("1.0"), program("2.0"))


def test_a_file_loads_as_users_save_it(tmp_path):
    text = "import pypto.language as p\nN = 2 * 4\n@p.function\ndef 加(y: p.Tensor[[N], p.FP32]):\n\ty[1] = N\n"
    (tmp_path / "my 核.py").write_text(text, "utf-8-sig", newline="\r\n")
    y = np.zeros(8, np.float32)
    ir.compile(pl.loads(tmp_path / "my 核.py"), backend="sim")(y)
    assert y.tolist() == [0, 8, 0, 0, 0, 0, 0, 0]


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("def f(:", SyntaxError),
        ("N = 1", ValueError),
        ("@pl.function\ndef f(): pass\n@pl.function\ndef g(): pass", ValueError),
        ("N = open('written', 'w')", ValueError),
        ("N = pl.loads('other.py')", ValueError),
        ("N = pl.FP32.__class__", ValueError),
        ("# pypto-ir 999\n@pl.function\ndef f(): pass", ValueError),
    ],
)
def test_bad_text_is_refused_and_never_executed(text, kind, rejected, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with rejected("<text") as caught:
        pl.parse(text)
    assert isinstance(caught.value, kind) and not list(tmp_path.iterdir())
