"""The speed workloads: a PyPTO program beside the fastest eager PyTorch form of the same maths."""

import math

import torch
import torch.nn.functional as F

import pypto.language as pl

ROWS, COLS, BAND = 4096, 1024, 8
SIDE, BLOCK, STEP = 1024, 128, 64
HIDDEN, BATCH = 5120, 16
SEQ, HEAD, HEADS, Q_ROWS, KV_ROWS = 1024, 128, 4, 64, 64
SCALE = 1 / math.sqrt(HEAD)


@pl.jit
def swiglu(gate: pl.Tensor, up: pl.Tensor, y: pl.Out[pl.Tensor]):
    for r in pl.parallel(0, ROWS, BAND):
        with pl.at(level=pl.Level.CORE_GROUP):
            g = gate[r : r + BAND, :]
            sigmoid = pl.recip(pl.add(pl.exp(pl.neg(g)), 1.0))
            y[r : r + BAND, :] = pl.mul(pl.mul(g, sigmoid), up[r : r + BAND, :])
    return y


@pl.jit
def softmax(x: pl.Tensor, y: pl.Out[pl.Tensor]):
    for block in pl.spmd(ROWS // BAND):
        r = block * BAND
        t = x[r : r + BAND, :]
        e = pl.exp(pl.row_expand_sub(t, pl.row_max(t)))
        y[r : r + BAND, :] = pl.row_expand_div(e, pl.row_sum(e))
    return y


@pl.jit
def rms_norm(x: pl.Tensor, gamma: pl.Tensor, y: pl.Out[pl.Tensor]):
    for r in pl.parallel(0, ROWS, BAND):
        with pl.at(level=pl.Level.CORE_GROUP):
            t = x[r : r + BAND, :]
            mean = pl.mul(pl.reshape(pl.row_sum(pl.mul(t, t)), [1, BAND]), 1.0 / COLS)
            inverse = pl.reshape(pl.rsqrt(pl.add(mean, 1e-6)), [BAND, 1])
            y[r : r + BAND, :] = pl.col_expand_mul(pl.row_expand_mul(t, inverse), gamma)
    return y


@pl.jit
def gemm(a: pl.Tensor, b: pl.Tensor, c: pl.Out[pl.Tensor]):
    for m in pl.parallel(0, SIDE, BLOCK):
        for n in pl.parallel(0, SIDE, BLOCK):
            with pl.at(level=pl.Level.CORE_GROUP):
                acc = pl.matmul(a[m : m + BLOCK, 0:STEP], b[0:STEP, n : n + BLOCK], out_dtype=pl.FP32)
                for k in pl.range(STEP, SIDE, STEP):
                    acc = pl.matmul_acc(acc, a[m : m + BLOCK, k : k + STEP], b[k : k + STEP, n : n + BLOCK])
                c[m : m + BLOCK, n : n + BLOCK] = acc
    return c


@pl.jit
def decode_projection(x: pl.Tensor, w: pl.Tensor, y: pl.Out[pl.Tensor]):
    for block in pl.spmd(HIDDEN // 64):
        n = block * 64
        acc = pl.matmul(x[:, 0:256], w[n : n + 64, 0:256], b_trans=True, out_dtype=pl.FP32)
        for k in pl.range(256, HIDDEN, 256):
            acc = pl.matmul_acc(acc, x[:, k : k + 256], w[n : n + 64, k : k + 256], b_trans=True)
        y[:, n : n + 64] = acc
    return y


@pl.jit
def attention(q: pl.Tensor, k: pl.Tensor, v: pl.Tensor, y: pl.Out[pl.Tensor]):
    for row in pl.parallel(0, HEADS * SEQ, Q_ROWS):
        with pl.at(level=pl.Level.CORE_GROUP):
            first = (row // SEQ) * SEQ
            queries = q[row : row + Q_ROWS, :]
            top = pl.reshape(pl.full([1, Q_ROWS], dtype=pl.FP32, value=-1e30), [Q_ROWS, 1])
            mass = pl.reshape(pl.full([1, Q_ROWS], dtype=pl.FP32, value=0.0), [Q_ROWS, 1])
            mixed = pl.full([Q_ROWS, HEAD], dtype=pl.FP32, value=0.0)
            for j in pl.range(0, SEQ, KV_ROWS):
                at = first + j
                scores = pl.mul(pl.matmul(queries, k[at : at + KV_ROWS, :], b_trans=True), SCALE)
                new_top = pl.maximum(top, pl.row_max(scores))
                fade = pl.exp(pl.sub(top, new_top))
                p = pl.exp(pl.row_expand_sub(scores, new_top))
                mass = pl.add(pl.mul(mass, fade), pl.row_sum(p))
                mixed = pl.add(pl.row_expand_mul(mixed, fade), pl.matmul(p, v[at : at + KV_ROWS, :]))
                top = new_top
            y[row : row + Q_ROWS, :] = pl.row_expand_div(mixed, mass)
    return y


def fused_attention(q, k, v):
    heads = (t.view(1, HEADS, SEQ, HEAD) for t in (q, k, v))
    return F.scaled_dot_product_attention(*heads).view(-1, HEAD)


def noise(*shape, dtype=torch.float32):
    return torch.randn(*shape).to(dtype)


def workloads():
    """Yield each name, program, inputs and PyTorch form. The output is the last parameter."""
    half = {"dtype": torch.bfloat16}
    yield "swiglu", swiglu, [noise(ROWS, COLS), noise(ROWS, COLS)], lambda g, u: F.silu(g).mul_(u)
    yield "softmax", softmax, [noise(ROWS, COLS)], lambda x: torch.softmax(x, -1)
    yield "rms_norm", rms_norm, [noise(ROWS, COLS), noise(1, COLS)], lambda x, g: F.rms_norm(x, [COLS], g[0], 1e-6)
    yield "gemm_fp32", gemm, [noise(SIDE, SIDE), noise(SIDE, SIDE)], torch.mm
    yield "gemm_bf16", gemm, [noise(SIDE, SIDE, **half), noise(SIDE, SIDE, **half)], torch.mm
    yield "decode_bf16", decode_projection, [noise(BATCH, HIDDEN, **half), noise(HIDDEN, HIDDEN, **half)], F.linear
    yield "attention", attention, [noise(HEADS * SEQ, HEAD) for _ in range(3)], fused_attention
