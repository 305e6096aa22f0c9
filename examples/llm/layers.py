"""The kernels of a Llama-family decoder. program.py joins them on one chip, and parallel_program.py on several.

They are built in two ways. A *step* takes up to 16 tokens, of one sequence or of several. A *chunk* of a prompt takes
hundreds, which follow each other in one sequence.

They are written in the forms that upstream's compiler takes too. There, a jit function sees only the plain numbers of
its module, and a helper has one set of shapes. So `decoder.kernels_for` runs this file once for each model and way,
and each matrix has a loop of its own.
"""

import math

import pypto.language as pl

# `decoder.kernels_for` puts these here: the model's sizes, the cached positions of a sequence, the most tokens of a
# call, and whether they are a chunk of a prompt.
SHAPE, CAPACITY, ROWS, IS_PROMPT = (globals()[name] for name in ("SHAPE", "CAPACITY", "ROWS", "IS_PROMPT"))


def piece(size: int, most: int) -> int:
    """The largest tile extent, up to `most`, that divides `size` and suits the chip."""
    fitting = [n for n in range(16, most + 1, 16) if size % n == 0]
    if not fitting:
        raise ValueError(f"the model has a size of {size}, and this decoder needs multiples of 16")
    return fitting[-1]


LAYERS, WIDTH, INNER, WORDS = SHAPE.num_hidden_layers, SHAPE.hidden_size, SHAPE.intermediate_size, SHAPE.vocab_size
HEADS, KV_HEADS, HEAD = SHAPE.num_attention_heads, SHAPE.num_key_value_heads, SHAPE.head_dim
GROUP, HALF, QUERIES = HEADS // KV_HEADS, HEAD // 2, HEADS * HEAD
EPSILON, SCORE_SCALE = SHAPE.rms_norm_eps, HEAD**-0.5
HAS_BIASES, HAS_HEAD_NORMS = SHAPE.has_biases, SHAPE.has_head_norms
LOWEST = -math.inf

# One block computes a tile of a product: some rows, and a band of columns. It adds that up in steps along the other
# axis of the weights. Neighbouring blocks have the same band, so that its weights come from memory once.
FEW = 16  # the chip multiplies at least so many rows
TILE, HEAD_TILE = piece(ROWS, 256), piece(ROWS, max(FEW, 8192 // HEAD))
TILES, HEAD_TILES = ROWS // TILE, ROWS // HEAD_TILE
WIDTH_BAND, INNER_BAND, WORDS_BAND = piece(WIDTH, 64 if IS_PROMPT else 32), piece(INNER, 64), piece(WORDS, 64)
WIDTH_STEP, QUERIES_STEP, INNER_STEP = piece(WIDTH, 256), piece(QUERIES, 256), piece(INNER, 256)
QKV_STEP = piece(WIDTH, 256 if HEAD <= 64 else 128)
NORM_STEP, GREEDY_STEP = piece(WIDTH, 576), piece(WORDS, 2048)

KEYS = 128 if IS_PROMPT else 64  # cached positions per attention tile
QUERY_TILE = piece(ROWS, 64 if HEAD <= 128 else 32)
QUERY_TILES = ROWS // QUERY_TILE
MASKED = -1e30


@pl.jit
def rotations(frequencies: pl.Tensor, cos: pl.Out[pl.Tensor], sin: pl.Out[pl.Tensor]):
    for position in pl.spmd(CAPACITY):
        angles = pl.mul(frequencies[:, :], pl.cast(pl.cast(position, pl.INT32), pl.FP32))
        cos[position : position + 1, :] = pl.cos(angles)
        sin[position : position + 1, :] = pl.sin(angles)
    return cos, sin


@pl.jit.inline
def embed(
    h: pl.Tensor,
    total: pl.Tensor,
    cos: pl.Tensor,
    sin: pl.Tensor,
    tokens: pl.Tensor,
    positions: pl.Tensor,
    embedding: pl.Tensor,
    cos_table: pl.Tensor,
    sin_table: pl.Tensor,
    first_word: pl.Scalar[pl.INDEX],
    live: pl.Scalar[pl.INDEX],
):
    """Clear `h`, put the words that this chip has in `total`, and look up rotations. On one chip `total` is `h`."""
    for row in pl.spmd(live, name_hint="embed"):
        word, position = pl.read(tokens, [row]) - first_word, pl.read(positions, [row])
        h[row : row + 1, :] = pl.full([1, WIDTH], pl.FP32, 0.0)
        if word >= 0 and word < WORDS:
            total[row : row + 1, :] = pl.cast(embedding[word : word + 1, :], pl.FP32)
        cos[row : row + 1, :] = cos_table[position : position + 1, :]
        sin[row : row + 1, :] = sin_table[position : position + 1, :]
    return total


@pl.jit.inline
def normalize(h: pl.Tensor, gain: pl.Tensor, out: pl.Tensor, live: pl.Scalar[pl.INDEX]):
    """Of each tensor of `ROWS` rows, only the first `live` hold tokens."""
    for block in pl.spmd(ROWS // FEW, name_hint="rms_norm"):
        row = block * FEW
        if row < live:
            count = pl.min(FEW, live - row)
            x = pl.slice(h, [FEW, NORM_STEP], [row, 0], valid_shape=[count, NORM_STEP])
            squares = pl.row_sum(pl.mul(x, x))
            for k in pl.range(NORM_STEP, WIDTH, NORM_STEP):
                x = pl.slice(h, [FEW, NORM_STEP], [row, k], valid_shape=[count, NORM_STEP])
                squares = pl.add(squares, pl.row_sum(pl.mul(x, x)))
            scale = pl.rsqrt(pl.add(pl.mul(squares, 1.0 / WIDTH), EPSILON))
            for k in pl.range(0, WIDTH, NORM_STEP):
                x = pl.slice(h, [FEW, NORM_STEP], [row, k], valid_shape=[count, NORM_STEP])
                scaled = pl.col_expand_mul(pl.row_expand_mul(x, scale), gain[:, k : k + NORM_STEP])
                out[row : row + FEW, k : k + NORM_STEP] = pl.cast(scaled, pl.BF16, mode="rint")
    return out


@pl.jit.inline
def project_heads(
    x: pl.Tensor,
    qkv: pl.Tensor,
    biases: pl.Tensor,
    head_gains: pl.Tensor,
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
    for block in pl.spmd((HEADS + 2 * KV_HEADS) * HEAD_TILES, name_hint="qkv"):
        head, row = block // HEAD_TILES, block % HEAD_TILES * HEAD_TILE
        if row < live:
            first, count = head * HEAD, pl.min(HEAD_TILE, live - row)
            left = pl.slice(x, [HEAD_TILE, QKV_STEP], [row, 0], valid_shape=[count, QKV_STEP])
            y = pl.matmul(left, qkv[first : first + HEAD, 0:QKV_STEP], b_trans=True, out_dtype=pl.FP32)
            for k in pl.range(QKV_STEP, WIDTH, QKV_STEP):
                left = pl.slice(x, [HEAD_TILE, QKV_STEP], [row, k], valid_shape=[count, QKV_STEP])
                y = pl.matmul_acc(y, left, qkv[first : first + HEAD, k : k + QKV_STEP], b_trans=True)
            if HAS_BIASES:
                y = pl.col_expand_add(y, biases[:, first : first + HEAD])
            if head < HEADS + KV_HEADS:
                if HAS_HEAD_NORMS:
                    kind = head // HEADS  # 0 for queries, and 1 for keys
                    scale = pl.rsqrt(pl.add(pl.mul(pl.row_sum(pl.mul(y, y)), 1.0 / HEAD), EPSILON))
                    y = pl.col_expand_mul(pl.row_expand_mul(y, scale), head_gains[kind : kind + 1, :])
                low, high = y[:, 0:HALF], y[:, HALF:HEAD]
                c = pl.slice(cos, [HEAD_TILE, HALF], [row, 0], valid_shape=[count, HALF])
                s = pl.slice(sin, [HEAD_TILE, HALF], [row, 0], valid_shape=[count, HALF])
                rotated = pl.concat(pl.sub(pl.mul(low, c), pl.mul(high, s)), pl.add(pl.mul(high, c), pl.mul(low, s)))
                narrow = pl.cast(rotated, pl.BF16, mode="rint")
            else:
                narrow = pl.cast(y, pl.BF16, mode="rint")
            if head < HEADS:
                queries[row : row + HEAD_TILE, first : first + HEAD] = narrow
            elif IS_PROMPT:
                slot = pl.read(sequences, [row]) * KV_HEADS + (head - HEADS) % KV_HEADS
                place = slot * CAPACITY + pl.read(positions, [row])
                if head < HEADS + KV_HEADS:
                    keys = pl.assemble(keys, pl.set_validshape(narrow, count, HEAD), [place, 0])
                else:
                    values = pl.assemble(values, pl.set_validshape(narrow, count, HEAD), [place, 0])
            else:
                for token in pl.range(count):
                    slot = pl.read(sequences, [row + token]) * KV_HEADS + (head - HEADS) % KV_HEADS
                    place = slot * CAPACITY + pl.read(positions, [row + token])
                    if head < HEADS + KV_HEADS:
                        keys[place : place + 1, :] = narrow[token : token + 1, :]
                    else:
                        values[place : place + 1, :] = narrow[token : token + 1, :]
    return queries, keys, values


@pl.jit.inline
def attend_by_token(
    queries: pl.Tensor,
    keys: pl.Tensor,
    values: pl.Tensor,
    sequences: pl.Tensor,
    positions: pl.Tensor,
    out: pl.Tensor,
    live: pl.Scalar[pl.INDEX],
):
    """For a step. A block takes those heads of one token that share a head of keys, each as a row."""
    by_head = pl.reshape(queries, [ROWS * HEADS, HEAD])
    out_by_head = pl.reshape(out, [ROWS * HEADS, HEAD])
    for block in pl.spmd(ROWS * KV_HEADS, name_hint="attention"):
        if block // KV_HEADS < live:
            length = pl.read(positions, [block // KV_HEADS]) + 1
            base = (pl.read(sequences, [block // KV_HEADS]) * KV_HEADS + block % KV_HEADS) * CAPACITY
            q = pl.slice(by_head, [FEW, HEAD], [block * GROUP, 0], valid_shape=[GROUP, HEAD])
            top = pl.full([FEW, 1], dtype=pl.FP32, value=MASKED)
            mass = pl.full([FEW, 1], dtype=pl.FP32, value=0.0)
            mixed = pl.full([FEW, HEAD], dtype=pl.FP32, value=0.0)
            for start in pl.range(0, length, KEYS):
                seen = pl.min(KEYS, length - start)
                k = pl.slice(keys, [KEYS, HEAD], [base + start, 0], valid_shape=[seen, HEAD])
                v = pl.slice(values, [KEYS, HEAD], [base + start, 0], valid_shape=[seen, HEAD])
                scores = pl.mul(pl.matmul(q, k, b_trans=True, out_dtype=pl.FP32), SCORE_SCALE)
                new_top = pl.maximum(top, pl.row_max(scores))
                fade = pl.exp(pl.sub(top, new_top))
                weights = pl.exp(pl.row_expand_sub(scores, new_top))
                mass = pl.add(pl.mul(mass, fade), pl.row_sum(weights))
                update = pl.matmul(pl.cast(weights, pl.BF16, mode="rint"), v, out_dtype=pl.FP32)
                mixed = pl.add(pl.row_expand_mul(mixed, fade), update)
                top = new_top
            result = pl.cast(pl.row_expand_div(mixed, mass), pl.BF16, mode="rint")
            out_by_head = pl.assemble(out_by_head, pl.set_validshape(result, GROUP, HEAD), [block * GROUP, 0])
    return out


@pl.jit.inline
def attend_by_tile(
    queries: pl.Tensor,
    keys: pl.Tensor,
    values: pl.Tensor,
    sequences: pl.Tensor,
    positions: pl.Tensor,
    out: pl.Tensor,
    live: pl.Scalar[pl.INDEX],
):
    """For a prompt. A block takes one head of a tile of tokens, and stops at the last key that any of them sees."""
    for block in pl.spmd(HEADS * QUERY_TILES, name_hint="causal_attention"):
        head, row = block // QUERY_TILES, block % QUERY_TILES * QUERY_TILE
        if row < live:
            count, position = pl.min(QUERY_TILE, live - row), pl.read(positions, [row])
            base = (pl.read(sequences, [row]) * KV_HEADS + head // GROUP) * CAPACITY
            q = pl.slice(queries, [QUERY_TILE, HEAD], [row, head * HEAD], valid_shape=[count, HEAD])
            top = pl.full([QUERY_TILE, 1], dtype=pl.FP32, value=MASKED)
            mass = pl.full([QUERY_TILE, 1], dtype=pl.FP32, value=0.0)
            mixed = pl.full([QUERY_TILE, HEAD], dtype=pl.FP32, value=0.0)
            for start in pl.range(0, position + count, KEYS):
                seen = pl.min(KEYS, position + count - start)
                k = pl.slice(keys, [KEYS, HEAD], [base + start, 0], valid_shape=[seen, HEAD])
                v = pl.slice(values, [KEYS, HEAD], [base + start, 0], valid_shape=[seen, HEAD])
                scores = pl.mul(pl.matmul(q, k, b_trans=True, out_dtype=pl.FP32), SCORE_SCALE)
                if start + seen > position + 1:  # some key lies ahead of some query
                    of_key = pl.cast(pl.arange(pl.cast(start, pl.INT32), [1, KEYS]), pl.FP32)
                    of_query = pl.cast(pl.arange(pl.cast(position, pl.INT32), [1, QUERY_TILE]), pl.FP32)
                    ahead = pl.row_expand_sub(pl.col_expand(scores, of_key), pl.reshape(of_query, [QUERY_TILE, 1]))
                    scores = pl.add(scores, pl.mul(pl.maximum(ahead, 0.0), MASKED))
                new_top = pl.maximum(top, pl.row_max(scores))
                fade = pl.exp(pl.sub(top, new_top))
                weights = pl.exp(pl.row_expand_sub(scores, new_top))
                mass = pl.add(pl.mul(mass, fade), pl.row_sum(weights))
                update = pl.matmul(pl.cast(weights, pl.BF16, mode="rint"), v, out_dtype=pl.FP32)
                mixed = pl.add(pl.row_expand_mul(mixed, fade), update)
                top = new_top
            result = pl.cast(pl.row_expand_div(mixed, mass), pl.BF16, mode="rint")
            out = pl.assemble(out, pl.set_validshape(result, count, HEAD), [row, head * HEAD])
    return out


attend = attend_by_tile if IS_PROMPT else attend_by_token


@pl.jit.inline
def add_attention(h: pl.Tensor, x: pl.Tensor, o: pl.Tensor, live: pl.Scalar[pl.INDEX]):
    """`h += x @ o.T`."""
    for block in pl.spmd(WIDTH // WIDTH_BAND * TILES, name_hint="add_attention"):
        first, row = block // TILES * WIDTH_BAND, block % TILES * TILE
        if row < live:
            count = pl.min(TILE, live - row)
            left = pl.slice(x, [TILE, QUERIES_STEP], [row, 0], valid_shape=[count, QUERIES_STEP])
            y = pl.matmul(left, o[first : first + WIDTH_BAND, 0:QUERIES_STEP], b_trans=True, out_dtype=pl.FP32)
            for k in pl.range(QUERIES_STEP, QUERIES, QUERIES_STEP):
                left = pl.slice(x, [TILE, QUERIES_STEP], [row, k], valid_shape=[count, QUERIES_STEP])
                y = pl.matmul_acc(y, left, o[first : first + WIDTH_BAND, k : k + QUERIES_STEP], b_trans=True)
            residual = pl.slice(h, [TILE, WIDTH_BAND], [row, first], valid_shape=[count, WIDTH_BAND])
            h = pl.assemble(h, pl.add(residual, y), [row, first])
    return h


@pl.jit.inline
def inner_band(
    x: pl.Tensor,
    weights: pl.Tensor,
    row: pl.Scalar[pl.INDEX],
    count: pl.Scalar[pl.INDEX],
    first: pl.Scalar[pl.INDEX],
):
    """One tile of `x @ weights.T`, for the two matrices that widen."""
    left = pl.slice(x, [TILE, WIDTH_STEP], [row, 0], valid_shape=[count, WIDTH_STEP])
    y = pl.matmul(left, weights[first : first + INNER_BAND, 0:WIDTH_STEP], b_trans=True, out_dtype=pl.FP32)
    for k in pl.range(WIDTH_STEP, WIDTH, WIDTH_STEP):
        left = pl.slice(x, [TILE, WIDTH_STEP], [row, k], valid_shape=[count, WIDTH_STEP])
        y = pl.matmul_acc(y, left, weights[first : first + INNER_BAND, k : k + WIDTH_STEP], b_trans=True)
    return y


@pl.jit.inline
def add_feed_forward(
    h: pl.Tensor, x: pl.Tensor, gate: pl.Tensor, up: pl.Tensor, down: pl.Tensor, live: pl.Scalar[pl.INDEX]
):
    """`h += (silu(x @ gate.T) * (x @ up.T)) @ down.T`."""
    gated = pl.create_tensor([ROWS, INNER], dtype=pl.BF16)
    for block in pl.spmd(INNER // INNER_BAND * TILES, name_hint="swiglu"):
        first, row = block // TILES * INNER_BAND, block % TILES * TILE
        if row < live:
            count = pl.min(TILE, live - row)
            g = inner_band(x, gate, row, count, first)
            silu = pl.div(g, pl.add(pl.exp(pl.neg(g)), 1.0))
            u = inner_band(x, up, row, count, first)
            gated[row : row + TILE, first : first + INNER_BAND] = pl.cast(pl.mul(silu, u), pl.BF16, mode="rint")
    for block in pl.spmd(WIDTH // WIDTH_BAND * TILES, name_hint="add_feed_forward"):
        first, row = block // TILES * WIDTH_BAND, block % TILES * TILE
        if row < live:
            count = pl.min(TILE, live - row)
            left = pl.slice(gated, [TILE, INNER_STEP], [row, 0], valid_shape=[count, INNER_STEP])
            y = pl.matmul(left, down[first : first + WIDTH_BAND, 0:INNER_STEP], b_trans=True, out_dtype=pl.FP32)
            for k in pl.range(INNER_STEP, INNER, INNER_STEP):
                left = pl.slice(gated, [TILE, INNER_STEP], [row, k], valid_shape=[count, INNER_STEP])
                y = pl.matmul_acc(y, left, down[first : first + WIDTH_BAND, k : k + INNER_STEP], b_trans=True)
            residual = pl.slice(h, [TILE, WIDTH_BAND], [row, first], valid_shape=[count, WIDTH_BAND])
            h = pl.assemble(h, pl.add(residual, y), [row, first])
    return h


@pl.jit.inline
def self_attention(
    h: pl.Tensor,
    total: pl.Tensor,
    gains: pl.Tensor,
    qkv: pl.Tensor,
    biases: pl.Tensor,
    head_gains: pl.Tensor,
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
    queries, keys, values = project_heads(
        x, qkv, biases, head_gains, cos, sin, sequences, positions, queries, keys, values, live
    )
    attended = pl.create_tensor([ROWS, QUERIES], dtype=pl.BF16)
    attended = attend(queries, keys, values, sequences, positions, attended, live)
    total = add_attention(total, attended, o, live)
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


@pl.jit.inline
def unembed(
    h: pl.Tensor,
    gain: pl.Tensor,
    weights: pl.Tensor,
    logits: pl.Tensor,
    live: pl.Scalar[pl.INDEX],
    count: pl.Scalar[pl.INDEX],
):
    """The logits of the last `count` tokens."""
    x = pl.create_tensor([ROWS, WIDTH], dtype=pl.BF16)
    x = normalize(h, gain, x, live)
    row = live - count
    for block in pl.spmd(WORDS // WORDS_BAND, name_hint="logits"):
        first = block * WORDS_BAND
        left = pl.slice(x, [FEW, WIDTH_STEP], [row, 0], valid_shape=[count, WIDTH_STEP])
        y = pl.matmul(left, weights[first : first + WORDS_BAND, 0:WIDTH_STEP], b_trans=True, out_dtype=pl.FP32)
        for k in pl.range(WIDTH_STEP, WIDTH, WIDTH_STEP):
            left = pl.slice(x, [FEW, WIDTH_STEP], [row, k], valid_shape=[count, WIDTH_STEP])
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
