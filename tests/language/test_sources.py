"""What is parsed is what Python would run: no stale constant or source, and no decorator that is dropped."""

import functools
import importlib.util
import itertools

import numpy as np
import pytest

import pypto
import pypto.language as pl
from pypto.language.parser import assembly


def first_number(entry):
    y = np.zeros((1, 8), np.float32)
    entry(y, config=pypto.runtime.RunConfig(backend="sim"))
    return y[0, 0]


def imported(path, text):
    path.write_text("import pypto.language as pl\n" + text)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def under(wrap):
    def after(v):
        return v + 1

    helper = pl.jit.inline(functools.wraps(after)(wrap(after)))

    @pl.jit
    def entry(y):
        y[0, 0] = helper(2)

    return entry


def logs(function):
    def wrapper(*args, **keywords):
        print("called")
        result = function(*args, **keywords)
        return result

    return wrapper


def doubles(function):
    def wrapper(v):
        return 2 * function(v)

    return wrapper


def shifts(function):
    def wrapper(v):
        v = v + 1
        return function(v)

    return wrapper


def test_a_decorator_that_passes_the_call_on_is_accepted():
    assert first_number(under(logs)) == 3


@pytest.mark.parametrize("wrap", [doubles, shifts])
def test_any_other_decorator_is_refused(wrap):
    with pytest.raises(pypto.Error, match="decorator"):
        first_number(under(wrap))


@pytest.mark.parametrize(("edit", "is_the_same"), [("1.0  # a note", True), ("2.0", False), ("-y[0, 1]", False)])
def test_an_edit_after_the_import_is_noticed(tmp_path, edit, is_the_same):
    text = "def make():\n    @pl.jit\n    def f(y):\n        y[0, 0] = 1.0\n    return f\n"
    module = imported(tmp_path / "edited.py", text)
    (tmp_path / "edited.py").write_text("import pypto.language as pl\n" + text.replace("1.0", edit) + "\n")
    if is_the_same:
        assert first_number(module.make()) == 1
    else:
        with pytest.raises(pypto.Error, match="has changed"):
            first_number(module.make())


def test_a_global_that_comes_to_hide_a_builtin_is_seen(tmp_path):
    module = imported(tmp_path / "hiding.py", "@pl.jit\ndef f(y):\n    y[0, 0] = round(2.5)\n")
    assert first_number(module.f) == 2
    module.round = lambda v: int(v + 0.5)
    assert first_number(module.f) == 3


def test_an_equal_object_with_other_slots_is_another_constant():
    class Layer:
        __slots__ = ("scale",)

        def __init__(self, scale):
            self.scale = scale

        def __eq__(self, other):
            return True

        def __hash__(self):
            return 0

    @pl.jit
    def entry(y):
        y[0, 0] = layer.scale

    for scale in (1, 2):
        layer = Layer(scale)
        assert first_number(entry) == scale


def test_a_users_helper_may_share_a_keywords_name():
    from pypto.language import yield_ as hand_on

    @pl.jit.inline
    def yield_(v):
        return v * 2

    @pl.jit
    def entry(y):
        for _i, (a,) in pl.range(3, init_values=(1,)):
            b = yield_(a)
            total = hand_on(b + 1)
        y[0, 0] = total

    assert first_number(entry) == 15


def nested_helpers(depth):
    text = "@pl.jit.opaque\ndef g0(t, n):\n    return t + 'a'\n"
    text += "".join(f"@pl.jit.opaque\ndef g{i + 1}(t, n):\n    return g{i}(t, 1)\n" for i in range(depth))
    return f"{text}@pl.jit\ndef f(y):\n    y[0, 0] = g{depth}(y[0, 0], 1)\n"


def test_a_mistake_under_nested_helpers_is_met_twice_at_each_level_and_no_more(tmp_path, monkeypatch):
    parses, parse_function = itertools.count(), assembly.parse_function
    monkeypatch.setattr(assembly, "parse_function", lambda *args: (next(parses), parse_function(*args))[1])
    with pytest.raises(pypto.Error, match="not defined on"):
        first_number(imported(tmp_path / "nested.py", nested_helpers(12)).f)
    assert next(parses) == 2 * 13 + 1
