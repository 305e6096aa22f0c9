"""What host-build-graph refuses, what a replay patches and freezes, and when a call is not replayed."""

import numpy as np
import pytest

from pypto_core import ArgDirection, Launch, RunError, Span, Task

HERE, THERE = Span("model.py", 5), Span("model.py", 9)
ADD = Launch("add", THERE, (ArgDirection.Input, ArgDirection.InOut), (False, True), (0, None))


@pytest.fixture
def play(drive):
    return lambda script, *arrays: drive("host-build-graph", script, *arrays)


def add(source, target, passed=0, computed=0, deps=()):
    def run(task):
        task.tensors[1][...] += task.tensors[0] + sum(task.scalars)

    return Task(ADD, run, [source, target], [passed, computed], deps=deps)


def call(session, source, target, number=0, key="layer"):
    session.call_graph(
        key, [source, target], [False, True], [number], lambda: session.submit(add(source, target, number)), HERE
    )


def counts(report):
    return report.graphs_recorded, report.graphs_replayed


def grid():
    return np.arange(64, dtype=np.int32).reshape(8, 8)


@pytest.mark.parametrize(
    ("row", "write", "allowed"), [(0, False, True), (0, True, False), (1, False, False), (2, True, True)]
)
def test_orchestration_may_touch_only_what_no_task_is_in_the_way_of(play, row, write, allowed):
    data = grid()

    def script(session):
        session.submit(add(data[0], data[1]))
        session.access(data[row, 3:4], "data", HERE, write=write)

    if allowed:
        assert len(play(script, data).tasks) == 1
    else:
        with pytest.raises(RunError, match=r"(?s)model.py:5: orchestration .* `data`.*model.py:9"):
            play(script, data)
        assert (data == grid()).all()


def test_a_replay_patches_addresses_and_passed_scalars_and_freezes_the_rest(play):
    ones, data = np.ones(8, np.int32), np.zeros((3, 8), np.int32)

    def script(session):
        for n in range(3):

            def body():
                session.submit(add(ones[:2], data[n][n + 1 : n + 3], 10 * n, 100 * (n + 1)))

            session.call_graph("layer", [ones, data[n]], [False, True], [10 * n], body, HERE)

    assert counts(play(script, ones, data)) == (1, 2)
    assert data.tolist() == [[0, total, total, 0, 0, 0, 0, 0] for total in (101, 111, 121)]


@pytest.mark.parametrize(
    ("views", "expected"),
    [
        (lambda a: [(a[0], a[1]), (a[2], a[5])], (1, 1)),
        (lambda a: [(a[:, 0:2], a[:, 2:4]), (a[:, 1:3], a[:, 6:8])], (1, 1)),
        (lambda a: [(a[0], a[1]), (a[2, :4], a[3, :4])], (2, 0)),
        (lambda a: [(a[0:2], a[2:4]), (a[0:4:2], a[4:6])], (2, 0)),
        (lambda a: [(a[0], a[0]), (a[1], a[2]), (a[3], a[3])], (2, 1)),
        (lambda a: [(a[0:3], a[4:7]), (a[0:3], a[1:4]), (a[0:3], a[2:5]), (a[3:6], a[4:7])], (3, 1)),
        (lambda a: [(a[0, :0], a[1, :0]), (a[2, :0], a[2, :0])], (1, 1)),
    ],
    ids=["rows", "columns", "shape", "stride", "coincidence", "overlap", "empty"],
)
def test_a_call_that_differs_gets_its_own_recording(play, views, expected):
    data, wanted = grid(), grid()
    for source, target in views(wanted):
        target += source.copy()
    assert counts(play(lambda session: [call(session, *pair) for pair in views(data)], data)) == expected
    assert (data == wanted).all()


def test_a_view_within_two_boundary_tensors_is_never_replayed(play):
    data, total = grid(), np.zeros(8, np.int32)

    def script(session):
        for first, second in [(data[0:2], data[1:3]), (data[0:2], data[5:7])]:
            boundary = [first, second, total]
            session.call_graph(
                "layer", boundary, [False, False, True], [0], lambda: session.submit(add(second[0], total)), HERE
            )

    assert counts(play(script, data, total)) == (1, 0)
    assert (total == data[1] + data[5]).all()


def test_forms_past_the_limit_run_as_ordinary_tasks(play):
    ones, data = np.ones(20, np.int32), np.zeros(20, np.int32)
    report = play(lambda session: [call(session, ones[:n], data[:n]) for n in [*range(1, 21)] * 2], ones, data)
    assert counts(report) == (16, 16)
    assert data.tolist() == list(range(40, 0, -2))


def test_a_call_is_one_task_to_the_rest_even_with_a_manual_scope_inside(play):
    data = grid()

    def script(session):
        def body():
            session.open_scope(None, manual=True)
            first = session.submit(add(data[0], data[1]))
            session.submit(add(data[0], data[1], deps=[first]))
            session.close_scope()

        session.submit(add(data[7], data[0]))
        for _ in range(2):
            session.call_graph("layer", [data[0], data[1]], [False, True], [0], body, HERE)
        session.submit(add(data[1], data[2]))

    report = play(script, data)
    assert [task.deps for task in report.tasks] == [(), (0,), (1,), (0, 2), (3,), (4,)]
    assert (data[2] == grid()[2] + grid()[1] + 4 * (grid()[0] + grid()[7])).all()


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (lambda session, row: session.allocate(8, "t", THERE, manual_dep=False), "cannot allocate"),
        (lambda session, row: session.access(row[:1], "row", THERE, write=True), "cannot write"),
        (lambda session, row: call(session, row, row, key="inner"), "cannot call another"),
        (lambda session, row: [session.submit(add(row, row)) for _ in range(1025)], "at most 1,024 tasks"),
    ],
)
def test_what_cannot_be_recorded_is_refused(play, body, words):
    row = np.zeros(8, np.int32)
    with pytest.raises(RunError, match=words):
        play(lambda session: session.call_graph("layer", [row], [True], [0], lambda: body(session, row), HERE), row)


@pytest.mark.parametrize(
    ("graphs", "tensors", "scalars", "words"),
    [(17, 1, 1, "16 Graph functions"), (1, 129, 1, "128 tensor"), (1, 1, 65, "64 scalar"), (16, 128, 64, "")],
)
def test_limits(play, graphs, tensors, scalars, words):
    data = np.zeros((129, 1), np.int32)

    def script(session):
        for key in range(graphs):
            session.call_graph(str(key), list(data[:tensors]), [False] * tensors, [0] * scalars, lambda: None, HERE)

    if words:
        with pytest.raises(RunError, match=f"model.py:5: .*at most {words}"):
            play(script, data)
    else:
        assert counts(play(script, data)) == (16, 0)
