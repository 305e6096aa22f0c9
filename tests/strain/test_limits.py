"""Past each limit in docs/limits.md comes a refusal, in a process that has little memory and little time."""

import os
import resource
import textwrap

import pytest

CAPS = {resource.RLIMIT_AS: 3 << 30, resource.RLIMIT_CPU: 60}
SCRIPT = """
import numpy as np
import pypto
import pypto.language as pl
{helpers}
@pl.jit
def main(x):
{body}

x = np.ones((4, 8), np.float32)
try:
    main(x)
    print("ran:", x.max())
except pypto.Error as error:
    print("refused:", error)
"""
AT = "with pl.at(level=pl.Level.CORE_GROUP):\n"
BUMP = f"{AT}    x[:] = x + 1.0\n"


def nested(header, depth):
    return "".join(" " * n + header.format(n=n) + "\n" for n in range(depth)) + textwrap.indent(BUMP, " " * depth)


def chain(depth, calls):
    """Helpers that each call the one before, so many times."""
    bodies = [BUMP, *(f"f{n}(x)\n" * calls for n in range(depth))]
    return "".join(f"@pl.jit.inline\ndef f{n}(x):\n{textwrap.indent(b, '    ')}" for n, b in enumerate(bodies))


def filled(shape):
    return f"t = pl.create_tensor({shape}, dtype=pl.FP32)\n{AT}    t[0:4, 0:8] = x\n    x[:] = t[0:4, 0:8]"


GRAPH = f"""
@pl.jit.graph
def layer(x):
    for i in pl.range(1 << 40):
        row = x[i % 4 : i % 4 + 1, :]
        {AT}            row[:] = row + 1.0
"""
CASES = {
    "loops at the limit": ("", nested("for i{n} in pl.range(1):", 16), "ran: 2.0"),
    "loops": ("", nested("for i{n} in pl.range(1):", 17), "16 may be loops"),
    "branches": ("", nested("if pl.read(x, [0, 0]) > -{n}:", 90), "64 deep"),
    "an expression": ("", f"{AT}    x[:] = x" + " + 1.0" * 2000, "nests too deeply"),
    "calls at the limit": (chain(30, 1), "f30(x)", "ran: 2.0"),
    "calls": (chain(40, 1), "f40(x)", "deeper than 32"),
    "inlining": (chain(28, 2), "f28(x)", "500000"),
    "unrolling in a graph": (
        GRAPH.replace("1 << 40", "5000").replace(AT, "if i == 7:\n          " + AT),
        "layer(x)",
        "4096",
    ),
    "tasks in a graph": (GRAPH, "layer(x)", "limit is 1024"),
    "a tile": ("", f"{AT}    x[:] = pl.full([1 << 20, 1 << 20], pl.FP32, 0.0)[0:4, 0:8]", "256 MiB"),
    "a tensor past the machine": ("", filled([1 << 25, 1 << 25]), "`t`"),
    "a tensor past the process": ("", filled([1 << 15, 1 << 15]), "`t`"),
    "a tensor past 64 bits": ("", filled([1 << 40, 1 << 40]), "refused"),
    "a constant list": ("", "sizes = [1] * (1 << 40)", "refused"),
    "a constant number": ("", "size = 9 ** (9 ** 12)", "refused"),
}
AT_RUN_TIME = [name for name in CASES if name.startswith("a tensor") or name.endswith("the limit")]


@pytest.mark.parametrize(
    ("backend", "name"), [*(("sim", name) for name in CASES), *(("cpu", name) for name in AT_RUN_TIME)]
)
def test_a_limit(backend, name, output_of):
    helpers, body, words = CASES[name]
    script = SCRIPT.format(helpers=helpers, body=textwrap.indent(body, "    "))
    runtime = "host-build-graph" if "graph" in name else "tensormap"
    shared = {"PYPTO_CACHE_DIR": os.environ["PYPTO_CACHE_DIR"], "OPENBLAS_NUM_THREADS": "1", "PYPTO_THREADS": "2"}
    shared["PYTHONWARNINGS"] = "ignore"
    output = output_of(script, CAPS, PYPTO_BACKEND=backend, PYPTO_RUNTIME=runtime, **shared)
    assert words in output, output
    assert output == words or (output.startswith("refused:") and ".py:" in output), output
