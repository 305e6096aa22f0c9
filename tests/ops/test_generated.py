"""The op reference and the editor stubs say what the definitions say."""

import ast
import runpy
from pathlib import Path

import pypto.language as pl

GENERATOR = runpy.run_path(str(Path(__file__).parents[2] / "docs/generate_ops.py"))


def test_generated_files_are_current():
    stale = [path.name for path, text in GENERATOR["generated"]().items() if path.read_text("utf-8") != text]
    assert not stale, "run `python docs/generate_ops.py`"


def test_the_stubs_hold_every_public_name():
    declared = set()
    for node in ast.parse(GENERATOR["stubs"]()).body:
        parts = getattr(node, "names", None) or getattr(node, "targets", None) or [getattr(node, "target", node)]
        declared |= {getattr(part, "name", None) or part.id for part in parts}
    assert {name for name in declared if name[0] != "_"} == {"Any", *pl.__all__}
