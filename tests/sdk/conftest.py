"""Plugins that are installed for one test, within this process."""

import importlib
import sys
import textwrap

import pytest

from pypto import digests
from pypto.host import config
from pypto_core import installed

HEADER = """\
import pypto.language as pl
from pypto.ops import control, primitives, properties
from pypto.ops.kinds import *
from pypto_core import *
PYPTO_API_VERSION = 1
"""

SCRIPT = """\
import sys
import numpy as np
import pypto.language as pl

@pl.jit
def triple(x: pl.Tensor, y: pl.Out[pl.Tensor]):
    with pl.at(level=pl.Level.CORE_GROUP):
        y[:] = pl.mul(x, 3.0)

if __name__ == "__main__":
    x, y = np.full((16, 32), 2, np.float32), np.zeros((16, 32), np.float32)
    compiled = triple.compile(x, y)
    compiled(x, y)
    print(y[0, 0], compiled.backend_name, compiled.runtime_name, *sys.argv[1:])
"""


def start_afresh():
    """Forget what a new process would not know."""
    importlib.invalidate_caches()
    for cached in (installed, config._resolved, config._run_options, digests.package_digest):
        cached.cache_clear()


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Install a distribution of one module. Given a folder, the module is the package there."""
    (site := tmp_path / "site").mkdir()
    monkeypatch.syspath_prepend(site)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    modules = []

    def add(name, source="", *, folder=None):
        module = name.replace("-", "_")
        (info := site / f"{module}-1.0.dist-info").mkdir(exist_ok=True)
        (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
        if folder:
            monkeypatch.syspath_prepend(folder)
        elif source:
            (site / f"{module}.py").write_text(HEADER + textwrap.dedent(source))
        if folder or source:
            (info / "entry_points.txt").write_text(f"[pypto]\n{name.rpartition('-')[2]} = {module}\n")
            modules.append(module)
            sys.modules.pop(module, None)
        start_afresh()

    yield add
    for module in modules:
        sys.modules.pop(module, None)
    start_afresh()


@pytest.fixture
def install_pass(install):
    """Install the pass `Mine`, from the body of its rewriter's `rewrite(self, op)`."""

    def add(rewrite, options="requires=[properties.SIMPLIFIED]", stage="OPTIMIZE"):
        body = textwrap.indent(textwrap.dedent(rewrite), " " * 8)
        install(
            "acme-mine",
            f"class Mine(Rewriter):\n    def rewrite(self, op):\n{body}\n        return self.keep(op)\n"
            "@hookimpl\ndef pypto_passes():\n"
            f"    return [Pass('Mine', lambda program, target: Mine().program(program), Stage.{stage}, {options})]\n",
        )

    return add


@pytest.fixture
def script(tmp_path):
    """It triples 2, and prints the result, its backend, its runtime and its arguments."""
    (path := tmp_path / "script.py").write_text(SCRIPT)
    return path
