"""A linear layer with INT8 weights. One task quantises each token's row, and a second multiplies and scales back."""

import numpy as np

import pypto.language as pl

TOKENS, INPUTS, OUTPUTS = 32, 512, 256
BAND, TILE_N, TILE_K = 16, 64, 256


@pl.jit
def w8a8(
    x: pl.Tensor[[TOKENS, INPUTS], pl.FP32],
    weights: pl.Tensor[[OUTPUTS, INPUTS], pl.INT8],
    weight_scales: pl.Tensor[[1, OUTPUTS], pl.FP32],
    y: pl.Out[pl.Tensor[[TOKENS, OUTPUTS], pl.FP32]],
):
    codes = pl.create_tensor([TOKENS, INPUTS], dtype=pl.INT8)
    token_scales = pl.create_tensor([TOKENS, 1], dtype=pl.FP32)
    for block in pl.spmd(TOKENS // BAND, name_hint="quantise"):
        row = block * BAND
        band = x[row : row + BAND, :]
        scale = pl.div(pl.maximum(pl.row_max(pl.abs(band)), 1e-12), 127.0)  # a row of zeros must not divide by zero
        rounded = pl.cast(pl.row_expand_div(band, scale), pl.INT32, mode="rint")
        codes[row : row + BAND, :] = pl.cast(pl.cast(rounded, pl.FP16), pl.INT8)  # the chip gets to INT8 through FP16
        token_scales[row : row + BAND, :] = scale
    for block in pl.spmd(OUTPUTS // TILE_N, name_hint="multiply"):
        n = block * TILE_N
        total = pl.matmul(codes[:, 0:TILE_K], weights[n : n + TILE_N, 0:TILE_K], b_trans=True, out_dtype=pl.INT32)
        for k in pl.range(TILE_K, INPUTS, TILE_K):
            total = pl.matmul_acc(
                total, codes[:, k : k + TILE_K], weights[n : n + TILE_N, k : k + TILE_K], b_trans=True
            )
        by_token = pl.row_expand_mul(pl.cast(total, pl.FP32), token_scales[:, :])
        y[:, n : n + TILE_N] = pl.col_expand_mul(by_token, weight_scales[:, n : n + TILE_N])
    return y


def reference(x, weights, weight_scales):
    token_scales = np.maximum(np.abs(x).max(axis=1, keepdims=True), 1e-12) / 127  # in FP32, so that ties round alike
    codes = np.rint(x / token_scales).astype(np.int64)
    return codes @ weights.T.astype(np.int64) * token_scales * weight_scales


if __name__ == "__main__":
    random = np.random.default_rng(0)
    x = random.normal(size=(TOKENS, INPUTS)).astype(np.float32)
    x[-1] = 0  # a padding token
    weights = random.integers(-127, 128, (OUTPUTS, INPUTS)).astype(np.int8)
    weight_scales = random.uniform(0.001, 0.002, (1, OUTPUTS)).astype(np.float32)
    y = np.zeros((TOKENS, OUTPUTS), np.float32)
    w8a8(x, weights, weight_scales, y)
    np.testing.assert_allclose(y, reference(x, weights, weight_scales), rtol=1e-5)
    print("OK")
