"""Kernels that reach other ranks: their contexts, their fences, and the order between their cores."""

import attrs
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto
import pypto.language as pl
import pypto.language.distributed as pld
from pypto.ir.distributed_compiled_program import DistributedConfig
from pypto.ops.chips import CHIPS
from pypto.runtime import RunConfig
from pypto_backend_ascend.device_headers import toolchain
from pypto_machine import code as m
from pypto_machine import visibility
from pypto_machine.attribute import kernels_of
from pypto_machine.parser import parse

N, T = 3, 16
CORE = pl.Level.CORE_GROUP
ADD, GE = pld.NotifyOp.AtomicAdd, pld.WaitCmp.Ge
Window = pld.DistributedTensor


def config(chip="a2a3", ranks=N, **more):
    devices = DistributedConfig(device_ids=list(range(ranks)))
    return RunConfig(backend="ascend", platform=f"{chip}sim", distributed_config=devices, **more)


def hosted(chip_function):
    """Gives each rank a matrix, a place for one, two windows like them, four cells of a signal, and its neighbour."""

    @pl.jit.host
    def host(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        first = pld.alloc_window_buffer([T, T], dtype=pl.FP32)
        second = pld.alloc_window_buffer([T, T], dtype=pl.FP32)
        cells = pld.alloc_window_buffer([4, 1], dtype=pl.INT32)
        for r in pl.range(pld.world_size()):
            a = pld.window(first, [T, T], dtype=pl.FP32)
            b = pld.window(second, [T, T], dtype=pl.FP32)
            signal = pld.window(cells, [4, 1], dtype=pl.INT32)
            chip_function(x[r], y[r], a, b, signal, (r + 1) % pld.world_size(), device=r)

    return host


@pl.jit
def product_then_notify(
    x: pl.Tensor, y: pl.Out[pl.Tensor], a: Window, b: Window, s: Window, right: pl.Scalar[pl.INT32]
):
    """The cube writes what the neighbour reads. The result counts the notifies."""
    with pl.at(level=CORE):
        a[:, :] = pl.matmul(x, x)
        pld.system.notify(s, (right + 1) % N, [0, 0], 1, op=ADD)
        pld.system.wait(s, [0, 0], 1, cmp=GE)
        y[:, :] = pl.mul(pld.remote_load(a, right, [0, 0], [T, T]), pl.cast(pl.read(s, [0, 0]), pl.FP32))


@pl.jit
def wait_then_product(x: pl.Tensor, y: pl.Out[pl.Tensor], a: Window, b: Window, s: Window, right: pl.Scalar[pl.INT32]):
    """The cube reads what the neighbour has written."""
    with pl.at(level=CORE):
        pld.tensor.put(a, right, x)
        pld.system.notify(s, right, [1, 0], 7, op=pld.NotifyOp.Set)
    with pl.at(level=CORE):
        pld.system.wait(s, [1, 0], 7, cmp=pld.WaitCmp.Eq)
        y[:, :] = pl.neg(pl.matmul(a, x))


@pl.jit
def on_the_cube_alone(x: pl.Tensor, y: pl.Out[pl.Tensor], a: Window, b: Window, s: Window, right: pl.Scalar[pl.INT32]):
    with pl.at(level=CORE):
        a[:, :] = pl.matmul(x, x)
        pld.system.notify(s, (right + 1) % N, [0, 0], 1, op=ADD)
    with pl.at(level=CORE):
        pld.system.wait(s, [0, 0], 1, cmp=GE)
        pld.tensor.get(y, right, a)


@pl.jit
def read_then_release(x: pl.Tensor, y: pl.Out[pl.Tensor], a: Window, b: Window, s: Window, right: pl.Scalar[pl.INT32]):
    """The tile is first used when the window has been overwritten, by a kernel that itself writes no window."""
    with pl.at(level=CORE):
        a[:, :] = pl.load(x, [0, 0], [T, T])
    if right == 1:
        with pl.at(level=CORE):
            kept = pl.load(a, [0, 0], [T, T])
            pld.system.notify(s, 1, [0, 0], 1, op=ADD)
            pld.system.wait(s, [1, 0], 1, cmp=GE)
            y[:, :] = pl.sub(pl.load(a, [0, 0], [T, T]), kept)
    elif right == 2:
        with pl.at(level=CORE):
            pld.system.wait(s, [0, 0], 1, cmp=GE)
            pld.tensor.put(a, 0, x)
            pld.system.notify(s, 0, [1, 0], 1, op=ADD)


@pl.jit
def blocks_add_up(x: pl.Tensor, y: pl.Out[pl.Tensor], a: Window, b: Window, s: Window, right: pl.Scalar[pl.INT32]):
    """The first block waits for what the neighbour's last one sends."""
    for block in pl.spmd(4):
        pld.remote_store(pl.load(x, [block * 4, 0], [4, T]), a, right, [block * 4, 0], atomic=pld.AtomicType.Add)
        pld.system.notify(s, right, [0, 0], 1, op=ADD)
        if block == 0:
            pld.system.wait(s, [0, 0], 4, cmp=GE)
            y[:, :] = pl.load(a, [0, 0], [T, T])


@pl.jit
def deferred(x: pl.Tensor, y: pl.Out[pl.Tensor], a: Window, b: Window, s: Window, right: pl.Scalar[pl.INT32]):
    with pl.manual_scope():
        with pl.at(level=CORE) as came:
            for cell in pl.range(2):
                pld.system.defer_wait(s, [cell, 0], 1, cmp=GE)
        with pl.at(level=CORE, deps=[came]):
            y[:, :] = pl.load(a, [0, 0], [T, T])
        with pl.at(level=CORE):
            pld.tensor.put(a, right, x)
            for cell in pl.range(2):
                pld.system.notify(s, right, [cell, 0], 1, op=ADD)


@pl.jit
def windows_in_turn(x: pl.Tensor, y: pl.Out[pl.Tensor], a: Window, b: Window, s: Window, right: pl.Scalar[pl.INT32]):
    """Orchestration swaps two windows, so a task's context is that of either."""
    with pl.at(level=CORE):
        a[:, :] = pl.load(x, [0, 0], [T, T])
    source, target = a, b
    for hop in pl.range(right - right + 2):
        with pl.at(level=CORE):
            pld.tensor.barrier(s)
            pld.tensor.put(target, right, source)
            pld.tensor.barrier(s)
            y[:, :] = pl.add(pl.load(target, [0, 0], [T, T]), pl.cast(hop - 1, pl.FP32))
        source, target = target, source


@pl.jit
def kernel_chooses(x: pl.Tensor, y: pl.Out[pl.Tensor], a: Window, b: Window, s: Window, right: pl.Scalar[pl.INT32]):
    with pl.at(level=CORE):
        target, other = a, b
        for scale in pl.range(right - right + 2):
            pld.remote_store(pl.mul(pl.load(x, [0, 0], [T, T]), pl.cast(scale + 2, pl.FP32)), target, right, [0, 0])
            target, other = other, target
        pld.tensor.barrier(s)
        y[:, :] = pl.sub(pl.load(b, [0, 0], [T, T]), pl.load(a, [0, 0], [T, T]))


def from_left(x, hops=1):
    return np.roll(x, hops, axis=0)


def difference_on_rank_0(x):
    return np.stack([x[1] - x[0], 0 * x[0], 0 * x[0]])


PROGRAMS = {
    "product_then_notify": (product_then_notify, lambda x: from_left(x @ x, -1)),
    "wait_then_product": (wait_then_product, lambda x: -(from_left(x) @ x)),
    "on_the_cube_alone": (on_the_cube_alone, lambda x: from_left(x @ x, -1)),
    "read_then_release": (read_then_release, difference_on_rank_0),
    "blocks_add_up": (blocks_add_up, from_left),
    "deferred": (deferred, from_left),
    "windows_in_turn": (windows_in_turn, lambda x: from_left(x, 2)),
    "kernel_chooses": (kernel_chooses, from_left),
}


def run(chip_function, x, chip="a2a3", **more):
    y = np.zeros_like(x)
    compiled = hosted(chip_function).compile(x, y, config=config(chip, len(x), **more))
    compiled(x, y)
    return compiled, y


def kernels_in(chip_function, chip="a2a3"):
    x = np.zeros((N, T, T), np.float32)
    return list(kernels_of(hosted(chip_function).lower(x, x.copy(), config=config(chip))).values())


@pytest.mark.parametrize("name", PROGRAMS)
def test_values_and_the_syntax_of_each_chips_sources(name, chip, whole, cpp_errors):
    chip_function, expected = PROGRAMS[name]
    x = whole(N, T, T)
    compiled, y = run(chip_function, x, chip)
    assert_array_equal(y, expected(x))
    sources = list(compiled.output_dir.glob("next_levels/*/kernels/*/*.cpp"))
    assert sources
    assert not "".join(cpp_errors(file.read_text("utf-8"), file.parent.name) for file in sources)


@pytest.mark.skipif(bool(toolchain.missing_tools()), reason="needs clang and PTO-ISA")
@pytest.mark.parametrize("name", PROGRAMS)
def test_the_kernels_compile_against_the_devices_headers(name, chip, whole, monkeypatch):
    monkeypatch.setenv("PYPTO_ASCEND_RUN", "device-headers")
    chip_function, expected = PROGRAMS[name]
    x = whole(N, T, T)
    with pytest.warns(pypto.PyptoWarning, match="run as `planned`"):
        _, y = run(chip_function, x, chip)
    assert_array_equal(y, expected(x))


def without(code, dropped):
    return tuple(m.with_bodies(s, lambda body: without(body, dropped)) for s in code if s is not dropped)


@pytest.mark.parametrize("name", ["product_then_notify", "on_the_cube_alone", "read_then_release", "deferred"])
def test_the_proof_misses_no_fence(name):
    """Without any one write-back, fence or invalidate, the proof fails. So it does without all pipe barriers."""
    tried = 0
    for kernel in kernels_in(PROGRAMS[name][0]):
        for part in ("cube", "vector"):
            code = getattr(kernel, part)
            fences = [each for each in m.instructions(code) if each.name in ("invalidate", "fence")]
            faulty = [without(code, fence) for fence in fences]
            for barrier in (s for s in m.walk(code) if fences and isinstance(s, m.PipeBarrier)):
                code = without(code, barrier)
            for mutant in [*faulty, code] if any(fence.name == "fence" for fence in fences) else faulty:
                with pytest.raises(m.MachineCodeError, match="other ranks rely on"):
                    visibility.check(attrs.evolve(kernel, **{part: mutant}), CHIPS["a2a3"])
                tried += 1
    assert tried >= 3


def test_the_proof_refuses_a_notify_on_a_second_core():
    (kernel,) = kernels_in(product_then_notify)
    notifies = tuple(each for each in m.instructions(kernel.vector) if each.name == "TNOTIFY")
    for part in ("cube", "spare"):
        with pytest.raises(m.MachineCodeError, match="first vector lane alone"):
            visibility.check(attrs.evolve(kernel, **{part: notifies}), CHIPS["a2a3"])


def test_a_kernel_that_never_signals_still_publishes_a_window():
    filler = kernels_in(read_then_release)[0]
    assert [each.name for each in m.instructions(filler.code)] == ["TLOAD", "TSTORE", "invalidate", "fence"]


def test_an_element_of_a_window_does_not_go_through_the_cache():
    """Writing its line back would undo what a peer has added to the next cell meanwhile."""

    @pl.jit
    def clears(x: pl.Tensor, y: pl.Out[pl.Tensor], a: Window, b: Window, s: Window, right: pl.Scalar[pl.INT32]):
        with pl.at(level=CORE):
            pl.write(s, [0, 0], pl.cast(0, pl.INT32))
        with pl.at(level=CORE):
            pld.system.notify(s, right, [1, 0], 1, op=ADD)

    assert kernels_in(clears)[0].uses("TSTORE")
    assert not kernels_in(clears)[0].uses("write")


def test_the_machine_code_reads_back():
    (kernel,) = kernels_in(product_then_notify)
    assert "distance=" in kernel.as_text()
    assert parse(kernel.as_text()).as_text() == kernel.as_text()


@pytest.mark.parametrize("runtime", ["tensormap", "host-build-graph"])
def test_contexts_pass_through_a_graph_function(whole, runtime):
    @pl.jit.graph
    def add_to_peer(x: pl.Tensor, window: Window, s: Window, right: pl.Scalar[pl.INT32]):
        with pl.at(level=CORE):
            pld.tensor.put(window, right, x, atomic=pld.AtomicType.Add)
            pld.system.notify(s, right, [0, 0], 1, op=ADD)

    @pl.jit
    def thrice(x: pl.Tensor, y: pl.Out[pl.Tensor], a: Window, b: Window, s: Window, right: pl.Scalar[pl.INT32]):
        add_to_peer(x, a, s, right)
        add_to_peer(x, b, s, right)
        add_to_peer(x, a, s, right)
        with pl.at(level=CORE):
            pld.system.wait(s, [0, 0], 3, cmp=GE)
            y[:, :] = pl.add(pl.load(a, [0, 0], [T, T]), pl.mul(pl.load(b, [0, 0], [T, T]), 10.0))

    x = whole(N, T, T)
    assert_array_equal(run(thrice, x, runtime=runtime)[1], 12 * from_left(x))


def test_windows_share_a_context_where_a_task_has_no_room_for_more(whole):
    @pl.jit
    def crowded(x: pl.Tensor, y: pl.Out[pl.Tensor], a: Window, b: Window, s: Window, right: pl.Scalar[pl.INT32]):
        n0, n1, n2, n3, n4, n5, n6 = right * 2, right * 3, right * 4, right * 5, right * 6, right * 7, right * 8
        m0, m1, m2, m3, m4, m5, m6 = n0 + 1, n1 + 1, n2 + 1, n3 + 1, n4 + 1, n5 + 1, n6 + 1
        with pl.at(level=CORE):
            seven = m0 + m1 + m2 + m3 + m4 + m5 + m6 - n0 - n1 - n2 - n3 - n4 - n5 - n6
            pld.remote_store(pl.mul(pl.load(x, [0, 0], [T, T]), pl.cast(seven, pl.FP32)), a, right, [0, 0])
            pld.system.notify(s, right, [0, 0], 1, op=ADD)
            pld.system.wait(s, [0, 0], 1, cmp=GE)
            y[:, :] = pl.load(a, [0, 0], [T, T])

    x = whole(N, T, T)
    assert len(kernels_in(crowded)[0].scalars) == 16
    assert_array_equal(run(crowded, x)[1], 7 * from_left(x))


def refusal(chip_function, words):
    """The source line that the error points at."""
    with pytest.raises(pypto.Error, match=words) as caught:
        run(chip_function, np.zeros((N, T, T), np.float32))
    with open(caught.value.span.file, encoding="utf-8") as source:
        return source.readlines()[caught.value.span.line - 1].strip()


def test_a_created_tensor_is_no_window():
    @pl.jit
    def faulty(x: pl.Tensor, y: pl.Out[pl.Tensor], a: Window, b: Window, s: Window, right: pl.Scalar[pl.INT32]):
        own = pl.create_tensor([T, T], pl.FP32)
        with pl.at(level=CORE):
            pld.tensor.put(own, right, x)

    assert refusal(faulty, "`own` is no window") == "pld.tensor.put(own, right, x)"


def test_an_array_of_the_users_is_no_window():
    @pl.jit
    def faulty(x: pl.Tensor, y: pl.Out[pl.Tensor], a: Window, b: Window, s: Window, right: pl.Scalar[pl.INT32]):
        with pl.at(level=CORE):
            pld.tensor.get(y, right, x)

    assert refusal(faulty, "`x` is no window") == "pld.tensor.get(y, right, x)"


def test_memory_may_not_be_touched_after_a_deferred_wait():
    @pl.jit
    def faulty(x: pl.Tensor, y: pl.Out[pl.Tensor], a: Window, b: Window, s: Window, right: pl.Scalar[pl.INT32]):
        with pl.at(level=CORE):
            for cell in pl.range(right):
                pld.system.notify(s, right, [cell, 0], 1, op=ADD)
                pld.system.defer_wait(s, [cell, 0], 1, cmp=GE)

    assert refusal(faulty, "after a deferred wait").startswith("pld.system.notify")


def test_two_views_of_one_window_are_refused(whole):
    @pl.jit.host
    def host(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        both = pld.alloc_window_buffer([T, T], dtype=pl.FP32)
        cells = pld.alloc_window_buffer([4, 1], dtype=pl.INT32)
        a, s = pld.window(both, [T, T], dtype=pl.FP32), pld.window(cells, [4, 1], dtype=pl.INT32)
        windows_in_turn(x, y, a, a, s, 0, device=0)

    with pytest.raises(pypto.Error, match="`a` and `b` share memory"):
        host(whole(T, T), whole(T, T), config=config())


def test_more_ranks_than_the_runtime_takes(whole, monkeypatch):
    monkeypatch.setenv("PYPTO_ASCEND_RUN", "planned")
    x = whole(65, T, T)
    with pytest.warns(pypto.PyptoWarning, match="65 ranks share a window, and Ascend's runtime takes 64"):
        _, y = run(deferred, x)
    assert_array_equal(y, from_left(x))
