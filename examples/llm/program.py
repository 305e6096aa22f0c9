"""The PyPTO program of a Llama-family decoder. One step takes up to 16 tokens, of one sequence or of several.

It is written in the forms that upstream's compiler takes too. There, a jit function sees only the plain numbers of its
module, and a helper has one set of shapes. So `decoder.build` runs this file once for each model, and each
matrix has a loop of its own.
"""

import math

import pypto.language as pl

# `decoder.build` puts these here: the model's sizes, the cached positions of a sequence, the most tokens of a step,
# and whether the runtime can replay a Graph function.
SHAPE, CAPACITY, ROWS, REPLAYS = (globals()[name] for name in ("SHAPE", "CAPACITY", "ROWS", "REPLAYS"))


def piece(size: int, most: int) -> int:
    """The largest tile extent, up to `most`, that divides `size` and suits the chip."""
    fitting = [n for n in range(16, most + 1, 16) if size % n == 0]
    if not fitting:
        raise ValueError(f"the model has a size of {size}, and this decoder needs multiples of 16")
    return fitting[-1]


LAYERS, WIDTH, INNER, WORDS = SHAPE.num_hidden_layers, SHAPE.hidden_size, SHAPE.intermediate_size, SHAPE.vocab_size
HEADS, KV_HEADS, HEAD = SHAPE.num_attention_heads, SHAPE.num_key_value_heads, SHAPE.head_dim
GROUP, HALF, QUERIES = HEADS // KV_HEADS, HEAD // 2, HEADS * HEAD
EPSILON, SCORE_SCALE, ROPE_RATE = SHAPE.rms_norm_eps, HEAD**-0.5, -math.log(SHAPE.rope_theta) / HALF
LOWEST = -math.inf

# One block computes a band of a product's columns, and adds it up in steps along the other axis of the weights.
WIDTH_BAND, INNER_BAND, WORDS_BAND = piece(WIDTH, 32), piece(INNER, 64), piece(WORDS, 64)
WIDTH_STEP, QUERIES_STEP, INNER_STEP = piece(WIDTH, 256), piece(QUERIES, 256), piece(INNER, 256)
QKV_STEP = piece(WIDTH, 256 if HEAD <= 64 else 128)
NORM_STEP, GREEDY_STEP = piece(WIDTH, 576), piece(WORDS, 2048)
KEYS = 64  # cached positions per attention tile

TOKENS = pl.dynamic("TOKENS")


@pl.jit
def rotations(cos: pl.Out[pl.Tensor], sin: pl.Out[pl.Tensor]):
    for position in pl.spmd(CAPACITY):
        exponents = pl.mul(pl.cast(pl.arange(0, [1, HALF]), pl.FP32), ROPE_RATE)
        angles = pl.mul(pl.exp(exponents), pl.cast(pl.cast(position, pl.INT32), pl.FP32))
        cos[position : position + 1, :] = pl.cos(angles)
        sin[position : position + 1, :] = pl.sin(angles)
    return cos, sin


@pl.jit.inline
def normalize(h: pl.Tensor, gain: pl.Tensor, out: pl.Tensor, live: pl.Scalar[pl.INDEX]):
    """Of each tensor of `ROWS` rows, only the first `live` hold tokens."""
    with pl.at(level=pl.Level.CORE_GROUP, name_hint="rms_norm"):
        x = pl.slice(h, [ROWS, NORM_STEP], [0, 0], valid_shape=[live, NORM_STEP])
        squares = pl.row_sum(pl.mul(x, x))
        for k in pl.range(NORM_STEP, WIDTH, NORM_STEP):
            x = pl.slice(h, [ROWS, NORM_STEP], [0, k], valid_shape=[live, NORM_STEP])
            squares = pl.add(squares, pl.row_sum(pl.mul(x, x)))
        scale = pl.rsqrt(pl.add(pl.mul(squares, 1.0 / WIDTH), EPSILON))
        for k in pl.range(0, WIDTH, NORM_STEP):
            x = pl.slice(h, [ROWS, NORM_STEP], [0, k], valid_shape=[live, NORM_STEP])
            scaled = pl.col_expand_mul(pl.row_expand_mul(x, scale), gain[:, k : k + NORM_STEP])
            out[:, k : k + NORM_STEP] = pl.cast(scaled, pl.BF16, mode="rint")
    return out


@pl.jit.inline
def project_heads(
    x: pl.Tensor,
    qkv: pl.Tensor,
    cos: pl.Tensor,
    sin: pl.Tensor,
    sequences: pl.Tensor,
    positions: pl.Tensor,
    queries: pl.Tensor,
    keys: pl.Tensor,
    values: pl.Tensor,
    live: pl.Scalar[pl.INDEX],
):
    """Each block computes one head: of the queries, then of the keys and of the values, which go into the cache."""
    for block in pl.spmd(HEADS + 2 * KV_HEADS, name_hint="qkv"):
        first = block * HEAD
        left = pl.slice(x, [ROWS, QKV_STEP], [0, 0], valid_shape=[live, QKV_STEP])
        y = pl.matmul(left, qkv[first : first + HEAD, 0:QKV_STEP], b_trans=True, out_dtype=pl.FP32)
        for k in pl.range(QKV_STEP, WIDTH, QKV_STEP):
            left = pl.slice(x, [ROWS, QKV_STEP], [0, k], valid_shape=[live, QKV_STEP])
            y = pl.matmul_acc(y, left, qkv[first : first + HEAD, k : k + QKV_STEP], b_trans=True)
        if block < HEADS + KV_HEADS:
            low, high = y[:, 0:HALF], y[:, HALF:HEAD]
            c = pl.slice(cos, [ROWS, HALF], [0, 0], valid_shape=[live, HALF])
            s = pl.slice(sin, [ROWS, HALF], [0, 0], valid_shape=[live, HALF])
            rotated = pl.concat(pl.sub(pl.mul(low, c), pl.mul(high, s)), pl.add(pl.mul(high, c), pl.mul(low, s)))
            narrow = pl.cast(rotated, pl.BF16, mode="rint")
        else:
            narrow = pl.cast(y, pl.BF16, mode="rint")
        if block < HEADS:
            queries[:, first : first + HEAD] = narrow
        else:
            for row in pl.range(live):
                slot = pl.read(sequences, [row]) * KV_HEADS + (block - HEADS) % KV_HEADS
                place = slot * CAPACITY + pl.read(positions, [row])
                if block < HEADS + KV_HEADS:
                    keys[place : place + 1, :] = narrow[row : row + 1, :]
                else:
                    values[place : place + 1, :] = narrow[row : row + 1, :]
    return queries, keys, values


@pl.jit.inline
def attend(
    queries: pl.Tensor,
    keys: pl.Tensor,
    values: pl.Tensor,
    sequences: pl.Tensor,
    positions: pl.Tensor,
    out: pl.Tensor,
    live: pl.Scalar[pl.INDEX],
):
    """`queries` and `out` have a row for each head of each token. A block takes the heads that share one of keys."""
    for block in pl.spmd(ROWS * KV_HEADS, name_hint="attention"):
        if block // KV_HEADS < live:
            length = pl.read(positions, [block // KV_HEADS]) + 1
            base = (pl.read(sequences, [block // KV_HEADS]) * KV_HEADS + block % KV_HEADS) * CAPACITY
            q = pl.slice(queries, [ROWS, HEAD], [block * GROUP, 0], valid_shape=[GROUP, HEAD])
            top = pl.full([ROWS, 1], dtype=pl.FP32, value=-1e30)
            mass = pl.full([ROWS, 1], dtype=pl.FP32, value=0.0)
            mixed = pl.full([ROWS, HEAD], dtype=pl.FP32, value=0.0)
            for start in pl.range(0, length, KEYS):
                count = pl.min(KEYS, length - start)
                k = pl.slice(keys, [KEYS, HEAD], [base + start, 0], valid_shape=[count, HEAD])
                v = pl.slice(values, [KEYS, HEAD], [base + start, 0], valid_shape=[count, HEAD])
                scores = pl.mul(pl.matmul(q, k, b_trans=True, out_dtype=pl.FP32), SCORE_SCALE)
                new_top = pl.maximum(top, pl.row_max(scores))
                fade = pl.exp(pl.sub(top, new_top))
                weights = pl.exp(pl.row_expand_sub(scores, new_top))
                mass = pl.add(pl.mul(mass, fade), pl.row_sum(weights))
                update = pl.matmul(pl.cast(weights, pl.BF16, mode="rint"), v, out_dtype=pl.FP32)
                mixed = pl.add(pl.row_expand_mul(mixed, fade), update)
                top = new_top
            result = pl.cast(pl.row_expand_div(mixed, mass), pl.BF16, mode="rint")
            out = pl.assemble(out, pl.set_validshape(result, GROUP, HEAD), [block * GROUP, 0])
    return out


@pl.jit.inline
def add_attention(h: pl.Tensor, x: pl.Tensor, o: pl.Tensor, live: pl.Scalar[pl.INDEX]):
    """`h += x @ o.T`."""
    for block in pl.spmd(WIDTH // WIDTH_BAND, name_hint="add_attention"):
        first = block * WIDTH_BAND
        residual = pl.slice(h, [ROWS, WIDTH_BAND], [0, first], valid_shape=[live, WIDTH_BAND])
        left = pl.slice(x, [ROWS, QUERIES_STEP], [0, 0], valid_shape=[live, QUERIES_STEP])
        y = pl.matmul(left, o[first : first + WIDTH_BAND, 0:QUERIES_STEP], b_trans=True, out_dtype=pl.FP32)
        for k in pl.range(QUERIES_STEP, QUERIES, QUERIES_STEP):
            left = pl.slice(x, [ROWS, QUERIES_STEP], [0, k], valid_shape=[live, QUERIES_STEP])
            y = pl.matmul_acc(y, left, o[first : first + WIDTH_BAND, k : k + QUERIES_STEP], b_trans=True)
        h[:, first : first + WIDTH_BAND] = pl.add(residual, y)
    return h


@pl.jit.inline
def inner_band(x: pl.Tensor, weights: pl.Tensor, first: pl.Scalar[pl.INDEX], live: pl.Scalar[pl.INDEX]):
    """One band of `x @ weights.T`, for the two matrices that widen."""
    left = pl.slice(x, [ROWS, WIDTH_STEP], [0, 0], valid_shape=[live, WIDTH_STEP])
    y = pl.matmul(left, weights[first : first + INNER_BAND, 0:WIDTH_STEP], b_trans=True, out_dtype=pl.FP32)
    for k in pl.range(WIDTH_STEP, WIDTH, WIDTH_STEP):
        left = pl.slice(x, [ROWS, WIDTH_STEP], [0, k], valid_shape=[live, WIDTH_STEP])
        y = pl.matmul_acc(y, left, weights[first : first + INNER_BAND, k : k + WIDTH_STEP], b_trans=True)
    return y


@pl.jit.inline
def add_feed_forward(
    h: pl.Tensor, x: pl.Tensor, gate: pl.Tensor, up: pl.Tensor, down: pl.Tensor, live: pl.Scalar[pl.INDEX]
):
    """`h += (silu(x @ gate.T) * (x @ up.T)) @ down.T`."""
    gated = pl.create_tensor([ROWS, INNER], dtype=pl.BF16)
    for block in pl.spmd(INNER // INNER_BAND, name_hint="swiglu"):
        first = block * INNER_BAND
        g = inner_band(x, gate, first, live)
        silu = pl.div(g, pl.add(pl.exp(pl.neg(g)), 1.0))
        u = inner_band(x, up, first, live)
        gated[:, first : first + INNER_BAND] = pl.cast(pl.mul(silu, u), pl.BF16, mode="rint")
    for block in pl.spmd(WIDTH // WIDTH_BAND, name_hint="add_feed_forward"):
        first = block * WIDTH_BAND
        residual = pl.slice(h, [ROWS, WIDTH_BAND], [0, first], valid_shape=[live, WIDTH_BAND])
        left = pl.slice(gated, [ROWS, INNER_STEP], [0, 0], valid_shape=[live, INNER_STEP])
        y = pl.matmul(left, down[first : first + WIDTH_BAND, 0:INNER_STEP], b_trans=True, out_dtype=pl.FP32)
        for k in pl.range(INNER_STEP, INNER, INNER_STEP):
            left = pl.slice(gated, [ROWS, INNER_STEP], [0, k], valid_shape=[live, INNER_STEP])
            y = pl.matmul_acc(y, left, down[first : first + WIDTH_BAND, k : k + INNER_STEP], b_trans=True)
        h[:, first : first + WIDTH_BAND] = pl.add(residual, y)
    return h


@pl.jit.inline
def self_attention(
    h: pl.Tensor,
    total: pl.Tensor,
    gains: pl.Tensor,
    qkv: pl.Tensor,
    o: pl.Tensor,
    keys: pl.Tensor,
    values: pl.Tensor,
    cos: pl.Tensor,
    sin: pl.Tensor,
    sequences: pl.Tensor,
    positions: pl.Tensor,
    live: pl.Scalar[pl.INDEX],
):
    """The first half of a layer, whose result is added to `total`. On one chip that is `h` itself."""
    gain = gains[0:1, :]
    x = pl.create_tensor([ROWS, WIDTH], dtype=pl.BF16)
    x = normalize(h, gain, x, live)
    queries = pl.create_tensor([ROWS, QUERIES], dtype=pl.BF16)
    queries, keys, values = project_heads(x, qkv, cos, sin, sequences, positions, queries, keys, values, live)
    by_head = pl.reshape(queries, [ROWS * HEADS, HEAD])
    attended = pl.create_tensor([ROWS * HEADS, HEAD], dtype=pl.BF16)
    attended = attend(by_head, keys, values, sequences, positions, attended, live)
    by_token = pl.reshape(attended, [ROWS, QUERIES])
    total = add_attention(total, by_token, o, live)
    return total


@pl.jit.inline
def feed_forward(
    h: pl.Tensor,
    total: pl.Tensor,
    gains: pl.Tensor,
    gate: pl.Tensor,
    up: pl.Tensor,
    down: pl.Tensor,
    live: pl.Scalar[pl.INDEX],
):
    """The second half."""
    gain = gains[1:2, :]
    x = pl.create_tensor([ROWS, WIDTH], dtype=pl.BF16)
    x = normalize(h, gain, x, live)
    total = add_feed_forward(total, x, gate, up, down, live)
    return total


# Graph functions need upstream's later dialect, so the layer is one only where that pays.
as_layer = pl.jit.graph if REPLAYS else pl.jit.inline


@as_layer
def layer(
    h: pl.InOut[pl.Tensor],
    gains: pl.Tensor,
    qkv: pl.Tensor,
    o: pl.Tensor,
    gate: pl.Tensor,
    up: pl.Tensor,
    down: pl.Tensor,
    keys: pl.InOut[pl.Tensor],
    values: pl.InOut[pl.Tensor],
    cos: pl.Tensor,
    sin: pl.Tensor,
    sequences: pl.Tensor,
    positions: pl.Tensor,
    live: pl.Scalar[pl.INDEX],
):
    h = self_attention(h, h, gains, qkv, o, keys, values, cos, sin, sequences, positions, live)
    h = feed_forward(h, h, gains, gate, up, down, live)
    return h


@pl.jit.inline
def unembed(x: pl.Tensor, weights: pl.Tensor, logits: pl.Tensor, live: pl.Scalar[pl.INDEX]):
    """`logits = x @ weights.T`."""
    for block in pl.spmd(WORDS // WORDS_BAND, name_hint="logits"):
        first = block * WORDS_BAND
        left = pl.slice(x, [ROWS, WIDTH_STEP], [0, 0], valid_shape=[live, WIDTH_STEP])
        y = pl.matmul(left, weights[first : first + WORDS_BAND, 0:WIDTH_STEP], b_trans=True, out_dtype=pl.FP32)
        for k in pl.range(WIDTH_STEP, WIDTH, WIDTH_STEP):
            left = pl.slice(x, [ROWS, WIDTH_STEP], [0, k], valid_shape=[live, WIDTH_STEP])
            y = pl.matmul_acc(y, left, weights[first : first + WORDS_BAND, k : k + WIDTH_STEP], b_trans=True)
        logits = pl.assemble(logits, y, [0, first])
    return logits


@pl.jit.inline
def choose(logits: pl.Tensor, chosen: pl.Tensor, live: pl.Scalar[pl.INDEX]):
    with pl.at(level=pl.Level.CORE_GROUP, name_hint="greedy"):
        for row in pl.range(live):
            best = LOWEST
            where = pl.cast(0, pl.INT32)
            for first in pl.range(0, WORDS, GREEDY_STEP):
                # One row is valid. The chip needs eight, so that the column of results has 32 bytes.
                part = pl.slice(logits, [8, GREEDY_STEP], [row, first], valid_shape=[1, GREEDY_STEP])
                top = pl.read(pl.row_max(part), [0, 0])
                if top > best:
                    best = top
                    where = pl.cast(first + pl.read(pl.row_argmax(part), [0, 0]), pl.INT32)
            pl.write(chosen, [row], where)
    return chosen


@pl.jit
def step(
    tokens: pl.Tensor[[TOKENS], pl.INT32],
    sequences: pl.Tensor[[TOKENS], pl.INT32],
    positions: pl.Tensor[[TOKENS], pl.INT32],
    logits: pl.Out[pl.Tensor[[TOKENS, WORDS], pl.FP32]],
    chosen: pl.Out[pl.Tensor[[TOKENS], pl.INT32]],
    keys: pl.InOut[pl.Tensor],
    values: pl.InOut[pl.Tensor],
    cos_table: pl.Tensor,
    sin_table: pl.Tensor,
    embedding: pl.Tensor,
    gains: pl.Tensor,
    qkv: pl.Tensor,
    o: pl.Tensor,
    gate: pl.Tensor,
    up: pl.Tensor,
    down: pl.Tensor,
    final_gain: pl.Tensor,
    unembedding: pl.Tensor,
):
    live = pl.tensor.dim(tokens, 0)
    h = pl.create_tensor([ROWS, WIDTH], dtype=pl.FP32)
    cos = pl.create_tensor([ROWS, HALF], dtype=pl.FP32)
    sin = pl.create_tensor([ROWS, HALF], dtype=pl.FP32)
    for row in pl.spmd(live, name_hint="embed"):
        token, position = pl.read(tokens, [row]), pl.read(positions, [row])
        h[row : row + 1, :] = pl.cast(embedding[token : token + 1, :], pl.FP32)
        cos[row : row + 1, :] = cos_table[position : position + 1, :]
        sin[row : row + 1, :] = sin_table[position : position + 1, :]
    for n in pl.range(LAYERS):
        h = layer(
            h, gains[n], qkv[n], o[n], gate[n], up[n], down[n], keys[n], values[n], cos, sin, sequences, positions, live
        )
    x = pl.create_tensor([ROWS, WIDTH], dtype=pl.BF16)
    x = normalize(h, final_gain, x, live)
    logits = unembed(x, unembedding, logits, live)
    chosen = choose(logits, chosen, live)
    return logits, chosen
