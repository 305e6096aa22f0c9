"""The run is the same with a page as without, and a page's size has bounds."""

import numpy as np
import pytest

import pypto.language as pl
from pypto.run_page import graph, layout
from pypto.run_page.record import RanTask
from pypto_core import Span

CORE = pl.Level.CORE_GROUP


def test_the_estimate_leaves_no_sign_in_tensors_or_output(run_checked, tmp_path, capsys, data_of):
    @pl.jit
    def entry(x, y):
        with pl.at(level=CORE):
            y[:] = pl.add(x[:], y[:])
        pl.print("once", 1)

    memory = np.ones((8, 32), np.float32)
    run_checked(entry, memory, memory, trace_dir=tmp_path)
    assert (memory == 2).all() and capsys.readouterr().out.count("once") == 1
    assert data_of(tmp_path / "entry.html")["estimate"]


def test_a_failure_of_the_estimator_does_not_stop_the_checker(run_checked, tmp_path, data_of, monkeypatch):
    @pl.jit
    def entry(y):
        with pl.at(level=CORE):
            y[:] = pl.add(y[:], 1.0)

    monkeypatch.setattr("pypto_estimate.timeline.timeline_of", lambda estimate: 1 / 0)
    y = np.zeros((8, 32), np.float32)
    run_checked(entry, y, trace_dir=tmp_path)
    assert (y == 1).all() and "ZeroDivisionError" in data_of(tmp_path / "entry.html")["whyNoEstimate"]["message"]


def test_long_pipes_are_merged_and_only_so_many_blocks_keep_theirs(run_checked, tmp_path, data_of, monkeypatch):
    @pl.jit
    def entry(x, y):
        for block in pl.spmd(4):
            for _ in pl.range(1100 + 100 * block):
                y[block : block + 1, :] = x[:]

    monkeypatch.setattr("pypto_estimate.timeline._STEPS_KEPT", 100)
    run_checked(entry, np.ones((1, 32), np.float32), np.ones((4, 32), np.float32), trace_dir=tmp_path)
    estimate = data_of(tmp_path / "entry.html")["estimate"]
    assert estimate["blocks"]["pipes"] == [None, None, None, 0]
    (stores,) = (pipe["steps"] for pipe in estimate["pipes"][0] if pipe["name"] == "MTE3")
    assert len(stores) <= 1000 and sum(count for *_, count in stores) == 1400


@pytest.mark.parametrize(("layers", "boxes"), [(10, 100), (40, 10)])
def test_the_kernels_of_one_line_share_a_box_once_there_are_too_many(layers, boxes):
    tasks = [RanTask(n, f"kernel_{n}", Span("model.py", n % 10), 1, (), ()) for n in range(10 * layers)]
    found, box_of = graph.boxes_of(tasks)
    assert len(found) == boxes and [found[box].span for box in box_of] == [task.span for task in tasks]


def test_a_dense_graph_has_routes_for_its_shortest_edges():
    edges = [(source, target) for target in range(120) for source in range(target)]
    routes = layout.layout_of([(80, 40)] * 120, edges).routes
    routed = [target - source for (source, target), route in zip(edges, routes, strict=True) if route]
    assert routed.count(1) == 119 and max(routed) < 20
