"""A mistake in a body is shown at its line, with a caret, its cause and a fix."""

import runpy
import textwrap

import numpy as np
import pytest

import pypto
import pypto.language as pl
from pypto.runtime import RunConfig

HEAD = """\
import numpy as np
import pypto.language as pl

@pl.jit.inline
def fill(dst, src):
    dst[:] = src  # in the helper

@pl.jit.inline
def forever(x):
    forever(x)  # in the recursion

@pl.jit.incore
def kernel(y, n: pl.Scalar[pl.INT8]):
    y[0, 0] = pl.cast(n, pl.FP32)

@pl.jit
def main(x: pl.Tensor, y: pl.Out[pl.Tensor]):
"""
AT = "with pl.at(level=pl.Level.CORE_GROUP):\n"

# A body, the text that the carets underline, and words of the message.
IN_A_KERNEL = [
    ("y = x + 1.0", "y = x + 1.0", "never written", "y[:] ="),
    ("y += x", "y += x", "y[:] += x"),
    ("y[:] = x + z", "z", "`z` is not defined"),
    ("y[:] = pl.expp(x)", "pl.expp", "did you mean exp"),
    ("y[:] = x.exp()", "x.exp", "pl.exp(...)"),
    ("y[:] = x.T", "x.T", ".shape"),
    ("y[:] = np.exp(x)", "np.exp(x)", "ordinary Python"),
    ("y[:] = x**2", "x**2", "not defined on"),
    ("y[:] = pl.add(x)", "pl.add(x)", "missing", "rhs"),
    ("y[:] = x[0:2, :]", "y[:] = x[0:2, :]", "[2, 8]", "[4, 8]"),
    ("y[:] = pl.cast(x, pl.INT32)", "y[:] = pl.cast(x, pl.INT32)", "pl.cast"),
    ("y[0:3] = x[:-1]", "x[:-1]", "from 0 up"),
    ("y[0:2] = x[::2]", "x[::2]", "no step"),
    ("y[0:2] = x[3:2]", "x[3:2]", "ends before it starts"),
    ("y[0][1] = 1.0", "y[0][1] = 1.0", "a copy"),
    ("t = y[0:2, :]\nt[:] = x[0:2, :]", "t[:] = x[0:2, :]", "write is lost", "not a view"),
    ("pl.store(x[0:2, :], [0, 0], y[0:2, :])", "pl.store(x[0:2, :], [0, 0], y[0:2, :])", "write is lost"),
    ("t = y[0:2, :]\nfor i in pl.range(2):\n    t[i, 0] = 1.0", "t[i, 0] = 1.0", "write is lost"),
    ("fill(y[0:2, :], x[0:2, :])", "dst[:] = src", "write is lost"),
    ("if x > 0:\n    pass", "if x > 0:", "no condition"),
    ("t = x + 0.0\nfor i in pl.range(2):\n    t = t[0:1, :]", "for i in pl.range(2):", "enters this loop"),
    ("for k in x:\n    pass", "x", "pl.range"),
    ("f = lambda t: t", "lambda t: t", "no meaning"),
    ("raise ValueError", "raise ValueError", "`raise`", "assert"),
    ("forever(x)", "forever(x)", "cannot recurse"),
    ("数 = '字'; y[:] = x + 缺", "缺", "not defined"),
]
IN_ORCHESTRATION = [
    ("y[:] = x + 1.0", "x + 1.0", "stands in orchestration", "pl.at"),
    (f"y = pl.create_tensor([4, 8], pl.FP32)\n{AT}    y[:] = x", "y = pl.create_tensor([4, 8], pl.FP32)", "never"),
    (f"{AT}    s = x[0, 1]\ny[0, 0] = s", "s", "computed in a kernel"),
    (
        f"{AT}    if x[0, 0] > 0:\n        return y\ny[0, 0] = 1.0",
        "pl.at(level=pl.Level.CORE_GROUP)",
        "breaks, continues or returns",
    ),
    ("s = 0\nfor b in pl.spmd(4):\n    s += 1\nkernel(y, s)", "for b in pl.spmd(4):", "each block has its own `s`"),
    ("kernel(y)", "kernel(y)", "takes 2 arguments"),
    ("kernel(y, x)", "kernel(y, x)", "declares `n`"),
    ("kernel(y, 300)", "kernel(y, 300)", "cannot hold 300"),
    ("kernel(y, 2.5)", "kernel(y, 2.5)", "cannot hold 2.5"),
    ("kernel(y, 1, deps=[])", "kernel(y, 1, deps=[])", "pl.submit(kernel"),
    ("for i in pl.parallel(4, chunk=2):\n    pass", "for i in pl.parallel(4, chunk=2):", "upstream has removed"),
    ("with pl.auto_incore():\n    pass", "pl.auto_incore", "upstream has removed"),
    ("with pl.at(level=pl.Level.HOST):\n    pass", "pl.at(level=pl.Level.HOST)", "cannot stand here"),
]
CASES = [(AT + textwrap.indent(body, "    "), *rest) for body, *rest in IN_A_KERNEL] + IN_ORCHESTRATION


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0].removeprefix(AT).strip())
def test_a_mistake_is_shown(case, tmp_path):
    body, underlined, *words = case
    script = tmp_path / "my model.py"
    script.write_text(HEAD + textwrap.indent(body, "    ") + "\n", "utf-8-sig", newline="\r\n")
    x, y = np.ones((4, 8), np.float32), np.zeros((4, 8), np.float32)
    with pytest.raises(pypto.Error) as caught:
        runpy.run_path(str(script))["main"](x, y, config=RunConfig(backend="sim"))
    error = caught.value
    place, line, carets = str(error).replace("数", "ss").replace("字", "zz").replace("缺", "qq").splitlines()[:3]
    assert place.startswith(f"{script}:{error.span.line}: ") and error.fix
    assert line[carets.index("^") : len(carets)] == underlined.replace("缺", "qq")
    assert all(word in str(error) for word in words), error
    assert not y.any()


def test_a_traceback_holds_no_frame_of_the_parser():
    @pl.jit
    def main(x):
        pl.static_assert(x.shape[0] == 5, "five rows")

    with pytest.raises(pypto.Error, match="five rows") as caught:
        main(np.ones((4, 8), np.float32))
    assert [entry.name for entry in caught.traceback][1:] == ["__call__"]
