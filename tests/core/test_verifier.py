"""`verify` names IR that a faulty pass could make, and lets the ops of older plugins be."""

import attrs
import pytest

import pypto.language as pl
from pypto.ops import control, primitives
from pypto.ops.kinds import Tile
from pypto.testing import apply_passes
from pypto_core import (
    Builder,
    DataType,
    Function,
    FunctionType,
    Program,
    ProgramError,
    Rewriter,
    TileType,
    Value,
    current_builder,
    primitive,
    verify,
)


@pl.program
class Sums:
    @pl.function(type=pl.FunctionType.Orchestration)
    def main(self, n: pl.Scalar[pl.INDEX], x: pl.Tensor[[16, 8], pl.FP32], y: pl.Out[pl.Tensor[[1, 8], pl.FP32]]):
        with pl.at(level=pl.Level.CORE_GROUP):
            total = pl.load(x, [0, 0], [1, 8])
            for row in pl.range(1, n):
                if row != 3:
                    total = pl.add(total, pl.load(x, [row, 0], [1, 8]))
            pl.store(total, [0, 0], y)


def damaged(definition, change):
    """The lowered program, with each use of an op changed after it was copied."""

    class Damage(Rewriter):
        def rewrite(self, op):
            results = self.keep(op)
            if op.definition is definition:
                emitted = current_builder().ops
                emitted[-1] = change(emitted[-1])
                return (*emitted[-1].results, *results)[: len(results)]
            return results

    return Damage().program(apply_passes(Sums, "DeriveDirections"))


def yielding(*items):
    return lambda op: attrs.evolve(op, regions=(attrs.evolve(op.regions[0], results=items), *op.regions[1:]))


@pytest.mark.parametrize(
    ("definition", "change", "words"),
    [
        (primitives.load, lambda op: op.with_args(offsets=("nonsense",)), "cannot take .*nonsense.* as `offsets`"),
        (primitives.load, lambda op: op.with_args(offsets=(0,)), "has 2 axes"),
        (primitives.load, lambda op: op.with_args(hint=1), "takes .*memory.*and has .*hint"),
        (primitives.load, lambda op: op.with_args(shape=(2, 8)), r"gives .*\[2, 8\].* and not .*\[1, 8\]"),
        (primitives.map_, lambda op: op.with_args(fn="frobnicate"), "`frobnicate` is not defined"),
        (primitives.store, lambda op: op.with_args(tile=op["tensor"]), "as `tile`"),
        (control.for_, lambda op: op.with_args(kind="sideways"), "as `kind`"),
        (control.for_, lambda op: op.with_initial_values([0]), "hands on 0 as"),
        (control.for_, yielding(), "has 1 results"),
        (control.for_, yielding("text"), "cannot yield"),
        (control.if_, yielding(1.5), "hands on 1.5 as"),
        (control.if_, lambda op: attrs.evolve(op, regions=op.regions[:1]), "two regions"),
        (control.call, lambda op: op.with_args(callee="nobody"), "no function `nobody`"),
        (control.call, lambda op: op.with_args(args=op["args"][1:]), "takes 3 arguments"),
        (control.call, lambda op: op.with_args(args=op["args"][::-1]), "and is given"),
        (control.call, lambda op: op.with_args(directions=()), "0 directions"),
    ],
)
def test_broken_ir_is_named(definition, change, words):
    verify(damaged(definition, lambda op: op))
    with pytest.raises(ProgramError, match=words) as caught:
        verify(damaged(definition, change))
    assert (caught.value.code, caught.value.span.file) == ("ir", __file__)


def test_a_call_is_checked_again_when_only_its_callee_changes():
    program = apply_passes(Sums, "DeriveDirections")
    verify(program)
    with pytest.raises(ProgramError, match="no function"):
        verify(program.with_functions([program.entry]))


@pytest.mark.parametrize("strict", [False, True])
def test_only_a_strict_op_is_held_to_its_signature(strict):
    @primitive(strict=strict)
    def scaled(x: Tile, factor: int) -> Value:
        return Value(x.type)

    with Builder() as body:
        tile = primitives.empty((1, 8), DataType.FP32)
        scaled.emit({"x": tile, "factor": 0.5, "note": "mine"}, [Value(TileType((1, 8), DataType.FP16))])
    program = Program("P", {"k": Function("k", FunctionType.InCore, body.block(), ())})
    if strict:
        with pytest.raises(ProgramError, match="note"):
            verify(program)
    else:
        assert verify(program) is None
