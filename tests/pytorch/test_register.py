"""Kernels as custom ops, against the same maths in PyTorch."""

import re
import runpy
from pathlib import Path

import pytest
import torch

import pypto
import pypto.language as pl
from pypto.runtime import CompileOptions
from pypto.torch import init, register

pytestmark = pytest.mark.filterwarnings("ignore:Input #. requires gradient and is not a double")
FP32_TOLERANCES = {"eps": 1e-2, "atol": 1e-3, "rtol": 1e-3}
ROWS = pl.dynamic("ROWS")
Rows = pl.Tensor[[ROWS, 16], pl.FP32]


@pytest.fixture(scope="module")
def manual(tmp_path_factory):
    """What the manual's example defines. It checks its own results too."""
    page = (Path(__file__).parents[2] / "docs/pytorch.md").read_text("utf-8")
    script = tmp_path_factory.mktemp("manual") / "example.py"
    script.write_text(re.search(r"(?ms)^```python\n(.*?)^```", page)[1], "utf-8")
    torch.manual_seed(0)
    return runpy.run_path(str(script))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pl.jit
def decay(x: Rows, h: pl.InOut[Rows], rate: pl.Scalar[pl.FP32], y: pl.Out[Rows], gain: pl.constexpr = 2.0):
    """`y = exp(gain * x)`, and `h = rate * h * h + y`."""
    for row in pl.spmd(pl.tensor.dim(x, 0)):
        grown = pl.exp(pl.mul(x[row : row + 1, :], gain))
        old = h[row : row + 1, :]
        h = pl.assemble(h, pl.add(pl.mul(pl.mul(old, old), rate), grown), [row, 0])
        y = pl.assemble(y, grown, [row, 0])
    return y, h


@pl.jit
def decay_backward(
    grad_x: pl.Out[Rows], grad_h: pl.InOut[Rows], grad_y: Rows, y: Rows, h: Rows, rate: float, gain: pl.constexpr
):
    for row in pl.spmd(pl.tensor.dim(y, 0)):
        of_h = grad_h[row : row + 1, :]
        grad_x[row : row + 1, :] = pl.mul(pl.mul(pl.add(grad_y[row : row + 1, :], of_h), y[row : row + 1, :]), gain)
        grad_h[row : row + 1, :] = pl.mul(pl.mul(of_h, h[row : row + 1, :]), 2.0 * rate)
    return grad_x, grad_h


decay_op = register(decay, "tests::decay", constexpr={"gain": 0.5}, backward=decay_backward)


def through_kernel(x, h):
    return decay_op(x, h.clone(), 0.25, torch.empty_like(x))


def in_pytorch(x, h):
    return torch.exp(0.5 * x), 0.25 * h * h + torch.exp(0.5 * x)


def test_it_writes_in_place_and_returns_what_the_kernel_returns():
    x, h, y = torch.randn(3, 4, 16)
    expected = in_pytorch(x, h)
    first, second = torch.ops.tests.decay(x, h, rate=0.25, y=y)
    assert first is y
    assert second is h
    torch.testing.assert_close((y, h), expected)


@pytest.mark.parametrize("requires_grad", [False, True])
def test_opcheck(requires_grad):
    x = torch.randn(4, 16, requires_grad=requires_grad)
    verdicts = torch.library.opcheck(decay_op, (x, torch.randn(4, 16), 0.25, torch.zeros(4, 16)))
    assert set(verdicts.values()) == {"SUCCESS"}


def test_gradcheck():
    x, h = torch.randn(2, 16, requires_grad=True), torch.randn(2, 16, requires_grad=True)
    assert torch.autograd.gradcheck(through_kernel, (x, h), **FP32_TOLERANCES)


@pytest.mark.parametrize("requires_grad", [False, True])
def test_one_compiled_graph_serves_every_size(requires_grad):
    compiled = torch.compile(through_kernel, fullgraph=True, dynamic=True)
    for rows, stance in ((3, "default"), (5, "fail_on_recompile")):
        inputs = [torch.randn(rows, 16, requires_grad=requires_grad) for _ in "xh"]
        with torch.compiler.set_stance(stance):
            results, expected = compiled(*inputs), in_pytorch(*inputs)
        torch.testing.assert_close(results, expected)
        if requires_grad:
            seeds = list(torch.randn(2, rows, 16))
            torch.testing.assert_close(*(torch.autograd.grad(side, inputs, seeds) for side in (results, expected)))


class Block(torch.nn.Module):
    def __init__(self, activation):
        super().__init__()
        torch.manual_seed(1)
        self.gate, self.up, self.down = torch.nn.Linear(8, 32), torch.nn.Linear(8, 32), torch.nn.Linear(32, 1)
        self.activation = activation

    def forward(self, x):
        return self.down(self.activation(self.gate(x), self.up(x)))


def losses(model):
    x = torch.randn(64, 8, generator=torch.Generator().manual_seed(2))
    optimizer, history = torch.optim.SGD(model.parameters(), lr=0.1), []
    for _ in range(50):
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(model(x), x[:, :1] * x[:, 1:2])
        loss.backward()
        optimizer.step()
        history.append(loss.detach())
    return torch.stack(history)


@pytest.mark.parametrize("mode", ["eager", "compiled"])
def test_a_module_trains_as_in_pure_pytorch(manual, mode):
    expected = losses(Block(lambda gate, up: torch.nn.functional.silu(gate) * up))
    assert expected[-1] < expected[0] / 10
    swiglu = manual["swiglu_op"]
    model = Block(lambda gate, up: swiglu(gate, up, torch.empty_like(gate)))
    actual = losses(torch.compile(model, fullgraph=True) if mode == "compiled" else model)
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=0)


@pl.jit
def two_shifts(x: Rows, a: pl.Out[Rows], b: pl.Out[Rows]):
    with pl.at(level=pl.Level.CORE_GROUP):
        row = pl.load(x, [0, 0], [1, 16])
        second = pl.store(pl.add(row, 1.0), [0, 0], a)
        first = pl.store(pl.add(row, 2.0), [0, 0], b)
    return first, second


def test_results_are_followed_back_to_their_parameters():
    x, a, b = torch.zeros(3, 1, 16)
    results = register(two_shifts, "tests::two_shifts")(x, a, b)
    assert [result[0, 0].item() for result in results] == [2, 1]


def test_results_under_each_others_names_are_refused(rejected):
    @pl.jit
    def crossed(a: pl.InOut[pl.Tensor], b: pl.InOut[pl.Tensor]):
        with pl.at(level=pl.Level.CORE_GROUP):
            a[:, :] = pl.add(b, 1.0)
            b[:, :] = pl.add(b, 2.0)
        a, b = b, a
        return a, b

    with rejected("returns b, a under the names a, b"):
        register(crossed, "tests::crossed")(torch.zeros(4, 16), torch.zeros(4, 16))


def test_integers_bf16_and_no_result_under_compile():
    @pl.jit
    def fill_rows(y: pl.InOut[pl.Tensor], rows: pl.Scalar[pl.INDEX], is_on: bool):
        for row in pl.spmd(rows):
            if is_on:
                y[row : row + 1, :] = pl.full([1, 16], pl.BF16, 1.0)

    op = register(fill_rows, "tests::fill_rows")

    def half_filled(y):
        op(y, y.shape[0] // 2, True)
        return y.sum()

    compiled = torch.compile(half_filled, fullgraph=True, dynamic=True, backend="aot_eager")
    assert [compiled(torch.zeros(rows, 16, dtype=torch.bfloat16)) for rows in (4, 6)] == [32, 48]


def test_a_stale_saved_tensor_is_noticed():
    weight, y = torch.ones(1, 16, requires_grad=True), torch.zeros(1, 16)
    loss = (weight * y).sum()
    register(two_shifts, "tests::two_shifts")(torch.ones(1, 16), y, torch.ones(1, 16))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_gradient_is_never_dropped(rejected):
    @pl.jit
    def only_of_h(grad_h: pl.InOut[Rows]):
        return grad_h

    args = torch.ones(1, 16, requires_grad=True), torch.ones(1, 16), 1.0, torch.zeros(1, 16)
    with rejected("`only_of_h` computes no gradient for `x`"):
        register(decay, "tests::partly", backward=only_of_h)(*args)
    inference_only = register(decay, "tests::inference_only")
    with rejected("no backward kernel", "`x` requires grad"):
        inference_only(*args)
    with torch.no_grad():
        torch.testing.assert_close(inference_only(*args)[0], torch.exp(2 * args[0]))


def test_a_write_must_be_declared(rejected):
    @pl.jit
    def sly(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=pl.Level.CORE_GROUP):
            x[:, :] = pl.add(y, 1.0)

    x = torch.zeros(4, 16)
    with rejected("must declare that it writes `x`"):
        register(sly, "tests::sly")(x, torch.zeros(4, 16))
    assert not x.any()


@pl.jit
def misnamed(gradient: Rows, grad_x: pl.Out[Rows]):
    return grad_x


@pl.jit
def overwriting(x: pl.InOut[Rows]):
    return x


@pytest.mark.parametrize(
    ("kernel", "name", "options", "words"),
    [
        (decay, "decay", {}, "is no name for an op"),
        (decay, "tests::decay", {}, "another op named tests::decay"),
        (decay, "aten::add", {}, "another op named aten::add"),
        (print, "tests::refused", {}, "pass a @pl.jit function"),
        (decay, "tests::refused", {"constexpr": {"rate": 1}}, "no pl.constexpr parameter `rate`"),
        (decay_backward, "tests::refused", {}, "needs a value for `gain`"),
        (decay, "tests::refused", {"backward": misnamed}, "nothing to take for `gradient`"),
        (decay, "tests::refused", {"backward": overwriting}, "must not write `x`"),
        (decay, "tests::refused", {"config": "cpu"}, "RunConfig"),
    ],
)
def test_a_wrong_registration_is_refused(rejected, kernel, name, options, words):
    with rejected(words):
        register(kernel, name, **options)


def test_the_same_registration_gives_the_same_op():
    assert register(decay, "tests::decay", constexpr={"gain": 0.5}, backward=decay_backward) is decay_op


def test_a_registration_changes_the_key_of_compiled_graphs():
    """Or else a later process would call an edited backward kernel with its arguments in the old order."""
    before = torch.compiler.config.cache_key_tag
    register(decay, "tests::keyed", backward=decay_backward)
    assert torch.compiler.config.cache_key_tag != before


def test_init_sets_what_an_ops_config_leaves_open(rejected):
    own = register(two_shifts, "tests::own_platform", config=CompileOptions(platform="a2a3sim"))
    try:
        init(device=0, platform="a5", runtime="tensormap_and_ringbuffer")
        own(*torch.zeros(3, 1, 16))
        with pytest.warns(pypto.PyptoWarning, match="the platform is a5, but this runs on the CPU"):
            register(two_shifts, "tests::two_shifts")(*torch.zeros(3, 1, 16))
        with pytest.warns(pypto.PyptoWarning, match="workspace_budget_bytes= has no effect"):
            init(workspace_budget_bytes=1)
        with rejected("nowhere"):
            init(runtime="nowhere")
    finally:
        init()
