"""A construct declares its carries, and that is all that liveness and the passes need to know of it."""

import pytest

from pypto.ops import control, primitives
from pypto.ops.kinds import Index
from pypto_core import (
    Aliases,
    Builder,
    DataType,
    Function,
    FunctionType,
    Liveness,
    ParamDirection,
    TensorType,
    Value,
    construct,
)
from pypto_passes.simplify import simplified


@construct(carries="seeds", strict=True)
def times(count: Index, seeds: tuple[Value, ...] = ()) -> None:
    """A stranger's loop, with two indices before its carries."""


@pytest.fixture
def kernel():
    """Three carries: one is stored, one feeds only itself, and one never changes."""
    out = Value(TensorType((1, 8), DataType.FP32), "out")
    with Builder() as body:
        seeds = tuple(primitives.fill(float(n), (1, 8), DataType.FP32) for n in range(3))
        params = [Value(control.INDEX), Value(control.INDEX), *(seed.fresh() for seed in seeds)]
        stored, unused, constant = params[2:]
        with Builder() as region:
            yielded = [primitives.map_("add", (stored, constant)), primitives.map_("neg", (unused,)), constant]
        loop = times.emit({"count": 5, "seeds": seeds}, [s.fresh() for s in seeds], [region.block(params, yielded)])
        primitives.store(loop.results[0], out, (0, 0), (1, 8))
    return Function("kernel", FunctionType.InCore, body.block([out]), (ParamDirection.Out,))


def loop_of(function):
    return next(op for op in function.body.walk() if op.is_loop)


def test_an_op_tells_its_carries_from_its_indices(kernel):
    loop = loop_of(kernel)
    (region,) = loop.regions
    assert loop.index_params == region.params[:2]
    assert loop.carries[1] == (loop["seeds"][1], region.params[3], region.results[1], loop.results[1])
    assert loop.steering == {"count": 5}


def test_a_carry_that_feeds_only_itself_is_not_needed(kernel):
    liveness = Liveness(kernel.body)
    assert [liveness.is_needed(carry.param) for carry in loop_of(kernel).carries] == [True, False, True]


def test_a_tile_is_live_until_its_last_reader(kernel):
    loop, liveness = loop_of(kernel), Liveness(kernel.body)
    add, negate = loop.regions[0].ops
    _, unused, constant = (carry.param for carry in loop.carries)
    assert liveness.tiles_after(add) == {add.result, unused, constant}
    assert liveness.tiles_after(negate) == {add.result, negate.result, constant}
    assert liveness.tiles_after(loop) == {loop.results[0]}
    assert liveness.users(constant) == [add, None]


def test_simplify_leaves_only_the_carry_that_matters(kernel):
    loop = loop_of(simplified(kernel))
    ((initial, *_),) = loop.carries
    assert (initial.producer["value"], len(loop.index_params)) == (0.0, 2)
    assert [op["fn"] for op in loop.regions[0].ops] == ["add"]


def test_tensors_that_one_loop_carries_stay_apart():
    narrow, wide = (Value(TensorType((8,), dtype)) for dtype in (DataType.BF16, DataType.FP32))
    with Builder() as body:
        results = control.repeat(3, [narrow, wide], lambda _, a, b: [a, primitives.allocate((8,), b.dtype)])
    aliases = Aliases(body.block([narrow, wide]))
    assert aliases.roots(results[0]) == {narrow}
    assert aliases.roots(results[1]) == {wide, body.ops[0].regions[0].results[1]}
