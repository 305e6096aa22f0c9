"""The loop that a batched matmul expands into, and how to store its products one at a time."""

from __future__ import annotations

from collections.abc import Mapping

from pypto.ops import control, scalars
from pypto.ops import primitives as prim
from pypto_core import Block, Op, Operand, Rewriter, Value


def _made_by(item: object, definition: object) -> Op | None:
    producer = item.producer if isinstance(item, Value) else None
    return producer if producer and producer.definition is definition else None


def _stacks_products(loop: Op, rows: int) -> bool:
    """Whether iteration n does nothing to its carry but add a product to the nth `rows` of it."""
    (body,), (carry,), (index,) = loop.regions, loop.carries, loop.index_params
    insert = _made_by(carry.next, prim.insert)
    if insert is None or insert is not body.ops[-1] or insert["extent"] != (rows, carry.param.shape[-1]):
        return False
    product, top = _made_by(insert["source"], prim.contract), _made_by(insert["offsets"][0], prim.scalar)
    old = product and _made_by(product["acc"], prim.window)
    if not (top and old) or [op for op in body.walk() if carry.param in op.operands] != [old, insert]:
        return False
    is_in_turn = (top["fn"], top["args"]) == ("mul", (index, rows))
    return is_in_turn and old["offsets"] == insert["offsets"] == (top.result, 0)


def loop_of(tile: Value) -> Op | None:
    """The loop that makes this tile, if it fills a stack of zeros with one product after another."""
    reshape = _made_by(tile, prim.reshape)
    loop = reshape and _made_by(reshape["x"], control.for_)
    if not loop or len(loop.carries) != 1 or len(tile.shape) < 3:
        return None
    (stack,), (rows, cols) = loop.results, tile.shape[-2:]
    zeros = _made_by(loop.initial_values[0], prim.fill)
    takes_all = (loop["start"], loop["stop"], loop["step"]) == (0, stack.shape[0] // rows, 1)
    is_batch = zeros and zeros["value"] == 0 and takes_all and stack.shape[1:] == (cols,)
    return loop if is_batch and _stacks_products(loop, rows) else None


def store_by_matrices(store: Op, loop: Op, replacements: Mapping[Value, Operand]) -> None:
    """Emit a loop that computes and stores each product. `replacements` stand for what `loop` takes from outside."""
    (body,), (*batch, rows, cols) = loop.regions, store["tile"].shape
    *ops, insert = body.ops
    product = insert["source"].producer
    unstacked = Block(
        body.params, tuple(op.with_args(acc=None) if op is product else op for op in ops), product.results
    )

    def store_one(n: Value) -> list[Value]:
        copier = Rewriter()
        copier.replacements.update(replacements)
        (matrix,) = copier.splice(unstacked, [n, *copier.substitute(loop.initial_values)])
        assert isinstance(matrix, Value)
        offsets, extent, rest = list(store["offsets"]), list(store["extent"]), n
        for axis in reversed(range(len(batch))):
            place = scalars.apply("mod", rest, batch[axis])
            rest = scalars.apply("floordiv", rest, batch[axis])
            offsets[axis] = scalars.apply("add", offsets[axis], place)
            extent[axis] = scalars.clamp(scalars.apply("sub", extent[axis], place), 1)
        tile = prim.reshape(matrix, (*[1] * len(batch), rows, cols))
        copier.keep(store.with_args(tile=tile, offsets=tuple(offsets), extent=tuple(extent)))
        return []

    control.repeat(loop["stop"], (), store_one)
