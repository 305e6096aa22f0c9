"""One declaration gives a plugin's option its field, its variable and its flag. It works, or says that it does not."""

import copy
import dataclasses
import pickle
import re
from pathlib import Path

import attrs
import numpy as np
import pytest

import pypto
import pypto.language as pl
from pypto import cli, ir
from pypto.backend import BackendType
from pypto.findings import CHECK
from pypto.host import lowering
from pypto.runtime import RunConfig, configure_log
from pypto_core import Option, Report, RunOptions, Target, compatibility, installed
from pypto_tasks.options import HEAP_PEAK_BYTES, THREADS

ECHO = """
    LABEL = Option("label", "plain", "100% a label", choices=("plain", "fancy"))
    LOUD = Option("loud", False, "a switch")
    GAIN = Option("gain", 1.0, "what shapes the build", shapes_compilation=True)
    HEARD = ReportSection("heard", None, "what the backend was given")

    class Echo(Backend):
        name = "echo"
        requires = (properties.OUTLINED,)
        def build(self, program, target, directory):
            (directory / "gain").write_text(str(target[GAIN]))
        def load(self, directory, target, lowered):
            def run(args, options):
                heard = options[LABEL], options[LOUD], float((directory / "gain").read_text())
                print("heard", *heard)
                return Report().with_section(HEARD, heard)
            return run
    @hookimpl
    def pypto_backends():
        return [Echo()]
    @hookimpl
    def pypto_options():
        return [LABEL, LOUD, GAIN, HEARD]
"""
OPTIONS = "@hookimpl\ndef pypto_options():\n    return [{}]\n"


@pl.program
class Copy:
    @pl.function(type=pl.FunctionType.Orchestration)
    def main(self, x: pl.Tensor[[8, 8], pl.FP32], y: pl.Out[pl.Tensor[[8, 8], pl.FP32]]):
        with pl.at(level=pl.Level.CORE_GROUP):
            y[:] = x[:]


X = np.ones((8, 8), np.float32)


@pytest.fixture(autouse=True)
def echo(install):
    install("acme-echo", ECHO)


def heard(**options):
    return ir.compile(Copy, backend="echo", **options).run(X).heard


def test_an_argument_beats_the_variable_which_beats_the_default(monkeypatch):
    assert heard() == ("plain", False, 1.0)
    for name, text in {"PYPTO_LABEL": "fancy", "PYPTO_LOUD": "true", "PYPTO_GAIN": "2.5"}.items():
        monkeypatch.setenv(name, text)
    assert heard() == ("fancy", True, 2.5)
    assert heard(label="plain", loud=False, gain=3) == ("plain", False, 3.0)


def test_the_flags(command, script):
    done = command("run", script, "--backend", "echo", "--label", "fancy", "--loud", "--gain", "4")
    assert "heard fancy True 4.0" in done.out
    assert "100% a label" in command("run", "--help").out
    assert "--label is 'odd'" in command("run", script, "--label", "odd").err
    assert "unknown option --loud" in command("compile", script, "-o", "out", "--loud").err  # it runs nothing


def test_only_what_shapes_compilation_is_in_the_key_and_the_artifact(tmp_path):
    def key(**options):
        compiled = ir.compile(Copy, backend="echo", **options)
        return lowering.cache_key(compiled.program, compiled.settings)

    assert key() == key(loud=True) == key(gain=1) != key(gain=2)
    compiled = ir.compile(Copy, tmp_path / "saved", backend="echo", gain=2, loud=True)
    assert ir.CompiledProgram.from_dir(tmp_path / "saved").run(X).heard == ("plain", False, 2.0)
    assert compiled.run(X, config=RunConfig(label="fancy")).heard == ("fancy", False, 2.0)
    assert compiled.run(X, config=RunConfig(gain=5)).heard == ("plain", False, 5.0)
    with pytest.raises(pypto.Error, match="no part of the cache key"):
        compiled.settings.target[installed().options["loud"]]


def test_a_plugins_option_is_a_field_like_any_other():
    config = RunConfig(label="fancy")
    twin = copy.copy(config)
    twin.loud = True
    assert (config.label, config.loud, twin.loud) == ("fancy", None, True)
    assert config != twin == dataclasses.replace(config, loud=True) == pickle.loads(pickle.dumps(twin))
    assert not hasattr(config, "lable")
    with pytest.raises(TypeError, match=r"(?s)no option lable=.*label"):
        RunConfig(lable="fancy")


@pytest.mark.parametrize(
    ("name", "value", "fix"),
    [
        ("label", "odd", "one of: plain, fancy"),
        ("label", 3, "a string"),
        ("loud", "perhaps", "True or False"),
        ("gain", "much", "a number"),
        ("threads", -1, "from 0 to 1024"),
        ("threads", 2.5, "an integer"),
        ("ring_heap", "1,2", "a list of 4"),
        ("check", "yes please", "True or False"),
    ],
)
def test_a_bad_value_is_refused_wherever_it_comes_from(monkeypatch, name, value, fix):
    with pytest.raises(pypto.Error, match=f"(?s){name} is {value!r}.*{fix}"):
        RunConfig(**{name: value})
    with pytest.raises(pypto.Error, match=fix):
        setattr(RunConfig(), name, value)
    monkeypatch.setenv(f"PYPTO_{name.upper()}", str(value))
    with pytest.raises(pypto.Error, match=f"PYPTO_{name.upper()} is '{value}'"):
        heard()


@pytest.mark.parametrize(
    ("declared", "cause"),
    [
        ("Option('threads', 0, '')", "option name 'threads', which plugin cpu from pypto-sdk already has"),
        ("Option('loud', False, '')", "option name 'loud', which plugin echo from acme-echo already has"),
        ("Option('backend', '', '')", "option name 'backend', which the SDK itself has"),
        ("Option('cache_dir', '', '')", "which the SDK itself has"),
        ("ReportSection('tasks', 0, '')", "report section name 'tasks', which the SDK itself has"),
        ("Option('Two words', 0, '')", "is no name"),
        ("Option('sizes', [], '')", "needs a default"),
    ],
)
def test_a_clash_or_a_bad_declaration_unloads_only_that_plugin(install, declared, cause):
    install("acme-other", OPTIONS.format(f"Option('sound', 0, ''), {declared}"))
    with pytest.warns(pypto.PyptoWarning, match=f"acme-other is not loaded: .*{cause}"):
        assert "sound" not in installed().options
    assert heard(loud=True) == ("plain", True, 1.0)


def test_every_name_of_the_hosts_own_is_reserved():
    fields = {field.name for field in dataclasses.fields(RunConfig)}
    flags = set(re.findall(r'"--([a-z-]+)"', Path(cli.__file__).read_text())) - {"version", "kind", "directory"}
    sources = "".join(file.read_text() for file in Path(pypto.__file__).parent.rglob("*.py"))
    variables = set(re.findall(r'"PYPTO_([A-Z_]+)"', sources))
    names = {name.lower().replace("-", "_") for name in fields | flags | variables}
    assert names - compatibility.RESERVED_OPTION_NAMES == compatibility.RUN_FIELDS | compatibility.TARGET_FIELDS


def test_a_section_that_nobody_filled_in_has_its_default():
    report = ir.compile(Copy, backend="sim").run(X)
    assert (report.heard, pickle.loads(pickle.dumps(report))) == (None, report)
    assert not hasattr(report, "unheard")


def test_the_released_fields_work_by_position_and_with_evolve():
    options = RunOptions(True, (1,) * 4, (2,) * 4, 3, 4, ("race",), "traces")
    assert (options.report, options.ring_task_window, options.device_id, options.trace_dir) == (
        True,
        (2,) * 4,
        4,
        "traces",
    )
    assert (options[THREADS], attrs.evolve(options, threads=5)[THREADS], RunOptions().threads) == (3, 5, 0)
    assert len({options, attrs.evolve(options)}) == 1
    target = Target(installed().backends["sim"], installed().runtimes["tensormap"])
    assert (target.platform, target.chip, target.check) == ("a2a3sim", "a2a3", False)
    assert attrs.evolve(target, check=True)[CHECK] and Target(target.backend, target.runtime, "a5", True).check
    report = Report((), 1, 2, 3).with_section(HEAP_PEAK_BYTES, 7)
    assert attrs.evolve(report, graphs_replayed=4) == Report((), 7, 2, 4)
    config = RunConfig("a5sim", 2, 0.5, backend="sim")
    assert (config.platform, config.device_id, config.rtol, RunConfig().device_id) == ("a5sim", 2, 0.5, 0)


def test_a_backend_says_that_it_can_check(install):
    install("acme-echo", ECHO.replace('name = "echo"', 'name = "echo"; can_check = True'))
    compiled = ir.compile(Copy, backend="echo", check=True)
    assert (compiled.backend_name, compiled.settings.target.check) == ("echo", True)
    assert ir.compile(Copy, check=True).backend_name == "sim"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"backend": "sim", "loud": True}, r"loud= \(PYPTO_LOUD, --loud\) has no effect on the sim backend.* for echo"),
        ({"backend": "sim", "gain": 2}, "gain= .* has no effect"),
        ({"backend": "sim", "device_id": 1}, "device_id= .* has no effect"),
        ({"backend": "echo", "threads": 2}, "threads= .* has no effect"),
        ({"backend": "sim", "check_ignore": ["race"]}, "has no effect without check=True"),
        ({"backend": "echo", "check": True}, "the echo backend cannot check, .* compiled for `sim`"),
        ({"backend": "sim", "platform": "a5sim", "backend_type": BackendType.Ascend910B}, "backend_type= has no eff"),
        ({"backend": "sim", "platform": "a2a3sim", "backend_type": "a5"}, "the platform is a5sim, and not a2a3sim"),
    ],
)
def test_an_option_that_nothing_reads_says_so(options, words):
    with pytest.warns(pypto.PyptoWarning, match=words):
        ir.compile(Copy, **options).run(X)


def test_upstreams_options_say_so_when_assigned_too():
    with pytest.warns(pypto.PyptoWarning, match="enable_pmu= has no effect"):
        RunConfig().enable_pmu = 1
    with pytest.warns(pypto.PyptoWarning, match="sync_pypto= has no effect"):
        configure_log(sync_pypto=True)


def test_a_backend_from_before_the_hook_gets_the_released_options_without_a_warning(install, capsys):
    older = ECHO.partition("    @hookimpl\n    def pypto_options")[0]
    install("acme-echo", older.replace("*heard)", "options.threads, options.device_id)"))
    ir.compile(Copy, backend="echo", threads=2, device_id=3)(X)
    assert capsys.readouterr().out == "heard 2 3\n"


def test_a_trace_directory_alone_turns_the_checker_on(monkeypatch, tmp_path):
    monkeypatch.setenv("PYPTO_TRACE_DIR", str(tmp_path / "traces"))
    with pytest.warns(pypto.PyptoWarning, match="trace_dir= .* has no effect without check=True"):
        ir.compile(Copy, backend="sim", check=False)(X)
    assert not (tmp_path / "traces").exists()
    ir.compile(Copy)(X)
    assert {file.suffix for file in (tmp_path / "traces").iterdir()} == {".html", ".json"}


@pytest.mark.parametrize("backend_type", [BackendType.Ascend950, "Ascend950", "a5"])
def test_backend_type_chooses_the_chip_of_a_compilation_and_of_a_call(backend_type, tmp_path):
    assert ir.compile(Copy, backend="sim", backend_type=backend_type).platform == "a5sim"
    ir.compile(Copy, backend="sim")(X, config=RunConfig(backend_type=backend_type, save_kernels_dir=tmp_path / "a5"))
    assert ir.CompiledProgram.from_dir(tmp_path / "a5").platform == "a5sim"
    with pytest.raises(pypto.Error, match="unknown backend_type 'a7'"):
        RunConfig(backend_type="a7")


def test_a_parser_must_return_what_can_be_part_of_a_key():
    with pytest.raises(pypto.Error, match="parses to"):
        Option("thing", None, "", parse=lambda given: object()).read("text")
