"""docs/api.md lists the public API, and the example plugins and the templates use nothing else."""

import ast
import re
import runpy
from pathlib import Path

import pytest

import pypto.language as pl
import pypto.testing

ROOT = Path(__file__).parents[2]
GENERATOR = runpy.run_path(str(ROOT / "docs/generate_api.py"))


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
    listed = GENERATOR["listed"]() | {"pypto.language": pl.__all__}
    public = {*listed, *(f"{module}.{name}" for module, names in listed.items() for name in names)}
    files = [*ROOT.glob("examples/plugins/*/*/*.py"), *Path(pypto.testing.__file__).parent.glob("templates/*.py.in")]
    used = set()
    for file in files:
        nodes = list(ast.walk(ast.parse(re.sub(r"\$\{?(\w+)\}?", r"\1", file.read_text("utf-8")))))
        imported = {
            alias.asname or alias.name: f"{node.module}.{alias.name}" if type(node) is ast.ImportFrom else alias.name
            for node in nodes
            if isinstance(node, ast.Import | ast.ImportFrom)
            for alias in node.names
        }
        attributes = [(imported.get(ast.unparse(n.value)), n.attr) for n in nodes if isinstance(n, ast.Attribute)]
        used |= {*imported.values(), *(f"{owner}.{name}" for owner, name in attributes if owner in listed)}
    their_own = {file.parent.name for file in files}
    ours = {name for name in used if name.startswith("pypto") and name.split(".")[0] not in their_own}
    assert "pypto.ops.primitives.load" in ours
    assert ours <= public, ours - public
