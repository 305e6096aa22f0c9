"""One decoding step over a paged KV cache. A block takes one sequence, whose query heads share one head of keys."""

import numpy as np
from ml_dtypes import bfloat16

import pypto.language as pl

SEQUENCES, HEADS, HEAD = 4, 16, 128
PAGES, PAGE, PAGES_PER_SEQUENCE = 16, 64, 4
SCALE = HEAD**-0.5


@pl.jit
def paged_attention(
    q: pl.Tensor[[SEQUENCES * HEADS, HEAD], pl.BF16],
    keys: pl.Tensor[[PAGES * PAGE, HEAD], pl.BF16],
    values: pl.Tensor[[PAGES * PAGE, HEAD], pl.BF16],
    page_table: pl.Tensor[[SEQUENCES, PAGES_PER_SEQUENCE], pl.INT32],
    lengths: pl.Tensor[[SEQUENCES], pl.INT32],
    out: pl.Out[pl.Tensor[[SEQUENCES * HEADS, HEAD], pl.FP32]],
):
    for sequence in pl.spmd(SEQUENCES):
        row = sequence * HEADS
        queries = q[row : row + HEADS, :]
        length = pl.read(lengths, [sequence])
        top = pl.full([HEADS, 1], dtype=pl.FP32, value=-1e30)
        mass = pl.full([HEADS, 1], dtype=pl.FP32, value=0.0)
        mixed = pl.full([HEADS, HEAD], dtype=pl.FP32, value=0.0)
        for page in pl.range((length + PAGE - 1) // PAGE):
            first = pl.read(page_table, [sequence, page]) * PAGE
            count = pl.min(PAGE, length - page * PAGE)  # the rest of the last page holds stale keys
            k = pl.slice(keys, [PAGE, HEAD], [first, 0], valid_shape=[count, HEAD])
            v = pl.slice(values, [PAGE, HEAD], [first, 0], valid_shape=[count, HEAD])
            scores = pl.mul(pl.matmul(queries, k, b_trans=True, out_dtype=pl.FP32), SCALE)
            new_top = pl.maximum(top, pl.row_max(scores))
            fade = pl.exp(pl.sub(top, new_top))
            weights = pl.exp(pl.row_expand_sub(scores, new_top))
            mass = pl.add(pl.mul(mass, fade), pl.row_sum(weights))
            update = pl.matmul(pl.cast(weights, pl.BF16, mode="rint"), v, out_dtype=pl.FP32)
            mixed = pl.add(pl.row_expand_mul(mixed, fade), update)
            top = new_top
        out[row : row + HEADS, :] = pl.row_expand_div(mixed, mass)
    return out


def reference(q, keys, values, page_table, lengths):
    results = []
    for queries, pages, length in zip(q.reshape(SEQUENCES, HEADS, HEAD), page_table, lengths, strict=True):
        rows = (pages[:, None] * PAGE + np.arange(PAGE)).ravel()[:length]
        odds = np.exp(queries.astype(np.float64) @ keys[rows].astype(np.float64).T * SCALE)
        results.append(odds / odds.sum(axis=1, keepdims=True) @ values[rows].astype(np.float64))
    return np.vstack(results)


if __name__ == "__main__":
    random = np.random.default_rng(0)
    q = random.normal(size=(SEQUENCES * HEADS, HEAD)).astype(bfloat16)
    keys, values = random.normal(size=(2, PAGES * PAGE, HEAD)).astype(bfloat16)
    page_table = random.permutation(PAGES).astype(np.int32).reshape(SEQUENCES, PAGES_PER_SEQUENCE)
    lengths = np.array([1, 64, 100, 250], np.int32)
    out = np.zeros(q.shape, np.float32)
    paged_attention(q, keys, values, page_table, lengths, out)
    np.testing.assert_allclose(out, reference(q, keys, values, page_table, lengths), atol=5e-3)
    print("OK")
