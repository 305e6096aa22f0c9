"""Both forms of both runtimes against a model that keeps sets of bytes in a list."""

import random

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from pypto_core import NO_TASK, ArgDirection, Launch, Task
from pypto_tasks.index import RegionIndex
from pypto_tasks.regions import common_bytes, overlap, region_of

Input, Output, InOut, NoDep = ArgDirection
SHAPES = [(1440,), (24, 60), (6, 4, 60), (8, 9, 20), (72, 20), (2, 3, 4, 5, 12)]
RUNTIMES = pytest.mark.parametrize("runtime", ["tensormap", "host-build-graph"])


def random_view(rng, memory):
    """A view of 1,440 INT32 elements, and the numbers of the bytes in it."""
    shape, box, small = rng.choice(SHAPES), [], rng.random() < 0.8
    for extent in shape:
        start = rng.randrange(extent)
        odd = rng.choice([slice(None), slice(None), slice(None, None, -1), slice(start, None, 2), slice(0)])
        box.append(slice(start, start + rng.choice([1, 2, 3, 4])) if small and rng.random() < 0.9 else odd)
    axes = rng.sample(range(len(shape)), len(shape)) if rng.random() < 0.2 else range(len(shape))
    view, places = (array.reshape(shape)[tuple(box)].transpose(axes) for array in (memory, np.arange(1440)))
    return view, {4 * place + byte for place in places.ravel().tolist() for byte in range(4)}


def launch(directions, writes=None):
    return Launch("task", None, tuple(directions), tuple(writes or (d in (Output, InOut) for d in directions)))


def idle(task):
    pass


def deps_of(report):
    return [list(task.deps) for task in report.tasks]


@pytest.mark.parametrize("seed", range(3))
def test_regions_and_their_index_agree_with_sets(seed):
    rng, memory, index, known = random.Random(seed), np.zeros(1440, np.int32), RegionIndex(), {}
    for _ in range(300):
        view, places = random_view(rng, memory)
        region = region_of(view)
        assert set(index.overlapping(region)) == {other for other, its in known.items() if its & places}
        for other in list(known)[-10:]:
            assert common_bytes(region, other) == len(known[other] & places)
        index.add(region, ())
        known[region] = places


def test_a_view_that_overlaps_itself_counts_as_solid():
    memory = np.zeros(20, np.int32)
    assert region_of(sliding_window_view(memory, 4)[::3]) == region_of(memory[:19])


@RUNTIMES
@pytest.mark.parametrize("seed", range(6))
def test_edges_are_those_of_the_model(drive, runtime, seed):
    rng, memory, expected = random.Random(seed), np.zeros(1440, np.int32), []

    def script(session):
        writers, behind = [], {NO_TASK: set()}
        for _ in range(250):
            deps = rng.sample(list(behind), 1) * rng.choice([0, 0, 1, 2])
            edges = set().union(*(behind[dep] for dep in deps))
            if rng.random() < 0.1:
                behind[session.submit(Task(launch([]), None, deps=deps))] = edges
                continue
            manual = rng.random() < 0.1
            arguments = [(*random_view(rng, memory), rng.choice(list(ArgDirection))) for _ in range(rng.randrange(4))]
            for _, places, direction in [] if manual else arguments:
                if direction in (Input, InOut):
                    edges |= {task for its, task in writers if its & places}
                if direction is InOut:
                    writers = [(its, task) for its, task in writers if not its <= places]
            if not manual:
                writers += [(places, len(expected)) for _, places, way in arguments if way in (Output, InOut)]
            session.open_scope(None, manual=manual)
            task = Task(launch([way for *_, way in arguments]), idle, [view for view, *_ in arguments], deps=deps)
            behind[session.submit(task)] = {len(expected)}
            session.close_scope()
            expected.append(sorted(edges))

    assert deps_of(drive(runtime, script, memory)) == expected
    assert sum(map(len, expected)) > 100


@RUNTIMES
@pytest.mark.parametrize("seed", range(3))
def test_the_result_is_that_of_program_order_whatever_the_directions_claim(drive, runtime, seed):
    def mix(task):
        source, target = task.tensors
        target[...] = (target * 3 + int(source.sum()) + task.scalars[0]) % 10007

    def tasks(memory):
        rng = random.Random(seed)
        views = [[random_view(rng, memory)[0] for _ in range(2)] for _ in range(300)]
        return [Task(launch([NoDep, NoDep], [False, True]), mix, pair, [n]) for n, pair in enumerate(views)]

    memory, expected = np.arange(1440, dtype=np.int32), np.arange(1440, dtype=np.int32)
    for task in tasks(expected):
        mix(task)
    drive(runtime, lambda session: [session.submit(task) for task in tasks(memory)], memory[:900], memory[500:])
    np.testing.assert_array_equal(memory, expected)


@RUNTIMES
def test_memory_that_is_used_again_is_zero_and_has_no_edges(drive, runtime):
    seen = []

    def spoil(task):
        seen.append(int(task.tensors[0].max()))
        task.tensors[0][...] = 255

    def script(session):
        for size in [100, 1 << 20] * 20:
            session.open_scope(None, manual=False)
            session.submit(Task(launch([InOut]), spoil, [session.allocate(size, "t", None, manual_dep=False)]))
            session.close_scope()

    for _ in range(2):
        assert deps_of(drive(runtime, script)) == [[]] * 40
    assert seen == [0] * 80


@RUNTIMES
def test_a_manual_dep_tensor_makes_no_edges(drive, runtime):
    def script(session):
        for manual_dep in (True, False):
            tensor = session.allocate(64, "t", None, manual_dep=manual_dep)
            session.submit(Task(launch([InOut]), idle, [tensor]))
            session.submit(Task(launch([Input]), idle, [tensor[8:]]))

    assert deps_of(drive(runtime, script)) == [[], [], [], [2]]


def test_a_look_up_among_column_bands_meets_only_its_neighbours(monkeypatch):
    memory, index, compared = np.zeros((4, 8000), np.int32), RegionIndex(), []
    for start in range(0, 8000, 8):
        index.add(region_of(memory[:, start : start + 8]), ())
    monkeypatch.setattr("pypto_tasks.index.overlap", lambda a, b: compared.append(b) or overlap(a, b))
    assert len(index.overlapping(region_of(memory[1:3, 4004:4012]))) == 2
    assert len(compared) <= 4
