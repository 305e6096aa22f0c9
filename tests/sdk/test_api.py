"""docs/api.md lists the public API. It holds all that was released, and plugins use nothing else."""

import ast
import enum
import importlib
import inspect
import re
import runpy
from pathlib import Path

import pytest

import pypto.testing
from pypto_core import OpDef

ROOT = Path(__file__).parents[2]
GENERATOR = runpy.run_path(str(ROOT / "docs/generate_api.py"))
CONTRACT = runpy.run_path(str(ROOT / "docs/public_imports.py"))
RELEASED = Path(__file__).with_name("stored") / "format1" / "api.md"


def test_no_name_or_signature_has_changed():
    assert GENERATOR["generated"]() == GENERATOR["PAGE"].read_text("utf-8"), "if old callers still work, see api.md"


@pytest.mark.parametrize(
    ("name", "changed"),
    [("pypto.testing.assert_conforms", lambda backend=None: None), ("pypto_core.Rewriter.keep", lambda self, op: ())],
)
def test_a_change_is_noticed(monkeypatch, name, changed):
    monkeypatch.setattr(name, changed)
    assert GENERATOR["generated"]() != GENERATOR["PAGE"].read_text("utf-8")


def test_examples_and_templates_use_only_the_public_api():
    files = [*ROOT.glob("examples/plugins/*/*/*.py"), *Path(pypto.testing.__file__).parent.glob("templates/*.py.in")]
    assert len(files) > 15
    assert not CONTRACT["private_uses"](files, ("pypto", "pypto_core", "pypto_tasks", "pypto_machine"))


def test_bundled_plugins_use_only_the_public_api():
    assert not CONTRACT["private_uses"](CONTRACT["bundled_plugins"]())


@pytest.mark.parametrize(
    ("text", "is_public"),
    [
        ("from pypto.ops import control\ncontrol.emit_call", True),
        ("from pypto.ops.standard import memory\nmemory.store", True),
        ("from pypto_core import DataType\nDataType.FP32", True),
        ("from pypto.ops import control\ncontrol.attrs", False),
        ("from pypto.ops.standard import memory\nmemory.part_of", False),
        ("from pypto.host import lowering", False),
        ("import pypto_core.verifier", False),
    ],
)
def test_the_contract_tells_public_from_private(tmp_path, text, is_public):
    (tmp_path / "plugin.py").write_text(text)
    assert (not CONTRACT["private_uses"]([tmp_path / "plugin.py"])) is is_public


def test_all_that_a_plugin_calls_has_a_docstring():
    bare = []
    for module, names in GENERATOR["listed"]().items():
        for name in names:
            item = getattr(importlib.import_module(module), name)
            if inspect.isclass(item) and item.__module__.startswith("pypto") and not issubclass(item, enum.Enum):
                methods = {
                    f"{name}.{n}": getattr(item, n) for n, m in GENERATOR["members"](name, item).items() if callable(m)
                }
                bare += [label for label, method in methods.items() if not inspect.getdoc(method)]
                bare += [] if item.__doc__ else [name]
            elif inspect.isfunction(item) or isinstance(item, OpDef):
                bare += [] if item.__doc__ else [name]
    assert not bare


def released_entries():
    """Each line of the released page, as the path to an object and the text after its name."""
    for module, text in re.findall(r"(?ms)^## `(\S+)`\n.*?```text\n(.*?)```", RELEASED.read_text("utf-8")):
        for line in text.splitlines():
            name, rest = re.fullmatch(r"\s*\.?(\w+)(.*)", line).groups()
            if not line.startswith(" "):
                owner = name
            yield module, [owner, name] if line.startswith(" ") else [name], rest


def test_every_released_name_takes_its_released_arguments():
    entries = list(released_entries())
    assert len(entries) > 280
    for module, path, rest in entries:
        item = importlib.import_module(module)
        for name in path:
            item = getattr(item, name)
        if rest.startswith(": "):
            assert set(rest[2:].split(", ")) <= set(item.__members__), path
        elif rest.startswith(" = "):
            assert item == ast.literal_eval(rest[3:]), path
        elif rest.startswith("("):
            then = ast.parse(f"def f{rest.partition(' < ')[0]}: pass").body[0].args
            signature = inspect.signature(item.function if isinstance(item, OpDef) else item)
            now = [parameter for parameter in signature.parameters.values() if parameter.name not in ("self", "cls")]
            positional = [parameter.arg for parameter in then.args]
            assert [parameter.name for parameter in now[: len(positional)]] == positional, path
            required = positional[: len(positional) - len(then.defaults)]
            keywords = {
                p.arg: 0 for p, default in zip(then.kwonlyargs, then.kw_defaults, strict=True) if default is None
            }
            signature.replace(parameters=now).bind(*required, **keywords)
            signature.replace(parameters=now).bind(*positional, **{parameter.arg: 0 for parameter in then.kwonlyargs})
