"""A jit function never serves a build for values that have changed, and reuses one for those that have not."""

import collections
import dataclasses
import math
import types

import numpy as np
import pytest

import pypto.language as pl
from pypto.host import lowering
from pypto.runtime import RunConfig
from pypto_core import Value, composite

SIM = RunConfig(backend="sim")
GAIN = 2.0


def result_of(function, *scalars, config=SIM):
    y = np.zeros((8, 8), np.float32)
    function(y, *scalars, config=config)
    return y[0, 0]


@pl.jit.incore
def put(y: pl.Out[pl.Tensor], value: pl.Scalar[pl.FP32]):
    y[:] = pl.full([8, 8], dtype=pl.FP32, value=0.0) + value


@dataclasses.dataclass(frozen=True)
class Options:
    gain: float = dataclasses.field(compare=False, repr=False)


def gain_of(options):
    return options.gain


def test_each_way_to_reach_a_changed_value(monkeypatch):
    table, flags, array, empty = {"gain": 1.0}, {"a"}, np.ones((2, 2)), {}
    holder, config, options = types.SimpleNamespace(gain=1.0), RunConfig(), Options(1.0)
    pair, keywords, scalar = collections.namedtuple("Pair", "gains")([1.0]), {"value": 1.0}, np.array(1.0)

    @pl.jit
    def total(y):
        by_name = GAIN + table["gain"] + holder.gain + options.gain + config.device_id + pair[0][0] + array[0][1]
        by_builtin = len(flags) + ("b" in flags) + float(scalar) + math.sqrt(scalar) + (-array * 2)[1, 1]
        put(y, by_name + by_builtin + (100 if empty else 0) + (not empty))

    @pl.jit
    def spread(y):
        put(y, **keywords)

    def rebind():
        nonlocal options
        options = Options(2.0)

    expected = 7 + 1 + 1
    for change, step in [
        (lambda: None, 0),
        (lambda: monkeypatch.setitem(globals(), "GAIN", 3.0), 1),
        (lambda: table.update(gain=2.0), 1),
        (lambda: setattr(holder, "gain", 2.0), 1),
        (rebind, 1),
        (lambda: setattr(config, "device_id", 1), 1),
        (lambda: pair.gains.insert(0, 2.0), 1),
        (lambda: array.put(1, 2.0), 1),
        (lambda: array.put(3, 2.0), -2),
        (lambda: flags.add("c"), 1),
        (lambda: flags.symmetric_difference_update("bc"), 1),
        (lambda: scalar.fill(4.0), 3 + 1),
        (lambda: empty.update(key=1), 100 - 1),
    ]:
        change()
        expected += step
        assert result_of(total) == expected
    y = np.zeros((8, 8), np.float32)
    assert total.compile(y, config=SIM) is total.compile(y, config=SIM)
    assert result_of(spread) == 1
    keywords["value"] = 5.0
    assert result_of(spread) == 5


def adding(amount):
    @pl.jit.inline
    def helper(value):
        return value + amount

    return helper


def test_a_swapped_callee_and_its_constants(backend, monkeypatch):
    helper, config = adding(1.0), RunConfig(backend=backend)

    @pl.jit.inline
    def outer(y):
        put(y, helper(GAIN))

    @pl.jit
    def entry(y):
        outer(y)

    assert result_of(entry, config=config) == 3
    helper = adding(10.0)
    assert result_of(entry, config=config) == 12
    monkeypatch.setitem(globals(), "GAIN", 5.0)
    assert result_of(entry, config=config) == 15


def test_constants_that_print_alike_stay_apart():
    small, large, one, ten = Options(1.0), Options(100.0), adding(1000.0), adding(10000.0)

    @pl.jit.inline
    def apply(function, options):
        return function(options.gain)

    @pl.jit
    def entry(y):
        put(y, gain_of(small) + gain_of(large) + apply(one, small) + apply(one, large) + apply(ten, small))

    assert result_of(entry) == 101 + 1001 + 1100 + 10001


def test_a_default_is_what_it_was_at_the_def():
    helpers = []
    for amount in (1.0, 10.0):

        @pl.jit.inline
        def helper(value, step=amount, factor=amount * GAIN):
            return value * factor + step + amount * 0  # the body makes `amount` a cell, which the loop changes

        helpers.append(helper)

    @pl.jit
    def entry(y):
        put(y, helpers[1](helpers[0](3.0)))

    assert result_of(entry) == (3 * 2 + 1) * 20 + 10


def test_a_constant_in_an_op_of_the_users_own(backend, monkeypatch):
    @composite
    def amplified(x: Value) -> Value:
        return pl.mul(x, GAIN)

    @pl.jit
    def entry(y):
        with pl.at(level=pl.Level.CORE_GROUP):
            y[:] = amplified(y + 1.0)

    assert result_of(entry, config=RunConfig(backend=backend)) == 2
    monkeypatch.setitem(globals(), "GAIN", 7.0)
    assert result_of(entry, config=RunConfig(backend=backend)) == 7


def test_scalar_arguments_that_are_equal_in_python_stay_apart():
    @pl.jit
    def entry(y, value):
        with pl.at(level=pl.Level.CORE_GROUP):
            y[:] = y * -1.0 + value

    assert [np.signbit(result_of(entry, value)) for value in (0.0, -0.0, 0.0)] == [False, True, False]


def test_the_environment_is_read_at_each_call(monkeypatch):
    @pl.jit
    def entry(y):
        put(y, 1.0)

    y, seen = np.zeros((8, 8), np.float32), []
    for backend, runtime in [("sim", "tensormap"), ("sim", "host-build-graph"), ("cpu", "tensormap")]:
        monkeypatch.setenv("PYPTO_BACKEND", backend)
        monkeypatch.setenv("PYPTO_RUNTIME", runtime)
        entry(y)
        seen.append((backend, runtime))
        assert [(c.backend_name, c.settings.runtime) for c in entry._cache.values()] == seen
    assert len({lowering.cache_key(c.program, c.settings) for c in entry._cache.values()}) == 3


@pytest.mark.parametrize("package", ["pypto", "pypto_core", "pypto_tasks", "pypto_machine"])
def test_the_disk_key_holds_our_sources(package, monkeypatch):
    @pl.jit
    def entry(y):
        put(y, 1.0)

    compiled, digest = entry.compile(np.zeros((8, 8), np.float32), config=SIM), lowering.package_digest
    before = lowering.cache_key(compiled.program, compiled.settings)
    monkeypatch.setattr(lowering, "package_digest", lambda name: "edited" if name == package else digest(name))
    assert lowering.cache_key(compiled.program, compiled.settings) != before
