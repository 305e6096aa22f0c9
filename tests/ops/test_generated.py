"""The op reference and the editor stubs say what the definitions say."""

import ast
import runpy
from pathlib import Path

import pytest

import pypto.language as pl
import pypto.language.distributed as pld

GENERATOR = runpy.run_path(str(Path(__file__).parents[2] / "docs/generate_ops.py"))
IMPORTED = ("os", "Any", "DataType", "Protocol", "TypeAlias")


def test_generated_files_are_current():
    stale = [path.name for path, text in GENERATOR["generated"]().items() if path.read_text("utf-8") != text]
    assert not stale, "run `python docs/generate_ops.py`"


@pytest.mark.parametrize("module", [pl, pld])
def test_the_stubs_hold_every_public_name(module):
    declared = set()
    for statement in ast.parse(Path(module.__file__).with_suffix(".pyi").read_text("utf-8")).body:
        node = statement.orelse[0] if isinstance(statement, ast.If) else statement
        parts = getattr(node, "names", None) or getattr(node, "targets", None) or [getattr(node, "target", node)]
        declared |= {getattr(part, "name", None) or part.id for part in parts}
    assert {name for name in declared if name[0] != "_"} == {*IMPORTED, *module.__all__}
