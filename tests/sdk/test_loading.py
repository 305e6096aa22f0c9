"""A broken plugin is named, and the rest keeps working. A sound one changes nothing until it is asked for."""

import numpy as np
import pytest

import pypto
import pypto.language as pl
from pypto.runtime import RunConfig
from pypto_core import Value, composite, installed

HOOK = "@hookimpl\ndef pypto_{}():\n    return [{}]\n"
IDLE = "lambda program, target: program"
GOOD_PASS = HOOK.format("passes", f"Pass('Idle', {IDLE}, Stage.OPTIMIZE)")
TO_SUM = 'if op.definition is primitives.map_: op = op.with_args(fn="add")'

BROKEN = {
    "import": ("import no_such_module", "No module named 'no_such_module'"),
    "syntax": ("def", "SyntaxError"),
    "exit": ("raise SystemExit(3)", "SystemExit(3)"),
    "newer": (GOOD_PASS + "PYPTO_API_VERSION = 2", "its PYPTO_API_VERSION is 2, and this SDK has version 1"),
    "unversioned": (GOOD_PASS + "del PYPTO_API_VERSION", "its PYPTO_API_VERSION is None"),
    "misspelt hook": (HOOK.format("pases", ""), "pypto_pases"),
    "no hook": (GOOD_PASS.removeprefix("@hookimpl\n"), "@hookimpl"),
    "failing hook": (GOOD_PASS + HOOK.format("backends", "1 / 0"), "ZeroDivisionError"),
    "a class": (GOOD_PASS + HOOK.format("backends", "Backend"), "no instance of Backend"),
    "no stage": (HOOK.format("passes", f"Pass('Idle', {IDLE}, 'optimize')"), "not a valid Stage"),
    "clash": (
        GOOD_PASS + HOOK.format("runtimes", "Runtime('tensormap', 'mine', None)"),
        "the runtime name 'tensormap', which plugin tensormap from pypto-sdk already has",
    ),
}


def tripled(**options):
    @pl.jit
    def triple(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        with pl.at(level=pl.Level.CORE_GROUP):
            y[:] = pl.mul(x, 3.0)

    x, y = np.full((16, 32), 2, np.float32), np.zeros((16, 32), np.float32)
    triple(x, y, config=RunConfig(**{"backend": "sim"} | options))
    return y[0, 0]


@pytest.mark.parametrize("fault", BROKEN)
def test_a_broken_plugin_is_named_and_gives_nothing(install, command, fault):
    source, cause = BROKEN[fault]
    install("acme-broken", source)
    install("acme-sound", GOOD_PASS.replace("Idle", "Sound"))
    with pytest.warns(pypto.PyptoWarning, match="plugin broken from acme-broken is not loaded") as said:
        assert tripled(passes=["Sound"]) == 6
    assert [cause in str(warning.message) for warning in said] == [True]
    with pytest.raises(pypto.Error, match=r"(?s)unknown pass 'Idle'.*acme-broken is not loaded"):
        tripled(passes=["Idle"])
    (row,) = [line for line in command("plugins").out.splitlines() if "acme-broken" in line]
    assert "NOT LOADED" in row
    assert cause in row


def test_a_clash_of_strangers_names_both(install):
    install("acme-second", GOOD_PASS)
    install("acme-first", GOOD_PASS)
    with pytest.warns(pypto.PyptoWarning, match="from acme-second .* 'Idle', which plugin first from acme-first"):
        assert installed().passes.origin("Idle").distribution == "acme-first"


def test_a_wire_name_does_not_capture_another_runtimes_name(install):
    install("acme-mine", HOOK.format("runtimes", "Runtime('mine', 'tensormap', None)"))
    assert tripled(runtime="tensormap") == 6


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("before=['InlineFunctions']", "no order of passes can have .*Mine .plugin mine from acme-mine"),
        ("requires='simplified', before='Simplify'", "no order of passes can have .*Mine .plugin mine from acme-mine"),
        ("requires=['blessed']", "Mine .plugin mine from acme-mine. needs the IR property `blessed`"),
        ("provides=['blessed']", "Mine .plugin mine from acme-mine.*'blessed'"),
    ],
)
def test_an_impossible_order_is_an_error_only_when_it_is_asked_for(install_pass, options, words):
    install_pass("pass", options)
    assert tripled() == 6
    with pytest.raises(pypto.Error, match=words):
        tripled(passes=["Mine"])


def test_passes_that_undo_each_other(install):
    def undoing(name, mine, other):
        step = f"Pass({name!r}, {IDLE}, Stage.OPTIMIZE, provides={mine!r}, invalidates={other!r})"
        return f"{step}, Property({mine!r}, {IDLE})"

    asker = f"Pass('Both', {IDLE}, Stage.OPTIMIZE, requires=['a', 'b'])"
    install("acme-mine", HOOK.format("passes", f"{undoing('A', 'a', 'b')}, {undoing('B', 'b', 'a')}, {asker}"))
    with pytest.raises(pypto.Error, match=r"[AB] \(plugin mine from acme-mine\) and [AB] .* keep undoing each other"):
        tripled(passes=["Both"])


@pytest.mark.parametrize(
    ("rewrite", "words"),
    [
        ("1 / 0", "pass Mine .plugin mine from acme-mine. failed: ZeroDivisionError"),
        ("if op.definition is primitives.map_: primitives.map_('shl', op['args'])", "raised by pass Mine .plugin mine"),
    ],
)
def test_a_pass_that_fails_is_named(install_pass, rewrite, words):
    install_pass(rewrite)
    with pytest.raises(pypto.Error, match=words):
        tripled(passes=["Mine"])


def test_a_pass_runs_only_when_asked_for_even_if_it_offers_a_standard_property(install_pass, monkeypatch):
    install_pass(TO_SUM, "requires=[properties.PRIMITIVE], provides=[properties.SIMPLIFIED]")
    assert tripled() == 6
    assert tripled(passes=["Mine"]) == 5
    monkeypatch.setenv("PYPTO_PASSES", "Mine")
    assert (tripled(), tripled(passes=[])) == (5, 6)


@pytest.fixture
def answering(install, monkeypatch, tmp_path):
    """Install a backend that fills its last argument with what it wrote when it built."""
    monkeypatch.setenv("PYPTO_CACHE_DIR", str(tmp_path / "cache"))
    source = """
        class Answering(Backend):
            name, requires = "answering", (properties.PRIMITIVE,)
            def build(self, program, target, directory):
                ops = [op for f in program.functions.values() for op in f.body.walk() if op.name == "op.map"]
                (directory / "answer").write_text(str({}))
            def load(self, directory, target, lowered):
                return lambda args, options: args[-1].fill(float((directory / "answer").read_text()))
        @hookimpl
        def pypto_backends():
            return [Answering()]
    """
    return lambda answer: install("acme-answering", source.format(answer))


def test_an_edit_of_a_plugin_is_not_served_from_the_disk_cache(answering, tmp_path):
    for answer in (1, 2, 1):
        answering(answer)
        assert tripled(backend="answering") == answer
    assert len(list((tmp_path / "cache/programs").iterdir())) == 2


def test_nor_is_a_change_in_what_an_op_has_captured(answering):
    answering("ops[0]['args'][1]")
    for factor in (2.0, 7.0):

        @composite
        def scaled(x: Value) -> Value:
            return pl.mul(x, factor)

        @pl.jit
        def kernel(y: pl.InOut[pl.Tensor]):
            with pl.at(level=pl.Level.CORE_GROUP):
                y[:] = scaled(y)

        kernel(y := np.ones((16, 32), np.float32), config=RunConfig(backend="answering"))
        assert y[0, 0] == factor


def test_an_op_may_write_lists_as_a_kernel_does(compute):
    @composite
    def band(x: Value, row: Value) -> Value:
        return pl.load(x, [row, 0], [8, 32])

    @pl.jit
    def kernel(x: pl.Tensor, y: pl.Out[pl.Tensor]):
        for i in pl.spmd(2):
            y[8 - i * 8 : 16 - i * 8, :] = band(x, i * 8)

    x, y = np.arange(512, dtype=np.float32).reshape(16, 32), np.zeros((16, 32), np.float32)
    compute(kernel, x, y)
    np.testing.assert_array_equal(y, np.roll(x, 8, axis=0))


def test_the_vendors_other_distribution_is_pointed_out(install, command):
    assert "other PyPTO" not in command("plugins").out
    install("pypto")
    assert "`pypto`, the vendor's other PyPTO" in command("plugins").out
