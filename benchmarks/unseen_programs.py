"""Ten workloads of other kinds, as in programs.py. Nothing is tuned on them: they show whether a gain is general."""

import torch
import torch.nn.functional as F
from programs import noise

import pypto.language as pl

CORE = pl.Level.CORE_GROUP
TOKENS, WIDTH, WORDS = 2048, 2048, 32000


@pl.jit
def layer_norm(x: pl.Tensor, gain: pl.Tensor, bias: pl.Tensor, y: pl.Out[pl.Tensor]):
    for block in pl.spmd(TOKENS // 8):
        t = pl.cast(x[block * 8 : block * 8 + 8, :], pl.FP32)
        centred = pl.row_expand_sub(t, pl.mul(pl.row_sum(t), 1.0 / WIDTH))
        spread = pl.sqrt(pl.add(pl.mul(pl.row_sum(pl.mul(centred, centred)), 1.0 / WIDTH), 1e-5))
        scaled = pl.col_expand_mul(pl.row_expand_div(centred, spread), gain[:, :])
        y[block * 8 : block * 8 + 8, :] = pl.col_expand_add(scaled, bias[:, :])


@pl.jit
def bias_gelu(x: pl.Tensor, bias: pl.Tensor, y: pl.Out[pl.Tensor]):
    for r in pl.parallel(0, TOKENS, 64):
        with pl.at(level=CORE):
            for c in pl.range(0, WIDTH, 128):
                t = pl.col_expand_add(x[r : r + 64, c : c + 128], bias[:, c : c + 128])
                inner = pl.mul(pl.add(pl.mul(pl.mul(pl.mul(t, t), t), 0.044715), t), -1.5957691216)
                y[r : r + 64, c : c + 128] = pl.div(t, pl.add(pl.exp(inner), 1.0))


@pl.jit
def rope(x: pl.Tensor, cos: pl.Tensor, sin: pl.Tensor, y: pl.Out[pl.Tensor]):
    for block in pl.spmd(TOKENS // 32 * (WIDTH // 128)):
        r, c = block // (WIDTH // 128) * 32, block % (WIDTH // 128) * 128
        low, high = x[r : r + 32, c : c + 64], x[r : r + 32, c + 64 : c + 128]
        cosine, sine = cos[r : r + 32, :], sin[r : r + 32, :]
        y[r : r + 32, c : c + 64] = pl.sub(pl.mul(low, cosine), pl.mul(high, sine))
        y[r : r + 32, c + 64 : c + 128] = pl.add(pl.mul(high, cosine), pl.mul(low, sine))


@pl.jit
def embedding(words: pl.Tensor, table: pl.Tensor, y: pl.Out[pl.Tensor]):
    for block in pl.spmd(8192 // 16):
        for row in pl.range(block * 16, block * 16 + 16):
            word = pl.read(words, [row])
            y[row : row + 1, :] = table[word : word + 1, :]


@pl.jit
def log_sum_exp(x: pl.Tensor, y: pl.Out[pl.Tensor]):
    for block in pl.spmd(128 // 8):
        r = block * 8
        top = pl.row_max(x[r : r + 8, 0:1280])
        mass = pl.row_sum(pl.exp(pl.row_expand_sub(x[r : r + 8, 0:1280], top)))
        for c in pl.range(1280, WORDS, 1280):
            t = x[r : r + 8, c : c + 1280]
            new_top = pl.maximum(top, pl.row_max(t))
            mass = pl.add(pl.mul(mass, pl.exp(pl.sub(top, new_top))), pl.row_sum(pl.exp(pl.row_expand_sub(t, new_top))))
            top = new_top
        y[r : r + 8, :] = pl.add(pl.log(mass), top)


@pl.jit
def fake_quantize(x: pl.Tensor, y: pl.Out[pl.Tensor]):
    for block in pl.spmd(TOKENS // 32 * (WIDTH // 128)):
        r, c = block % (TOKENS // 32) * 32, block // (TOKENS // 32) * 128
        t = x[r : r + 32, c : c + 128]
        scale = pl.div(pl.row_max(pl.abs(t)), 127.0)
        whole = pl.cast(pl.cast(pl.row_expand_div(t, scale), pl.INT32, mode="rint"), pl.FP32)
        y[r : r + 32, c : c + 128] = pl.row_expand_mul(whole, scale)


@pl.jit
def expert_weights(scores: pl.Tensor, y: pl.Out[pl.Tensor]):
    for block in pl.spmd(8192 // 16):
        for row in pl.range(block * 16, block * 16 + 16):
            records = pl.sort32(scores[row : row + 1, :], pl.arange(0, [1, 128], dtype=pl.UINT32))
            best = pl.gather(pl.mrgsort(records, block_len=64)[:, 0:16], mask_pattern=pl.tile.MaskPattern.P0101)
            e = pl.exp(best)
            y[row : row + 1, :] = pl.row_expand_div(e, pl.row_sum(e))


@pl.jit
def causal_convolution(x: pl.Tensor, taps: pl.Tensor, y: pl.Out[pl.Tensor]):
    for c in pl.parallel(0, WIDTH, 256):
        for r in pl.parallel(0, TOKENS, 32):
            with pl.at(level=CORE):
                total = pl.col_expand_mul(x[r : r + 32, c : c + 256], taps[0:1, c : c + 256])
                for n in pl.range(1, 4):
                    total = pl.add(
                        total, pl.col_expand_mul(x[r + n : r + n + 32, c : c + 256], taps[n : n + 1, c : c + 256])
                    )
                y[r : r + 32, c : c + 256] = total


@pl.jit
def low_rank_update(x: pl.Tensor, down: pl.Tensor, up: pl.Tensor, y: pl.Out[pl.Tensor]):
    for block in pl.spmd(TOKENS // 32):
        r = block * 32
        thin = pl.matmul(x[r : r + 32, 0:256], down[0:256, :])
        for k in pl.range(256, WIDTH, 256):
            thin = pl.matmul_acc(thin, x[r : r + 32, k : k + 256], down[k : k + 256, :])
        for c in pl.range(0, WIDTH, 256):
            y[r : r + 32, c : c + 256] = pl.add(pl.matmul(thin, up[:, c : c + 256]), x[r : r + 32, c : c + 256])


@pl.jit
def squared_distances(a: pl.Tensor, b: pl.Tensor, y: pl.Out[pl.Tensor]):
    for block in pl.spmd(TOKENS // 64 * (TOKENS // 128)):
        r, c = block // (TOKENS // 128) * 64, block % (TOKENS // 128) * 128
        left, right = a[r : r + 64, :], b[c : c + 128, :]
        products = pl.mul(pl.matmul(left, right, b_trans=True), -2.0)
        norms = pl.reshape(pl.row_sum(pl.mul(right, right)), [1, 128])
        y[r : r + 64, c : c + 128] = pl.col_expand_add(
            pl.row_expand_add(products, pl.row_sum(pl.mul(left, left))), norms
        )


def torch_rope(x, cos, sin):
    low, high = x.view(TOKENS, -1, 2, 64).unbind(2)
    cos, sin = cos[:, None], sin[:, None]
    return torch.stack([low * cos - high * sin, high * cos + low * sin], 2).view(TOKENS, WIDTH)


def torch_quantized(x):
    groups = x.view(TOKENS, -1, 128)
    scale = groups.abs().amax(-1, keepdim=True) / 127
    return ((groups / scale).round_().mul_(scale)).view(TOKENS, WIDTH)


def torch_distances(a, b):
    return torch.addmm((b * b).sum(1), a, b.T, alpha=-2).add_((a * a).sum(1, keepdim=True))


def workloads():
    def rows():
        return noise(TOKENS, WIDTH)

    vectors = [noise(1, WIDTH), noise(1, WIDTH)]
    yield (
        "layer_norm",
        layer_norm,
        [rows().half(), *vectors],
        lambda x, g, b: F.layer_norm(x.float(), [WIDTH], g[0], b[0]),
    )
    yield "bias_gelu", bias_gelu, [rows(), vectors[0]], lambda x, b: F.gelu(x + b, approximate="tanh")
    yield "rope", rope, [rows(), noise(TOKENS, 64), noise(TOKENS, 64)], torch_rope
    yield "embedding", embedding, [torch.randint(WORDS, (8192,), dtype=torch.int32), noise(WORDS, 512)], F.embedding
    yield "log_sum_exp", log_sum_exp, [noise(128, WORDS)], lambda x: x.logsumexp(1, keepdim=True)
    yield "fake_quantize", fake_quantize, [rows()], torch_quantized
    yield "expert_weights", expert_weights, [noise(8192, 128)], lambda x: x.topk(8).values.softmax(1)
    yield (
        "convolution",
        causal_convolution,
        [noise(TOKENS + 3, WIDTH), noise(4, WIDTH)],
        lambda x, taps: sum(x[n : n + TOKENS] * taps[n] for n in range(4)),
    )
    yield "low_rank", low_rank_update, [rows(), noise(WIDTH, 16), noise(16, WIDTH)], lambda x, d, u: x.addmm(x @ d, u)
    yield "distances", squared_distances, [noise(TOKENS, 64), noise(TOKENS, 64)], torch_distances
