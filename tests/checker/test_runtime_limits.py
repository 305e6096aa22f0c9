"""The limits of the chip's runtime, each from both sides."""

import runpy

import numpy as np
import pytest

import pypto.language as pl

CORE = pl.Level.CORE_GROUP


@pl.jit.incore
def copy(x, y: pl.Out[pl.Tensor]):
    y[:] = x


@pytest.mark.parametrize(("cores", "multiplies"), [(48, False), (24, True)])
def test_a_barrier_of_more_blocks_than_cores(faulty, judged, tensors, cores, multiplies):
    blocks = cores + 1 if faulty else cores

    @pl.jit
    def entry(x, y):
        for block in pl.spmd(blocks):  # <- here
            pl.system.syncall()  # <- here
            y[block * 32 : block * 32 + 32, :] = pl.matmul(x, x) if multiplies else pl.neg(x)

    judged(entry, tensors(32, 32 * blocks), "runtime-limit", f"has {cores}")


def test_a_barrier_that_is_never_reached_cannot_hang(faulty, warned, tensors):
    blocks = 49 if faulty else 48

    @pl.jit
    def entry(x, y):
        for block in pl.spmd(blocks):  # <- here
            if pl.read(x, [0, 0]) > 1.0:
                pl.system.syncall()  # <- here
            y[block : block + 1, :] = x

    warned(entry, tensors(1, blocks), "runtime-limit")


def test_blocks_that_must_start_together(faulty, warned, tensors):
    blocks = 73 if faulty else 72

    @pl.jit
    def entry(x, y):
        for block in pl.spmd(blocks, sync_start=True):  # <- here
            y[block : block + 1, :] = x

    warned(entry, tensors(1, blocks), "runtime-limit", "a5 has 72 vector cores", platform="a5sim")


@pytest.mark.parametrize("runtime", ["host-build-graph"])
def test_a_task_with_too_many_edges(faulty, warned, tensors):
    rows = 129 if faulty else 128

    @pl.jit
    def entry(x, mid, y):
        for row in pl.parallel(rows):
            copy(x, mid[row : row + 1, :])
        with pl.at(level=CORE):  # <- here
            y[:] = pl.col_sum(mid)

    warned(entry, tensors(1, rows, 1), "runtime-limit", "waits for 129")


@pytest.mark.parametrize("runtime", ["host-build-graph"])
def test_an_allocation_is_an_edge_too(faulty, warned, tensors):
    rows = 128 if faulty else 127

    @pl.jit
    def entry(x, y):
        mid = pl.create_tensor([rows, 32], pl.FP32)
        for row in pl.parallel(rows):
            copy(x, mid[row : row + 1, :])
        with pl.at(level=CORE):  # <- here
            y[:] = pl.col_sum(mid)

    warned(entry, tensors(1, 1), "runtime-limit", "128 others and 1 of its tensors' allocations")


@pytest.mark.parametrize("runtime", ["host-build-graph"])
def test_a_graph_call_is_one_task(faulty, warned, tensors):
    rows = 129 if faulty else 128

    @pl.jit.graph
    def total(mid: pl.Tensor, y: pl.InOut[pl.Tensor]):
        with pl.at(level=CORE):
            y[:] = pl.col_sum(mid)

    @pl.jit
    def entry(x, mid, y):
        for row in pl.parallel(rows):
            copy(x, mid[row : row + 1, :])
        total(mid, y)  # <- here

    warned(entry, tensors(1, rows, 1), "runtime-limit", "`total` waits for 129")


@pytest.mark.parametrize("runtime", ["host-build-graph"])
def test_the_host_cannot_reach_a_created_tensor(faulty, warned):
    @pl.jit
    def entry(given):
        cells = pl.create_tensor([16], pl.INT32) if faulty else given
        pl.write(cells, [0], 1)  # <- here

    warned(entry, [np.zeros(16, np.int32)], "runtime-limit", "cannot reach")


def test_more_blocks_than_the_runtime_can_count(faulty, warned, tensors):
    blocks = 2**15 if faulty else 2**15 - 1

    @pl.jit
    def entry(x, y):
        for block in pl.spmd(blocks):  # <- here
            if block == 0:
                y[:] = x

    warned(entry, tensors(1, 1), "runtime-limit", "32768 blocks")


@pytest.fixture
def limits_passed(tmp_path, run_checked):
    """The messages for the `entry` of a text. These programs are too repetitive to write out."""

    def check(text, *args):
        script = tmp_path / "script.py"
        script.write_text(f"import pypto.language as pl\nCORE = pl.Level.CORE_GROUP\n{text}")
        warnings = run_checked(runpy.run_path(str(script))["entry"], *args).check_warnings
        assert {finding.kind for finding in warnings} <= {"runtime-limit"}
        return [finding.message for finding in warnings]

    return check


@pytest.mark.filterwarnings("ignore::pypto.PyptoWarning")
@pytest.mark.parametrize(("first", "most"), [("x0", 32), ("pl.exp(pl.matmul(x0, x0))", 31)], ids=["vector", "mixed"])
def test_the_tensors_of_a_task(faulty, limits_passed, tensors, first, most):
    count = most + 1 if faulty else most
    names = [f"x{n}" for n in range(count - 1)]
    text = f"""
@pl.jit
def entry({", ".join(names)}, y):
    with pl.at(level=CORE):
        y[:] = {" + ".join([first, *names])}
"""
    messages = limits_passed(text, *tensors(*[32] * count))
    assert ["33 tensors" in message for message in messages] == ([True] if faulty else [])


@pytest.mark.filterwarnings("ignore::pypto.PyptoWarning")
def test_the_scalars_of_a_task(faulty, limits_passed, tensors):
    names = [f"s{n}" for n in range(17 if faulty else 16)]
    text = f"""
@pl.jit
def entry(x, y):
    {"; ".join(f"{name} = pl.read(x, [0, {n}])" for n, name in enumerate(names))}
    with pl.at(level=CORE):
        y[:] = x + {" + ".join(names)}
"""
    assert ["17 scalars" in message for message in limits_passed(text, *tensors(1, 1))] == ([True] if faulty else [])


@pytest.mark.filterwarnings("ignore::pypto.PyptoWarning")
def test_nested_scopes(faulty, limits_passed, tensors):
    """The entry's own scope is the first. Python nests only 20 blocks, so helpers open 56 of them."""
    depth = 64 if faulty else 63
    text = "@pl.jit.incore\ndef level0(x, y):\n    y[:] = x\n"
    for n in range(1, 8):
        scopes = ", ".join(["pl.scope()"] * 8)
        text += f"@pl.jit.inline(auto_scope=False)\ndef level{n}(x, y):\n    with {scopes}: level{n - 1}(x, y)\n"
    rest = ", ".join(["pl.scope()"] * (depth - 56))
    text += f"@pl.jit(auto_scope=False)\ndef entry(x, y):\n    with {rest}: level7(x, y)\n"
    assert ["64 nested" in message for message in limits_passed(text, *tensors(1, 1))] == ([True] if faulty else [])
