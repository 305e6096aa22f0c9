"""Several ranks on cpu: threads, batches, the heap, and tiles that stay in place. PYPTO_TEST_PLANS sets a count."""

import itertools
import os
import signal as signals
import threading

import attrs
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pypto.language as pl
import pypto.language.distributed as pld
from pypto.ir.distributed_compiled_program import DistributedConfig
from pypto.runtime import RunConfig
from pypto_core import RunOptions, Target, Windows
from pypto_core.plugins import installed

pytestmark = pytest.mark.parametrize("backend", ["cpu"])

CORE = pl.Level.CORE_GROUP
ADD, GE = pld.NotifyOp.AtomicAdd, pld.WaitCmp.Ge
N, ROWS, W = 3, 16, 64
Window = pl.InOut[pld.DistributedTensor]


@pytest.fixture(params=[1, 4])
def threads(request):
    return request.param


def in_a_ring(chip):
    """Gives `chip` its part of x and y, a window like x, a signal of 16 cells, and its right neighbour."""

    @pl.jit.host
    def host(x: pl.Tensor, y: pl.InOut[pl.Tensor]):
        data = pld.window(pld.alloc_window_buffer([ROWS, W], dtype=x.dtype), [ROWS, W], dtype=x.dtype)
        signal = pld.window(pld.alloc_window_buffer(64), [16], dtype=pl.INT32)
        for r in pl.range(N):
            chip(x[r], y[r], data, signal, (r + 1) % N, device=r)

    return host


def whole_numbers(rand, *shape):
    return np.round(rand(*shape) * 4)


def test_a_tile_keeps_what_was_loaded_before_a_signal(launch_once, rand, threads):
    """Between the loads and their uses, a product among them, the left neighbour overwrites what was loaded."""

    @pl.jit
    def chip(x: pl.Tensor, y: pl.InOut[pl.Tensor], data: Window, signal: Window, right: pl.INDEX):
        with pl.at(level=CORE):
            data[:] = x[:]
            pld.tensor.barrier(signal)
            own, theirs = pl.load(data, [0, 0], [ROWS, W]), pld.remote_load(data, right, [0, 0], [ROWS, W])
            difference = pl.sub(own, theirs)
            product = pl.matmul(pl.load(data, [0, 0], [ROWS, ROWS]), pl.load(data, [0, 0], [ROWS, W]))
            pld.tensor.barrier(signal)
            pld.remote_store(pl.full([ROWS, W], dtype=pl.FP32, value=1000.0), data, right, [0, 0])
            pld.tensor.barrier(signal)
            y[:] = pl.add(pl.add(difference, product), pl.load(data, [0, 0], [ROWS, W]))

    x = whole_numbers(rand, N, ROWS, W)
    y = np.zeros_like(x)
    launch_once(in_a_ring(chip), x, y, ranks=N, threads=threads)
    assert_array_equal(y, x - np.roll(x, -1, 0) + x[:, :, :ROWS] @ x + 1000)


@pytest.mark.parametrize("dtype", ["float32", "float16", "int8", "int32"])
def test_a_ranks_own_atomic_adds_count_beside_those_of_its_peers(launch_once, dtype):
    """The boxes start and end within a machine word."""

    @pl.jit
    def chip(x: pl.Tensor, y: pl.InOut[pl.Tensor], data: Window, signal: Window, right: pl.INDEX):
        for _block in pl.spmd(8):
            for _round in pl.range(40):
                part = pl.load(x, [0, 0], [ROWS, W], valid_shape=[ROWS, 38])
                pl.store(part, [0, 1], data, atomic=pl.AtomicType.Add)
                pld.remote_store(part, data, right, [0, 1], atomic=pld.AtomicType.Add)
        with pl.at(level=CORE):
            pld.tensor.barrier(signal)
            y[:] = data[:]

    x = np.random.default_rng(1).integers(-1, 2, (N, ROWS, W))
    y, expected = np.zeros(x.shape, dtype), np.zeros_like(x)
    launch_once(in_a_ring(chip), x.astype(dtype), y, ranks=N, threads=4)
    expected[..., 1:39] = 320 * (x + np.roll(x, 1, 0))[..., :38]
    assert_array_equal(y, expected.astype(dtype))


def test_blocks_wait_for_signals_between_their_barriers(launch, rand, threads):
    @pl.jit
    def chip(x: pl.Tensor, y: pl.InOut[pl.Tensor], data: Window, signal: Window, right: pl.INDEX):
        for block in pl.spmd(ROWS):
            pld.remote_store(x[block : block + 1, :], data, right, [block, 0])
            pl.system.syncall(core_type="aiv_only")
            if block == 5:
                pld.system.notify(signal, right, [0], 1, op=ADD)
            if block == 2:
                pld.system.wait(signal, [0], 1, cmp=GE)
            pl.system.syncall(core_type="aiv_only")
            y[block : block + 1, :] = data[ROWS - 1 - block : ROWS - block, :]

    x, y = rand(N, ROWS, W), np.zeros((N, ROWS, W), np.float32)
    launch(in_a_ring(chip), x, y, ranks=N, threads=threads)
    assert_array_equal(y, np.roll(x, 1, 0)[:, ::-1])


def test_a_read_of_a_window_stays_behind_a_wait_that_no_edge_ties_it_to(launch, rand, threads):
    """It would race on the chip. Here it gives the program-order result, as on sim."""

    @pl.jit
    def chip(x: pl.Tensor, y: pl.InOut[pl.Tensor], data: Window, signal: Window, right: pl.INDEX):
        with pl.manual_scope():
            with pl.at(level=CORE):
                pld.tensor.put(data, right, x)
            with pl.at(level=CORE):
                pld.system.notify(signal, right, [0], 1, op=ADD)
            with pl.at(level=CORE):
                pld.system.wait(signal, [0], 1, cmp=GE)
            with pl.at(level=CORE):
                y[:] = data[:]

    x, y = rand(N, ROWS, W), np.zeros((N, ROWS, W), np.float32)
    launch(in_a_ring(chip), x, y, ranks=N, threads=threads)
    assert_array_equal(y, np.roll(x, 1, 0))


def test_orchestration_reads_an_element_that_no_stuck_task_writes(launch_once, rand, threads):
    """The waiting task writes another row of the same tensor, so the chip would let orchestration go on and send."""

    @pl.jit
    def chip(x: pl.Tensor, y: pl.InOut[pl.Tensor], data: Window, signal: Window, right: pl.INDEX):
        top, bottom, cell = y[0:1, :], y[1:2, :], signal[0:1]
        with pl.at(level=CORE):
            pld.system.wait(cell, [0], 1, cmp=GE)
            top[:] = data[0:1, :]
        with pl.at(level=CORE):
            bottom[:] = x[1:2, :]
        scale = pl.read(y, [1, 3])
        with pl.manual_scope(), pl.at(level=CORE):
            pld.remote_store(pl.mul(x[0:1, :], scale), data, right, [0, 0])
            pld.system.notify(signal, right, [0], 1, op=ADD)

    x, y = rand(N, ROWS, W), np.zeros((N, ROWS, W), np.float32)
    launch_once(in_a_ring(chip), x, y, ranks=N, threads=threads)
    assert_array_equal(y[:, 0], np.roll(x[:, 0] * x[:, 1, 3:4], 1, 0))


@pl.jit.graph
def receive(y: pl.InOut[pl.Tensor], data: pld.DistributedTensor, cell: pld.DistributedTensor):
    with pl.at(level=CORE):
        pld.system.wait(cell, [0], 1, cmp=GE)
        y[:] = data[:]
    with pl.at(level=CORE):
        y[:] = pl.mul(y, 2.0)
    return y


@pl.jit.graph
def send(x: pl.Tensor, data: Window, cell: Window, right: pl.INDEX):
    with pl.at(level=CORE):
        pld.tensor.put(data, right, x)
        pld.system.notify(cell, right, [0], 1, op=ADD)
    return data


def test_replayed_graphs_overtake_and_are_reported(launch_once, rand, threads):
    @pl.jit
    def chip(x: pl.Tensor, y: pl.InOut[pl.Tensor], data: Window, signal: Window, right: pl.INDEX):
        for row in pl.range(4):
            receive(y[row : row + 1, :], data[row : row + 1, :], signal[row : row + 1])
        for row in pl.range(4):
            send(x[row : row + 1, :], data[row : row + 1, :], signal[row : row + 1], right)

    x, y = rand(N, ROWS, W), np.zeros((N, ROWS, W), np.float32)
    report = launch_once(in_a_ring(chip), x, y, ranks=N, threads=threads, runtime="host-build-graph")
    assert_array_equal(y[:, :4], 2 * np.roll(x, 1, 0)[:, :4])
    for _, _, own in report.dispatches:
        assert (own.graphs_recorded, own.graphs_replayed) == (2, 6)
        assert [task.deps for task in own.tasks] == [(), (0,), (), (2,), (), (4,), (), (6,), (), (), (), ()]


def test_each_rank_prints_in_program_order(launch_once, capsys):
    @pl.jit
    def chip(x: pl.Tensor, y: pl.InOut[pl.Tensor], data: Window, signal: Window, right: pl.INDEX):
        pl.print("a", right)
        with pl.at(level=CORE):
            pld.tensor.barrier(signal)
            pl.print("b", right)
        with pl.at(level=CORE):
            pl.print("c", right)
        pl.print("d", right)

    x = np.zeros((N, ROWS, W), np.float32)
    launch_once(in_a_ring(chip), x, x.copy(), ranks=N)
    lines = [line.replace(":", " ").split() for line in capsys.readouterr().out.splitlines()]
    for right in range(N):
        assert [words[0] for words in lines if words[-1] == str(right)] == list("abcd")


@pl.jit
def sum_again_and_again(x: pl.Tensor, y: pl.Out[pl.Tensor], data: Window, signal: Window, rounds: pl.INDEX):
    with pl.at(level=CORE):
        total = pl.full([1, W], dtype=pl.FP32, value=0.0)
        for _round in pl.range(rounds):
            data[:] = x[:]
            pld.tensor.allreduce(data, signal)
            total = pl.add(total, data[:])
        y[:] = total


@pl.jit.host
def sums(x: pl.Tensor, y: pl.Out[pl.Tensor], rounds: pl.INDEX):
    data = pld.window(pld.alloc_window_buffer([1, W], dtype=pl.FP32), [1, W], dtype=pl.FP32)
    signal = pld.window(pld.alloc_window_buffer(pld.world_size() * 4), [pld.world_size(), 1], dtype=pl.INT32)
    for r in pl.range(pld.world_size()):
        sum_again_and_again(x[r], y[r], data, signal, rounds, device=r)


@pytest.mark.parametrize(("ranks", "threads", "rounds"), [(2, 2, 5000), (3, 8, 500), (256, 2, 1), (256, 1, 1)])
def test_any_number_of_ranks_on_any_number_of_threads(launch_once, rand, ranks, threads, rounds):
    x, y = whole_numbers(rand, ranks, 1, W), np.zeros((ranks, 1, W), np.float32)
    launch_once(sums, x, y, rounds, ranks=ranks, threads=threads)
    assert_array_equal(y, np.broadcast_to(rounds * x.sum(0), y.shape))


def compiled_sums(backend, x, **options):
    config = RunConfig(backend=backend, distributed_config=DistributedConfig(device_ids=[0, 1]), **options)
    compiled = sums.compile(x, x, 1, config=config)
    return lambda y, rounds: compiled(x, y, rounds, config=config)


def test_ctrl_c_stops_ranks_that_wait_for_each_other_and_they_run_again(backend, threads):
    x, y = np.ones((2, 1, W), np.float32), np.zeros((2, 1, W), np.float32)
    call = compiled_sums(backend, x, threads=threads)
    call(y, 1)
    threading.Timer(0.2, os.kill, (os.getpid(), signals.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        call(y, 1 << 60)
    call(y, 3)
    assert (y == 6).all()


def test_calls_from_several_threads_have_worlds_of_their_own(backend):
    x, results = np.ones((2, 1, W), np.float32), np.zeros((4, 2, 1, W), np.float32)
    callers = [
        threading.Thread(target=compiled_sums(backend, x, threads=2), args=(y, 200 + n)) for n, y in enumerate(results)
    ]
    for caller in callers:
        caller.start()
    for caller in callers:
        caller.join()
    assert results[:, :, 0, 0].tolist() == [[400, 400], [402, 402], [404, 404], [406, 406]]


def test_a_runtime_with_only_a_python_form_is_refused(backend, rejected):
    cpu, runtime = installed().backends[backend], attrs.evolve(installed().runtimes["tensormap"], c_sources=())
    with rejected("tensormap has no C form", 'backend="sim"'):
        cpu.engine(Target(cpu, runtime), [], Windows({}), RunOptions())


def test_a_fault_stops_a_rank_that_would_never_end(launch_once, rand, rejected):
    @pl.jit
    def chip(x: pl.Tensor, y: pl.InOut[pl.Tensor], data: Window, signal: Window, right: pl.INDEX):
        with pl.at(level=CORE):
            pld.tensor.barrier(signal)
            if right == 0:
                pl.write(y, [ROWS + right, 0], 1.0)  # <- here
            if right == 1:
                for n in pl.range(1 << 60):
                    pl.write(y, [n % ROWS, 0], 1.0)

    with rejected("on rank 2", "bounds"):
        launch_once(in_a_ring(chip), rand(N, ROWS, W), rand(N, ROWS, W), ranks=N, threads=4)


LANES, MESSAGES, LANE_WIDTH, SPARE_ROWS = 4, 12, 16, 512
SEND, RECEIVE, WORK = range(3)
PLANS = int(os.environ.get("PYPTO_TEST_PLANS", "16"))


@pl.jit
def follow_plan(plan: pl.Tensor, lanes: pl.InOut[pl.Tensor], inbox: Window, signal: Window):
    """Each step updates one lane, so the chip's edges chain the steps of a lane, and tie no lane to another."""
    for step in pl.range(pl.read(plan, [0, 0])):
        kind, row = pl.read(plan, [step + 1, 0]), pl.cast(pl.read(plan, [step + 1, 1]), pl.INDEX)
        number, peer = pl.cast(pl.read(plan, [step + 1, 2]), pl.INDEX), pl.read(plan, [step + 1, 3])
        lane = lanes[row : row + 1, :]
        if kind == WORK:
            for _ in pl.range(number):
                spare = pl.create_tensor([SPARE_ROWS, LANE_WIDTH], dtype=pl.INT32)
                with pl.at(level=CORE):
                    spare[0:1, :] = pl.add(spare[0:1, :], lane[:])
                with pl.at(level=CORE):
                    lane[:] = pl.add(pl.add(lane[:], spare[0:1, :]), pl.add(spare[0:1, :], 1))
        else:
            slot, cell = inbox[number : number + 1, :], signal[number : number + 1]
            if kind == SEND:
                with pl.at(level=CORE):
                    pld.remote_store(lane[:], slot, peer, [0, 0])
                    pld.system.notify(cell, peer, [0], 1, op=ADD)
                    lane[:] = pl.add(lane[:], 7)
            else:
                with pl.at(level=CORE):
                    pld.system.wait(cell, [0], 1, cmp=GE)
                    lane[:] = pl.add(pl.mul(lane[:], 5), slot[:])


@pl.jit.host
def follow_plans(plans: pl.Tensor, lanes: pl.InOut[pl.Tensor]):
    shape = [MESSAGES, LANE_WIDTH]
    inbox = pld.window(pld.alloc_window_buffer(shape, dtype=pl.INT32), shape, dtype=pl.INT32)
    signal = pld.window(pld.alloc_window_buffer([MESSAGES], dtype=pl.INT32), [MESSAGES], dtype=pl.INT32)
    for r in pl.range(N):
        follow_plan(plans[r], lanes[r], inbox, signal, device=r)


def random_plans(generator):
    """Steps of (kind, lane, a message's number or a count, peer). Some work is longer than a batch of tasks."""
    plans = [
        [(WORK, generator.integers(LANES), generator.choice([1, 2, 9, 9, 70, 520]), 0) for _ in range(2)]
        for _ in range(N)
    ]
    for message in range(generator.integers(MESSAGES) + 1):
        sender, receiver = generator.integers(N, size=2)
        plans[sender].append((SEND, generator.integers(LANES), message, receiver))
        plans[receiver].append((RECEIVE, generator.integers(LANES), message, sender))
    return [generator.permutation(plan).tolist() for plan in plans]


def outcome_on_the_chip(plans, lanes):
    """The lanes afterwards, or None for a hang. A step starts once it is the first of its lane."""
    lanes, sent, left = lanes.copy(), {}, [list(plan) for plan in plans]

    def startable():
        for rank, steps in enumerate(left):
            for place, (kind, lane, number, _) in enumerate(steps):
                if all(earlier[1] != lane for earlier in steps[:place]) and (kind != RECEIVE or number in sent):
                    return rank, place
        return None

    while found := startable():
        rank, place = found
        kind, lane, number, _ = left[rank].pop(place)
        row = lanes[rank, lane]
        if kind == SEND:
            sent[number] = row.copy()
            row += 7
        elif kind == RECEIVE:
            row[:] = 5 * row + sent[number]
        else:
            for _ in range(number):
                row[:] = 3 * row + 1
    return None if any(left) else lanes


def random_cases(seed, *, hanging):
    """Tables of plans, each with its lanes before and after."""
    generator = np.random.default_rng(seed)
    while True:
        plans, lanes = random_plans(generator), generator.integers(100, size=(N, LANES, LANE_WIDTH), dtype=np.int32)
        table = np.zeros((N, 2 * MESSAGES + 3, 4), np.int32)
        for rank, plan in enumerate(plans):
            table[rank, 0, 0], table[rank, 1 : len(plan) + 1] = len(plan), plan
        expected = outcome_on_the_chip(plans, lanes)
        if (expected is None) == hanging:
            yield table, lanes, expected


def test_random_programs_that_end_on_the_chip_end_here(config_of, runtime, threads):
    for table, lanes, expected in itertools.islice(random_cases(threads, hanging=False), PLANS):
        follow_plans(table, lanes, config=config_of(N, runtime=runtime, threads=threads))
        assert_array_equal(lanes, expected)


def test_random_programs_that_hang_on_the_chip_are_deadlocks(config_of, runtime, threads, rejected):
    for table, lanes, _ in itertools.islice(random_cases(threads, hanging=True), PLANS // 2):
        with rejected("deadlock", "is 0, and must reach 1"):
            follow_plans(table, lanes, config=config_of(N, runtime=runtime, threads=threads))
