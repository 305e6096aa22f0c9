"""Our own programs as text, and random changes to text, syntax trees and JSON."""

import ast
import contextlib
import functools
import inspect
import re
import textwrap
from pathlib import Path

import pypto.language as pl
from pypto import ir
from pypto.language.parser.captures import as_constant
from pypto.language.printer import type_text
from pypto.ops.standard import SPELLINGS
from pypto.runtime import RunConfig
from pypto.testing.conformance import kernels, tasks  # noqa: F401  # they fill CASES
from pypto.testing.conformance.case import CASES
from pypto_core import ScalarType, TensorType, TileType, Value

STORED = Path(__file__).parents[1] / "sdk/stored/format1"

ODD_EXPRESSIONS = """\
0; -1; 1; 2; 3; 7; 2**31; 2**63; -2**63; 10**30; 0.5; -0.0; 1e400; float("nan"); 1j; True; None; ...
""; "x"; b"x"; "\\0"; []; (); [[]]; [0]; [1]; [0, 0, 0]; [-1, 4]; [0, 0]; [16, 32]; [2**40, 2**40]; [1] * 6; [None]; {}
{"a": 1}; {1}; x[::2]; x[...]; x[None]; x[0]; x[-1:]; x.shape; x.T; lambda: 0; (z := 1); f"{x}"; pl; self; range(3)
pl.Tensor; pl.Tile[[4], pl.FP32]; pl.Tensor[[0], pl.FP32]; pl.Scalar[pl.FP32]; pl.Out[pl.Scalar[pl.INDEX]]; pl.HF8
pl.FP4; pl.BOOL; pl.TASK_ID; pl.INT64; pl.dynamic("n"); pl.Array[4, pl.INT32]; pl.Mem.Mat; pl.DN; [i for i in x]
pl.get_block_idx(); pl.system.task_invalid(); pl.array.create(2, pl.INT32); pl.yield_(); pl.range(2); not x
x if x else x"""
ODD_STATEMENTS = """\
return; return x; return 1, x; break; continue; pass; del x; x += 1; x: int; x = y = 0; a, *b = x; assert x
global x; import os; raise x; yield x; await x; x.a = 1; x[0] = x; while True: pass; def f(): pass; class C: pass"""
ODD_JSON = [None, True, -1, 0, 2**70, 1.5, float("inf"), "", "x", "\0", "\ud800", [], [[]], [0], ["x"], {}, {"x": 1}]


class _Seen(BaseException):
    pass


def _as_written(function, entry):
    """A jit function's source as text can hold it: with every type stated."""
    tree = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    tree.decorator_list = [ast.parse("pl.function(type=pl.FunctionType.Orchestration)").body[0].value]
    for arg, param, direction in zip(tree.args.args, entry.params, entry.directions, strict=True):
        text = type_text(param.type) if direction.name == "In" else f"pl.{direction.name}[{type_text(param.type)}]"
        arg.annotation = ast.parse(text).body[0].value
    return ast.unparse(tree).replace("CORE", "pl.Level.CORE_GROUP")


@functools.cache
def texts():
    """The conformance programs as written, as printed and as lowered."""
    found = [file.read_text("utf-8") for file in sorted(STORED.rglob("*.py"))]

    def note(program, *args):
        if isinstance(program, ir.Program):
            found.append(program.as_python())
        elif len((parsed := program.parse(*args)).functions) == 1:
            lowered = program.lower(*args, config=RunConfig(backend="sim"))
            found.extend([_as_written(program, parsed.entry)] * 2 + [parsed.as_python(), lowered.as_python()])
        raise _Seen

    for case in (
        case for case in CASES if not case.concerns_fabrics
    ):  # those are there only if a test has imported them
        with contextlib.suppress(_Seen):
            case.check(note)
    return found


def _pieces(text):
    return re.split(r"; |\n", text)


def _places(tree, kind, skipped=""):
    """Each (list or node, key) that holds a node of this kind."""
    pending = [tree]
    while pending:
        node = pending.pop()
        fields = [(field, item) for field, item in ast.iter_fields(node) if field != skipped]
        pending += [
            c for _, item in fields for c in (item if isinstance(item, list) else [item]) if isinstance(c, ast.AST)
        ]
        for field, item in fields:
            if isinstance(item, list):
                yield from ((item, n) for n, child in enumerate(item) if isinstance(child, kind))
            elif isinstance(item, kind):
                yield vars(node), field


def _change_tree(tree, random):
    choice = random.random()
    if choice < 0.55:
        places = list(_places(tree, ast.expr, "annotation" * (random.random() < 0.8)))  # they are most of a text
        (holder, key), (donor, other) = random.choice(places), random.choice(places)
        text = random.choice(_pieces(ODD_EXPRESSIONS)) if choice < 0.35 else ast.unparse(donor[other])
        holder[key] = ast.parse(text, mode="eval").body
    elif choice < 0.8:
        call = random.choice([node for node in ast.walk(tree) if isinstance(node, ast.Call)] or [None])
        if call and choice < 0.7:
            names = [*SPELLINGS, *pl.__all__, *(f"op.{name}" for name in dir(pl.op))]
            call.func = ast.parse(f"pl.{random.choice(names)}", mode="eval").body
        elif call and (items := random.choice([call.args, call.keywords])):
            items.insert(random.randrange(len(items)), random.choice(items)) if choice < 0.75 else items.pop()
    else:
        places = list(_places(tree, ast.stmt))
        (body, n), (donor, m) = random.choice(places), random.choice(places)
        text = random.choice(_pieces(ODD_STATEMENTS)) if choice < 0.85 else ast.unparse(donor[m])
        body[n : n + random.randrange(2)] = ast.parse(text).body if choice < 0.95 else [ast.Pass()]


def mutated_text(text, random):
    if random.random() < 0.1:
        start = random.randrange(len(text))
        return text[:start] + random.choice(["", *'\0\t\r\n\f\\(]"#:é\ud800']) + text[start + random.randrange(40) :]
    tree = ast.parse(text)
    for _ in range(random.choice([1, 1, 1, 2, 3])):
        with contextlib.suppress(IndexError, SyntaxError):  # nothing to choose from, or a piece that cannot stand alone
            _change_tree(tree, random)
    header = text.partition("\n")[0] + "\n" if text.startswith("# pypto-ir") else ""
    return header + ast.unparse(ast.fix_missing_locations(tree))


OPERANDS = {
    "X": "pl.InOut[pl.Tensor[[8, 64], pl.FP32]]",
    "I": "pl.InOut[pl.Tensor[[1, 8], pl.INT32]]",
    "V": "pl.InOut[pl.Tensor[[64], pl.FP16]]",
    "C": "pl.InOut[pl.Tensor[[2, 8, 8], pl.INT8]]",
}
_VALUES = "X; I; V; C; X[:]; I[:]; V[:]; C[:]; X[:, 0:8]; X[0:1, :]; X[:, 0:1]; pl.read(I, [0, 0]); pl.read(V, [0])"
_CONSTANTS = """\
0; 1; 2; -1; -2; 8; 64; 2**40; 0.5; 1e400; True; None; ""; "row"; "eq"; "rint"; []; [0]; [8]; [0, 0]; [1, 8]; [8, 8]
[8, 64]; [-1, 8]; [0, 0, 0]; [2, 8, 8]; [2**40, 2**40]; [1] * 6; pl.FP32; pl.FP16; pl.INT32; pl.UINT8; pl.BOOL; pl.FP4
pl.HF8; pl.INDEX; pl.TASK_ID; pl.Mem.Mat; pl.Mem.DDR; pl.DN; pl.NZ; pl.PadValue.min; pl.AtomicType.Add; pl.PipeType.V"""


@functools.cache
def _fitting(op, name):
    """The expressions that a parameter's annotation lets through, so that the op's own checks are what is tried."""
    samples = [Value(kind((1,), pl.FP32)) for kind in (TensorType, TileType)] + [Value(ScalarType(pl.INT32))]
    pool = {text: samples[2 if "read" in text else "[" in text] for text in _pieces(_VALUES)}
    pool |= {text: as_constant(eval(text, {"pl": pl})) for text in _pieces(_CONSTANTS)}
    pool["[pl.read(I, [0, 0]), 8]"] = samples[2], 8
    return [text for text, item in pool.items() if op.kinds[name].accepts(item)] or ["None"]


def odd_call(random):
    """A program that gives one op arguments of the right kinds, and any shapes and values."""
    spelling = random.choice(sorted(SPELLINGS))
    op = SPELLINGS[spelling]
    names = [
        name for name, default in op.defaults.items() if default is inspect.Parameter.empty or random.random() < 0.3
    ]
    call = f"pl.{spelling}({', '.join(f'{name}={random.choice(_fitting(op, name))}' for name in names)})"
    place = random.choice(["with pl.at(level=pl.Level.CORE_GROUP):"] * 4 + ["if True:"])
    use = random.choice(["pl.print('', result)", "pass"])
    params = ", ".join(f"{name}: {annotation}" for name, annotation in OPERANDS.items())
    return f"@pl.function\ndef main({params}):\n {place}\n  result = {call}\n  {use}"


def mutated_json(item, random):
    if not item or not isinstance(item, dict | list) or random.random() < 0.15:
        return random.choice(ODD_JSON)
    copy = item.copy()
    key = random.choice(list(item) if isinstance(item, dict) else range(len(item)))
    if random.random() < 0.1:
        del copy[key]
    else:
        copy[key] = mutated_json(item[key], random)
    return copy
