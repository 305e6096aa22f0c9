"""Causal flash attention. A block takes a tile of queries past the keys, with a running maximum and sum."""

import numpy as np

import pypto.language as pl

HEADS, LENGTH, HEAD = 2, 192, 64
TILE = 64
TILES = LENGTH // TILE
SCALE = HEAD**-0.5
MASKED = -1e30


@pl.jit
def flash_attention(
    q: pl.Tensor[[HEADS * LENGTH, HEAD], pl.FP16],
    k: pl.Tensor[[HEADS * LENGTH, HEAD], pl.FP16],
    v: pl.Tensor[[HEADS * LENGTH, HEAD], pl.FP16],
    causal_mask: pl.Tensor[[TILE, TILE], pl.FP32],
    out: pl.Out[pl.Tensor[[HEADS * LENGTH, HEAD], pl.FP16]],
):
    for block in pl.spmd(HEADS * TILES):
        row = block * TILE
        queries = q[row : row + TILE, :]
        top = pl.full([TILE, 1], dtype=pl.FP32, value=MASKED)
        mass = pl.full([TILE, 1], dtype=pl.FP32, value=0.0)
        mixed = pl.full([TILE, HEAD], dtype=pl.FP32, value=0.0)
        for key in pl.range(block // TILES * LENGTH, row + TILE, TILE):  # later tiles are masked whole
            scores = pl.mul(pl.matmul(queries, k[key : key + TILE, :], b_trans=True, out_dtype=pl.FP32), SCALE)
            if key == row:
                scores = pl.add(scores, causal_mask[:, :])
            new_top = pl.maximum(top, pl.row_max(scores))
            fade = pl.exp(pl.sub(top, new_top))  # rescales what was summed under the old maximum
            weights = pl.exp(pl.row_expand_sub(scores, new_top))
            mass = pl.add(pl.mul(mass, fade), pl.row_sum(weights))
            update = pl.matmul(pl.cast(weights, pl.FP16, mode="rint"), v[key : key + TILE, :], out_dtype=pl.FP32)
            mixed = pl.add(pl.row_expand_mul(mixed, fade), update)
            top = new_top
        out[row : row + TILE, :] = pl.cast(pl.row_expand_div(mixed, mass), pl.FP16, mode="rint")
    return out


def reference(q, k, v):
    q, k, v = (part.astype(np.float64).reshape(HEADS, LENGTH, HEAD) for part in (q, k, v))
    odds = np.tril(np.exp(q @ k.swapaxes(1, 2) * SCALE))
    return (odds / odds.sum(axis=2, keepdims=True) @ v).reshape(-1, HEAD)


if __name__ == "__main__":
    q, k, v = np.random.default_rng(0).normal(size=(3, HEADS * LENGTH, HEAD)).astype(np.float16)
    causal_mask = np.triu(np.full((TILE, TILE), MASKED, np.float32), 1)
    out = np.zeros_like(q)
    flash_attention(q, k, v, causal_mask, out)
    np.testing.assert_allclose(out, reference(q, k, v), atol=2e-3)
    print("OK")
