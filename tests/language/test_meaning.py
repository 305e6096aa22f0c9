"""A body means what Python makes of it. Each of these is run by CPython on NumPy arrays too, and must give the same."""

import runpy
import textwrap
import types

import numpy as np
import pytest

import pypto
from pypto.runtime import RunConfig

HELPERS = """
import itertools

TABLE, ROWS, SEEDS = np.array([[1, 2], [3, 4]]), [1, 0], itertools.count(1)

def total(picked):
    return TABLE[picked].sum()

@helper
def bump(t, by=1.0):
    t[:] += by
    return 1

@helper
def rebinds(t):
    t = t * 2.0
    t[0, 0] = 0.0
    return t

@helper
def same(t):
    return t

@helper
def both(a, b):
    a[0, 0] = 50.0
    return b[0, 0]

@helper
def pair(v):
    return (v, None), "text"

@helper
def spread(items, bias=None):
    first, *rest = items
    return first + sum(rest) + (0 if bias is None else bias)

@helper
def positive(v):
    if v > 0:
        return v

@helper
def seed():
    return next(SEEDS)

@helper
def adds(t):
    t += 1.0
    return t
"""
OURS = """import numpy as np
import pypto.language as pl
helper = pl.jit.inline
{helpers}
@pl.jit
def main(x, n, b, y):
    with pl.at(level=pl.Level.CORE_GROUP):
{body}
"""
PYTHONS = """import numpy as np
helper = lambda function: function
{helpers}
def main(x, n, b, y):
    if True:
{body}
"""

BODIES = {
    "names": [
        "for i in pl.range(8):\n    if n[0, i] == 3:\n        found = i\ny[0, 0] = found",
        "for i in pl.range(3):\n    if i == 0:\n        t = x * 1.0\n    y[:] += t",
        "for i in pl.range(8):\n    last = i\n    if n[0, i] > 4:\n        break\ny[0, 0] = last + i",
        "t = x[:, 0:4] * 1.0\nfor i in pl.range(n[0, 1]):\n    t = x * 2.0\ny[:] = t",
        "if n[0, 0] > 0:\n    w = 4\nif n[0, 0] > 0:\n    y[:, 0 : 2 * w] = pl.full([1, 2 * w], pl.FP32, 3.0)",
        "for i in pl.range(2):\n    w = 4\ny[:, 0:w] = pl.full([1, w], pl.FP32, 3.0)",
        "a, c = 1, (2, 3)\nfor i in pl.range(4):\n    a, c = c[0], (c[1], a + i)\ny[0, 0] = a * 100 + c[0] * 10 + c[1]",
    ],
    "none": [
        "first = None\nfor i in pl.range(4):\n    if first is None:\n        first = x[0, i]\ny[0, 0] = first",
        "s = None\nfor i in pl.range(3):\n    s = x * 1.0 if s is None else s + x\ny[:] = s",
        "(v, bias), word = pair(n[0, 2])\ny[0, 0] = v if bias is None and word == 'text' else -1",
        "y[0, 0] = positive(n[0, 1]) or 7\ny[0, 1] = positive(-n[0, 1]) or 7\ny[0, 2] = positive(-n[0, 1]) is None",
        "y[0, 0] = spread((n[0, 1], 5, n[0, 2]), positive(n[0, 3]))",
        "y[0, 1] = spread([1, n[0, 2]], positive(-n[0, 0]))",
    ],
    "comparisons": [
        "for i in pl.range(2):\n    for j in pl.range(4):\n        y[0, i * 4 + j] = (i, j) == (1, 2) or [j] != [2]",
        "for i in pl.range(8):\n    y[0, i] = (i in (1, n[0, 2])) + 2 * (i not in range(1, 8, 3)) + (i in {'a': 1})",
        "for i in pl.range(8):\n    y[0, i] = (i, 1) in [(2, 1), (n[0, 4], 1), (6, 0)]",
        "for i in pl.range(9):\n    if i < 8 <= n[0, i]:\n        y[0, 0] = i",
        "y[0, 0] = all(n[0, i] < 3 for i in range(100))\ny[0, 1] = any([n[0, 0] > 1, n[0, 1] > 1])",
        "y[:] = pl.cast(~((n > 2) & (n < 6)), pl.FP32)",
    ],
    "tiles": [
        "t = x * 1.0\nu = t\nt[0, 1] = 9.0\ny[:] = u",
        "t = x * 1.0\nheld = (t, 1)\nfor i in pl.range(3):\n    bump(by=2.0, t=held[0])\ny[:] = t",
        "t = x * 1.0\nu = rebinds(t)\ny[:] = t + u",
        "t = x * 1.0\nbump(same(t))\n_ = bump(t) if n[0, 0] > 0 else 0\n_ = n[0, 0] < 0 and bump(t)\ny[:] = t",
        "t = x * 1.0\ny[0, 0] = both(t, t)\ny[0, 1] = both(t * 2.0, x * 1.0)",
        "p, q = x * 1.0, x * 0.0\nfor i in pl.range(3):\n    q[:] = p + 1.0\n    p, q = q, p\ny[:] = p * 100.0 + q",
        "t = x * 1.0\nold = t\nfor i in pl.range(2):\n    t = t + 1.0\nt[0, 0] = 0.0\ny[:] = t + old",
        "t = x * 1.0\nt = adds(t)\nfor i in pl.range(2):\n    t += t\ny[:] = t",
        "p, q = x * 1.0, x * 2.0\nfor t in (p, q):\n    bump(t)\ny[:] = p * q",
    ],
    "literals": [
        "y[:] = b / 256.0 - 0.5",
        "y[:] = (b - 128.0) * 2.0",
        "n[:] = n * 2.0 + 1\ny[0, 0] = n[0, 7]",
        "y[:] = pl.full([1, 8], pl.FP32, 10**19)",
        "y[0, 0] = x[0, 0] * 10**19",
    ],
    "constants": [
        "for j in pl.unroll(3):\n    y[0, j] = [10, 20, 30][j]",
        "for j in pl.unroll(1, 4):\n    y[:, j : 2 * j] = pl.full([1, j], pl.FP32, {1: 5, 2: 6, 3: 7}[j])",
        "for j in pl.range(-3, 3):\n    y[0, j + 3] = (10, 2.5, 30)[j]",
        "for k, (a, c) in enumerate(zip([1, 2, 3], (4, 5, 6))):\n"
        "    if n[0, k] == 3:\n        break\n    y[0, k] = a * c",
        "y[0, 0] = total(ROWS)\ny[0, 1] = total([0])\ny[0, 2] = len(f'{3:04d}{\"a\"!r}')",
        "y[0, 0] = next(SEEDS)\ny[0, 1] = next(SEEDS)\ny[0, 2] = seed()\ny[0, 3] = seed()",
        "for i in pl.range(2):\n    y[0, i] = TABLE[1][i]",
        "for i in pl.unroll(3):\n    y[0, i] = next(SEEDS)",
        "i = 5\nsquares = [i * i for i in range(4)]\ny[0, 0] = i + squares[3]",
        "for i in pl.range(-(1 << 62), 1 << 62):\n    y[0, 0] = 1\n    break",
    ],
}
REFUSED = [
    ("t = x * 1.0\nu = t\nt += 1.0\ny[:] = u", "may or may not be meant"),
    ("t = x * 1.0\nadds(t)\ny[:] = t", "may or may not be meant"),
    ("t = x * 1.0\nu = t if n[0, 0] > 0 else x * 2.0\nu[0, 0] = 1.0\ny[:] = t", "depends on the path"),
    ("t = y if n[0, 0] > 0 else x * 2.0\nt[0, 0] = 1.0", "could be lost"),
    ("t = pl.reshape(x * 1.0, [8, 1]) if n[0, 0] > 0 else x * 1.0", "no common type"),
    ("y[0, 0] = (n[0, 0], 1) < (2, 3)", "only at run time"),
    ("y[0, 0] = {1: 2}[n[0, 0]]", "only at run time"),
    ("y[0, 0] = f'{n[0, 0]}' == '1'", "only at run time"),
    ("y[0, 0] = n[0, 0] is n[0, 1]", "cannot be told"),
    ("y[0, 0] = n[0, 0] < 1 << 63", "64 bits"),
    ("y[0, 0] = positive(-n[0, 0]) + 1", "is None"),
    ("t = x[:, 0:4] * 1.0\nfor i in pl.range(-n[0, 0]):\n    t = x * 2.0\ny[:] = t", "did not run"),
    ("for i in pl.range(3):\n    y[0, i] = next(SEEDS)", "once"),
    ("t = x * 1.0\nwhile bump(t) < n[0, 0]:\n    pass", "cannot change a tile"),
    ("y[:, 0 : n[0, 3]] = x[:, 0:1]", "does not fill"),
    ("y[:, 0 : -n[0, 0]] = x[:, 0 : -n[0, 0]]", "from the end"),
    ("ts = (x * 1.0, x * 2.0)\nfor i in pl.range(2):\n    ts[i][0, 0] = 0.0", "depends on the path"),
    ("items = [1]\nitems.append(2)", "cannot be changed"),
    ("y[:] = x[TABLE]", "cannot stand in a subscript"),
    ("y[0, 0] = len([[0] * 30000] * 30000)", "too large"),
]


def arguments():
    ramp = np.arange(1, 9).reshape(1, 8)
    return [ramp.astype(np.float32), ramp.astype(np.int32), (ramp * 30).astype(np.uint8), np.zeros((1, 8), np.float32)]


def written(folder, body):
    text = OURS.format(helpers=HELPERS, body=textwrap.indent(body, " " * 8))
    (folder / "body.py").write_text(text, "utf-8")
    return runpy.run_path(str(folder / "body.py"))["main"]


def by_python(body):
    names = {"FP32": np.float32, "range": range, "unroll": range}
    names |= {"full": lambda shape, dtype, value: np.full(shape, value, dtype), "cast": np.ndarray.astype}
    scope, args = {"pl": types.SimpleNamespace(**names)}, arguments()
    exec(PYTHONS.format(helpers=HELPERS, body=textwrap.indent(body, " " * 8)), scope)
    scope["main"](*args)
    return args


@pytest.mark.parametrize("body", [body for kind in BODIES.values() for body in kind])
def test_a_body_gives_what_python_gives(body, tmp_path):
    args = arguments()
    program = written(tmp_path, body).parse(*args)
    for version in (program, pypto.language.parse(program.as_python())):
        args = arguments()
        pypto.ir.compile(version, backend="sim")(*args)
        np.testing.assert_array_equal(args, by_python(body))


@pytest.mark.parametrize(("body", "words"), REFUSED)
def test_what_is_ambiguous_is_refused_at_its_line(body, words, tmp_path):
    with pytest.raises(pypto.Error, match=words) as caught:
        written(tmp_path, body)(*arguments(), config=RunConfig(backend="sim"))
    assert caught.value.span.file == str(tmp_path / "body.py")
