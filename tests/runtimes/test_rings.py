"""The heap and the task window."""

import pytest

from pypto_core import Launch, PyptoWarning, RunError, Span, Task

ALLOCATION, SUBMIT, SCOPE = (Span("model.py", line) for line in (11, 12, 13))
KIB = 1024


def task():
    return Task(Launch("step", SUBMIT, (), ()), lambda task: None)


def allocate(session, size):
    return session.allocate(size, "scratch", ALLOCATION, manual_dep=False)


def iterations(count, size, *, scoped):
    def script(session):
        session.open_scope(SCOPE, manual=False)
        for _ in range(count):
            if scoped:
                session.open_scope(None, manual=False)
            allocate(session, size)
            session.submit(task())
            if scoped:
                session.close_scope()
        session.close_scope()

    return script


def test_a_scope_gives_back_its_bytes_and_slots(drive):
    report = drive("tensormap", iterations(50, 4000, scoped=True), ring_heap=(4 * KIB,) * 4, ring_task_window=(1,) * 4)
    assert (len(report.tasks), report.heap_peak_bytes) == (50, 4 * KIB)


def test_a_full_heap_names_the_allocation_and_the_scope(drive):
    assert drive("tensormap", iterations(4, KIB, scoped=False), ring_heap=(4 * KIB,) * 4).heap_peak_bytes == 4 * KIB
    with pytest.raises(RunError, match=r"model.py:11: `scratch` does not fit the heap: 5,120 .* scope at model.py:13"):
        drive("tensormap", iterations(5, KIB, scoped=False), ring_heap=(4 * KIB,) * 4)


def test_a_full_window_names_the_task_and_the_scope(drive):
    with pytest.raises(RunError, match=r"model.py:12: the task window is full: `step` .* scope at model.py:13"):
        drive("tensormap", iterations(5, 0, scoped=False), ring_task_window=(0, 4, 0, 0))


def test_each_depth_has_its_own_ring_and_the_deepest_is_shared(drive):
    def nest(depth):
        def script(session):
            for _ in range(depth):
                allocate(session, KIB)
                session.open_scope(SCOPE, manual=False)

        return script

    assert drive("tensormap", nest(4), ring_heap=(KIB,) * 4).heap_peak_bytes == 4 * KIB
    with pytest.raises(RunError, match="heap"):
        drive("tensormap", nest(5), ring_heap=(KIB,) * 4)


def test_a_default_limit_only_warns_and_only_once(drive):
    with pytest.warns(PyptoWarning, match="the chip would stall.*heap") as warnings:
        report = drive("tensormap", iterations(4, 100 << 20, scoped=False))
    assert (len(warnings), warnings[0].lineno, len(report.tasks)) == (1, 11, 4)


def test_host_build_graph_gives_nothing_back(drive):
    assert drive("host-build-graph", iterations(5, KIB, scoped=True)).heap_peak_bytes == 5 * KIB
    with pytest.raises(RunError, match=r"heap.*no scope gives anything back"):
        drive("host-build-graph", iterations(5, KIB, scoped=True), ring_heap=(4 * KIB,) * 4)


@pytest.mark.parametrize("runtime", ["tensormap", "host-build-graph"])
@pytest.mark.parametrize(
    ("size", "words"), [(-4, "has a negative extent"), (1 << 60, "needs 1,152,921,504,606,846,976 bytes")]
)
def test_an_absurd_allocation_is_refused(drive, runtime, size, words):
    with pytest.raises(RunError, match=f"model.py:11: `scratch` {words}"):
        drive(runtime, lambda session: allocate(session, size))
