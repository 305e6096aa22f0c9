"""A child that is forked while another thread is at some point of compiling or running can still do both."""

import contextlib
import importlib
import multiprocessing
import os
import sys
import threading
import types

import numpy as np
import pytest

import pypto.language as pl
from pypto.runtime import RunConfig
from pypto_core import Block, Liveness, Op, primitive

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*:DeprecationWarning")


class Pause:
    """Holds a thread of the parent at a known point while the fork happens."""

    def __init__(self):
        self._reached, self._released, self._parent = threading.Event(), threading.Event(), os.getpid()

    def __call__(self, *_):
        if os.getpid() == self._parent:
            self._reached.set()
            self._released.wait(60)
        return []

    @contextlib.contextmanager
    def within(self, job):
        thread = threading.Thread(target=job)
        thread.start()
        try:
            assert self._reached.wait(60)
            yield
        finally:
            self._released.set()
            thread.join()


def ends_in_a_child(job):
    child = multiprocessing.get_context("fork").Process(target=job)
    child.start()
    child.join(30)
    code = child.exitcode
    child.kill()
    child.join()
    return code == 0


def test_during_an_analysis():
    pause = Pause()

    def analyse():
        op = Op(pl.add, {})
        Liveness(Block(ops=(op,)), reads=pause).is_needed(op)

    with pause.within(analyse):
        assert ends_in_a_child(analyse)


def test_during_an_import(tmp_path, monkeypatch):
    pause = Pause()
    (tmp_path / "slow_plugin.py").write_text("import gate\ngate.pause()\nIS_WHOLE = True\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "gate", types.SimpleNamespace(pause=pause))

    def load():
        assert importlib.import_module("slow_plugin").IS_WHOLE

    with pause.within(load):
        assert ends_in_a_child(load)
    del sys.modules["slow_plugin"]


def test_during_a_checked_run():
    pause = Pause()

    @primitive(ordered=True)
    def wait() -> None:
        """Stands for a long kernel."""

    wait.means(lambda op: pause() or None)

    @pl.jit
    def entry(y):
        with pl.at(level=pl.Level.CORE_GROUP):
            wait()
            y[0, 0] = 1

    def run():
        y = np.zeros((1, 8), np.float32)
        entry(y, config=RunConfig(check=True))
        assert y[0, 0] == 1

    with pause.within(run):
        assert ends_in_a_child(run)
