"""The trace against what Perfetto's manual, "Visualizing external trace formats", asks of Chrome JSON."""

import collections
import itertools
import json

import numpy as np
import pytest

import pypto.language as pl
from pypto.runtime import RunConfig

CORE = pl.Level.CORE_GROUP


@pl.jit
def entry(x, w, mid, y):
    for row in pl.parallel(0, 160, 2):  # more than there are cores
        with pl.at(level=CORE, name_hint="行"):
            mid[row : row + 2, :] = pl.exp(x[row : row + 2, :])
    for block in pl.spmd(2, name_hint="mixed"):
        y[block * 16 : block * 16 + 16, :] = pl.exp(pl.matmul(mid[0:16, 0:32], w[:]))


def slices_of(path):
    """The complete events of a trace, and the names of its threads, once it has been found sound."""

    def refuse(word):
        raise ValueError(f"{word} is no JSON")

    trace = json.loads(path.read_text("utf-8"), parse_constant=refuse)
    assert next(iter(trace)) == "traceEvents" and trace["displayTimeUnit"] in ("ms", "ns")
    threads, names = collections.defaultdict(list), {}
    for event in trace["traceEvents"]:
        assert type(event["pid"]) is int and type(event["name"]) is str and type(event["args"]) is dict
        if event["ph"] == "M":
            assert event["name"] in ("process_name", "thread_name") and type(event["args"]["name"]) is str
            names[event["tid"] if event["name"] == "thread_name" else None] = event["args"]["name"]
        else:
            assert event["ph"] == "X" and type(event["tid"]) is int and event["ts"] >= 0 and event["dur"] > 0
            threads[event["tid"]].append(event)
    for events in threads.values():  # slices must nest, and no task is part of another
        nanoseconds = sorted((round(event["ts"] * 1000), round(event["dur"] * 1000)) for event in events)
        assert all(start + length <= later for (start, length), (later, _) in itertools.pairwise(nanoseconds))
    return [event for events in threads.values() for event in events], names


def arguments(columns):
    return [np.zeros(shape, np.float32) for shape in ((160, columns), (32, 32), (160, columns), (32, 32))]


def test_with_an_estimate_each_block_is_a_slice_on_its_core_in_microseconds(run_checked, runtime, tmp_path):
    run_checked(entry, *arguments(32), trace_dir=tmp_path)
    slices, names = slices_of(tmp_path / "entry.trace.json")
    assert collections.Counter(event["name"] for event in slices) == {"行": 80, "mixed": 2}
    assert {(event["name"], names[event["tid"]].split()[0]) for event in slices} == {
        ("行", "vector"),
        ("mixed", "cube"),
    }
    estimate = entry.compile(*arguments(32), config=RunConfig(backend="sim", runtime=runtime)).estimate(*arguments(32))
    last_end = max(block.end for task in estimate.tasks for block in task.timing.blocks)
    assert max(event["ts"] + event["dur"] for event in slices) == pytest.approx(last_end, abs=0.002)
    assert names[None] == "entry: an estimate for a2a3"


def test_without_one_each_task_is_a_step(run_checked, tmp_path):
    run_checked(entry, *arguments(32768), trace_dir=tmp_path, check_ignore=["capacity"])
    slices, names = slices_of(tmp_path / "entry.trace.json")
    assert collections.Counter((event["name"], event["ts"]) for event in slices) == {("行", 0): 80, ("mixed", 1): 1}
    assert "no estimate" in names[None] and all(event["args"]["source"].startswith(__file__) for event in slices)
