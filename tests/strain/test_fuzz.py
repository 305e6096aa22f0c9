"""Changed programs and artifacts either work or give a pypto.Error. PYPTO_TEST_MUTATIONS sets how many are tried."""

import json
import os
import shutil
import traceback
from collections import Counter
from random import Random

import numpy as np
import pytest

import pypto
import pypto.language as pl
from pypto import ir
from pypto.host import config, lowering
from pypto_core import Function, PluginError, Program, RunOptions

from .mutations import STORED, mutated_json, mutated_text, odd_call, texts

COUNT = int(os.environ.get("PYPTO_TEST_MUTATIONS", 300))
FIRST = int(os.environ.get("PYPTO_TEST_SEED", 0))

pytestmark = pytest.mark.filterwarnings("ignore")


def try_all(attempt, count):
    """`attempt(random)` gives its input, and then tries it. One example of each kind of fault is shown."""
    outcomes, faults = Counter(), {}
    for seed in range(FIRST, FIRST + count):
        steps = attempt(Random(seed))
        given = next(steps)
        try:
            try:
                next(steps, None)
                outcomes["worked"] += 1
            except PluginError:  # one of our passes has failed
                raise
            except pypto.Error as error:
                assert str(error)
                outcomes["refused"] += 1
        except Exception as failure:
            place = traceback.extract_tb((failure.__cause__ or failure).__traceback__)[-1]
            kind = f"{type(failure).__name__} at {place.filename}:{place.lineno}"
            faults.setdefault(kind, f"seed {seed}: {kind}: {str(failure)[:300]}\n{given}")
    print(dict(outcomes))
    assert not faults, "\n\n".join(faults.values())
    assert min(outcomes["worked"], outcomes["refused"]) > count // 50


def loaded(node, random):
    program = Program("P", {node.name: node}, node.name) if isinstance(node, Function) else node
    program.as_python()
    settings = config.resolve("sim", random.choice(["tensormap", "host-build-graph"]), "a2a3sim")
    lowered = lowering.lower(lowering.runnable(program), settings)
    return settings.target.backend.load(None, settings.target, lambda: lowered)


def test_every_op_with_odd_arguments():
    def attempt(random):
        text = odd_call(random)
        yield text
        function = pl.parse(text)
        loaded(function, random)([np.ones(param.shape, param.dtype.numpy) for param in function.params], RunOptions())

    try_all(attempt, COUNT)


def test_the_parser_and_the_passes():
    def attempt(random):
        text = mutated_text(random.choice(texts()), random)
        yield text
        loaded(pl.parse(text), random)  # and not run: it may loop for ever

    try_all(attempt, COUNT)


def test_the_artifact_reader(tmp_path, monkeypatch):
    monkeypatch.setenv("PYPTO_CACHE_DIR", str(tmp_path / "cache"))
    directory = shutil.copytree(STORED / "artifact", tmp_path / "artifact")
    manifest, text = (
        json.loads((directory / "manifest.json").read_bytes()),
        (directory / "program.py").read_text("utf-8"),
    )

    def attempt(random):
        choice = random.random()
        files = {
            "manifest.json": json.dumps(mutated_json(manifest, random) if choice < 0.7 else manifest).encode(),
            "program.py": (mutated_text(text, random) if choice > 0.8 else text).encode(errors="surrogatepass"),
        }
        if 0.7 <= choice <= 0.8:
            name = random.choice(list(files))
            files[name] = files[name][: random.randrange(len(files[name]))] + random.randbytes(random.randrange(3))
        for name, contents in files.items():
            (directory / name).write_bytes(contents)
        yield files
        compiled = ir.CompiledProgram.from_dir(directory)
        for op in (op for function in compiled.program.functions.values() for op in function.body.walk()):
            str(pypto.Error("an error could point here", op.span))

    try_all(attempt, COUNT // 6)
