"""A random Graph body gives what NumPy makes of the same text, or is refused. PYPTO_RANDOM_GRAPHS sets how many."""

import contextlib
import os
import random
import runpy

import numpy as np
from numpy.testing import assert_array_equal

import pypto
from pypto.runtime import RunConfig

COUNT = int(os.environ.get("PYPTO_RANDOM_GRAPHS", "0"))

PRELUDE = """
import pypto.language as pl
from pypto.language import manual_scope

graph, entry, Index = pl.jit.graph, pl.jit, pl.Scalar[pl.INDEX]
Rows = pl.Tensor[[pl.dynamic("ROWS"), 8], pl.INT32]

@pl.jit.incore
def mix(dst: pl.Tensor, src: pl.Tensor, s: pl.Scalar[pl.INDEX]):
    dst[0:2, :] = dst[0:2, :] * 3 + src[0:2, :] + pl.cast(s, pl.INT32)

@pl.jit.inline
def new():
    return pl.create_tensor([8, 8], dtype=pl.INT32)
"""


def mix(dst, src, s):
    dst[0:2] = dst[0:2] * 3 + src[0:2] + np.int32(s)


EAGER = {
    **dict.fromkeys(("graph", "entry"), lambda function: function),
    **dict.fromkeys(("Index", "Rows")),
    "mix": mix,
    "new": lambda: np.zeros((8, 8), np.int32),
    "manual_scope": contextlib.nullcontext,
}


class Body:
    """Scalars are never negative, and `tensors` holds each name's rows, so every access is in bounds."""

    def __init__(self, seed):
        self.random, self.lines = random.Random(seed), []

    def block(self, depth, tensors, scalars, manual):
        tensors, scalars, pick = dict(tensors), list(scalars), self.random.choice
        for _ in range(self.random.randint(2, 5)):
            name, tensor, scalar = f"v{len(self.lines)}", pick(list(tensors)), pick(scalars)
            kind = pick(["scalar", "view", "view", "new", "fresh", "mix", "mix"] + ["nest"] * 2 * (depth < 3))
            if kind == "nest":
                self.nest(depth, name, tensors, scalars, manual)
            elif kind == "scalar":
                forms = [scalar, f"{scalar} * 2 + {pick(scalars)}", f"({scalar} + 5) // 2"] * 8
                self.add(depth, f"{name} = {pick([*forms, 'table[0, 1]'])}")
                scalars.append(name)
            elif kind == "view":
                rows = self.random.randint(2, tensors[tensor])
                start = f"{scalar} % {tensors[tensor] - rows + 1}"
                self.add(depth, f"{name} = {tensor}[{start} : {start} + {rows}, :]")
                tensors[name] = rows
            elif kind == "new":
                self.add(depth, f"{name} = new()")
                tensors[name] = 8
            elif kind == "fresh" and not manual:
                self.add(depth, f"{name} = new()", f"mix({name}, {tensor}, 1)", f"mix({name}, h, 1)", f"h = {name}")
        self.add(depth, f"mix({pick(list(tensors))}, {pick(list(tensors))}, {pick(scalars)})")
        self.add(depth, f"mix({pick(['a', 'b', 'h'])}, {list(tensors)[-1]}, {scalars[-1]})")

    def nest(self, depth, name, tensors, scalars, manual):
        scalar = self.random.choice(scalars)
        headers = [
            *[[f"for {name} in range(2):"]] * 6,
            [f"for {name} in range(table.shape[0]):"],
            [f"for {name} in range(5):", f"    if {name} == 2:", "        break"],
            [f"for {name} in range({scalar} % 3):"],
            [f"if {scalar} % 2 == 0:"],
            ["if table.shape[0] > 2:"],
            *[["with manual_scope():"]] * 2 * (not manual),
        ]
        header = self.random.choice(headers)
        self.add(depth, *header)
        self.block(depth + 1, tensors, scalars + [name] * (name in header[0]), manual or "with" in header[0])

    def add(self, depth, *lines):
        self.lines += ["    " * depth + line for line in lines]


def random_text(seed):
    body = Body(seed)
    body.block(1, {"a": 8, "b": 8, "h": 8}, ["n", "1"], manual=False)
    # Between calls the arguments move, and coincide or overlap in some calls only.
    first, second = (body.random.choice(["0", "8", "n", "n * 2", "n % 2 * 8"]) for _ in range(2))
    return f"""
@graph
def layer(a, b, h, table, n: Index):
{chr(10).join(body.lines)}
    return h

@entry
def main(x, h, table: Rows):
    last = h
    for n in range(4):
        last = layer(x[{first} : {first} + 8, :], x[{second} : {second} + 8, :], last, table, n)
    mix(h, last, 0)
"""


def arguments():
    numbers = np.arange(27 * 8, dtype=np.int32).reshape(27, 8)
    return numbers[:16], numbers[16:24], numbers[24:] % 5


def test_a_graph_gives_the_inlined_result_or_an_error(backend, tmp_path):
    replayed = refused = 0
    seeds = range(COUNT or (40 if backend == "sim" else 8))
    for seed in seeds:
        text, names, expected, actual = random_text(seed), dict(EAGER), arguments(), arguments()
        exec(text, names)
        names["main"](*expected)
        script = tmp_path / f"graph_{seed}.py"
        script.write_text(PRELUDE + text)
        config = RunConfig(backend=backend, runtime="host-build-graph")
        try:
            compiled = runpy.run_path(str(script))["main"].compile(*actual, config=config)
        except pypto.Error as error:
            assert (error.code, error.span.file) == ("graph", str(script)), f"{error}\n{text}"
            refused += 1
            continue
        replayed += compiled.run(*actual).graphs_replayed > 0
        assert_array_equal(np.vstack(actual), np.vstack(expected), err_msg=f"seed {seed}:\n{text}")
    assert replayed >= len(seeds) // 4, f"{replayed} replayed and {refused} refused, of {len(seeds)}"
