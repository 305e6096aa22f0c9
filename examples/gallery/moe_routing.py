"""The router of a mixture of experts: each token's 8 best experts of 32, and a softmax over their scores."""

import numpy as np

import pypto.language as pl

TOKENS, WIDTH, EXPERTS, CHOSEN = 64, 256, 32, 8
BAND = 16


@pl.jit
def moe_routing(
    x: pl.Tensor[[TOKENS, WIDTH], pl.FP32],
    router: pl.Tensor[[EXPERTS, WIDTH], pl.FP32],
    experts: pl.Out[pl.Tensor[[TOKENS, CHOSEN], pl.INT32]],
    shares: pl.Out[pl.Tensor[[TOKENS, CHOSEN], pl.FP32]],
):
    for block in pl.spmd(TOKENS // BAND):
        row = block * BAND
        scores = pl.matmul(x[row : row + BAND, :], router[:, :], b_trans=True, out_dtype=pl.FP32)
        numbers = pl.col_expand(pl.full([BAND, EXPERTS], dtype=pl.INT32, value=0), pl.arange(0, [1, EXPERTS]))
        records = pl.sort32(scores, pl.reinterpret_view(numbers, pl.UINT32))  # score, expert, score, expert, ...
        best = records[:, 0 : 2 * CHOSEN]
        experts[row : row + BAND, :] = pl.gather(best, mask_pattern=pl.tile.MaskPattern.P1010, output_dtype=pl.INT32)
        best_scores = pl.gather(best, mask_pattern=pl.tile.MaskPattern.P0101)
        e = pl.exp(pl.row_expand_sub(best_scores, pl.row_max(best_scores)))
        shares[row : row + BAND, :] = pl.row_expand_div(e, pl.row_sum(e))
    return experts, shares


def reference(x, router):
    scores = x.astype(np.float64) @ router.astype(np.float64).T
    experts = np.argsort(-scores, axis=1)[:, :CHOSEN]
    e = np.exp(np.take_along_axis(scores, experts, axis=1))
    return experts, e / e.sum(axis=1, keepdims=True)


if __name__ == "__main__":
    random = np.random.default_rng(0)
    x = random.normal(size=(TOKENS, WIDTH)).astype(np.float32)
    router = random.normal(0, WIDTH**-0.5, (EXPERTS, WIDTH)).astype(np.float32)
    experts, shares = np.zeros((TOKENS, CHOSEN), np.int32), np.zeros((TOKENS, CHOSEN), np.float32)
    moe_routing(x, router, experts, shares)
    expected_experts, expected_shares = reference(x, router)
    np.testing.assert_array_equal(experts, expected_experts)
    np.testing.assert_allclose(shares, expected_shares, rtol=1e-4)
    print("OK")
