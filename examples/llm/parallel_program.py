"""The decoder of program.py, tensor-parallel: each rank has some heads, some of the inner width and some words.

A rank runs the same kernels on its shard, as if the shard were a whole model. What it would add to the residual
stream is then only its part of a sum, so all ranks add their parts up, twice in each layer.
"""

import pypto.language as pl
import pypto.language.distributed as pld

# The decoder puts these here: layers.py as built for one shard, whether the runtime replays Graph functions, the
# number of ranks, and the size of the whole vocabulary.
KERNELS, REPLAYS, RANKS, ALL_WORDS = (globals()[name] for name in ("KERNELS", "REPLAYS", "RANKS", "ALL_WORDS"))
LAYERS, ROWS, WIDTH, HALF, WORDS = KERNELS.LAYERS, KERNELS.ROWS, KERNELS.WIDTH, KERNELS.HALF, KERNELS.WORDS
FEW, STEP, LOWEST = KERNELS.FEW, KERNELS.NORM_STEP, KERNELS.LOWEST
embed, unembed, choose = KERNELS.embed, KERNELS.unembed, KERNELS.choose
self_attention, feed_forward = KERNELS.self_attention, KERNELS.feed_forward

TOKENS, ANSWERS = pl.dynamic("TOKENS"), pl.dynamic("ANSWERS")
as_layer = pl.jit.graph if REPLAYS else pl.jit.inline


@pl.jit.inline
def add_parts(h: pl.Tensor, part: pld.DistributedTensor, signal: pld.DistributedTensor, live: pl.Scalar[pl.INDEX]):
    """Add every rank's `part` to `h`, and leave zeros for the next part."""
    with pl.at(level=pl.Level.CORE_GROUP, name_hint="add_parts"):
        part = pld.tensor.allreduce(part, signal)
        for row in pl.range(0, live, FEW):
            count = pl.min(FEW, live - row)
            for k in pl.range(0, WIDTH, STEP):
                total = pl.slice(part, [FEW, STEP], [row, k], valid_shape=[count, STEP])
                residual = pl.slice(h, [FEW, STEP], [row, k], valid_shape=[count, STEP])
                h[row : row + FEW, k : k + STEP] = pl.add(residual, total)
                part = pl.assemble(part, pl.set_validshape(pl.full([FEW, STEP], pl.FP32, 0.0), count, STEP), [row, k])
    return h, part


@as_layer
def layer(
    h: pl.InOut[pl.Tensor],
    gains: pl.Tensor,
    qkv: pl.Tensor,
    biases: pl.Tensor,
    head_gains: pl.Tensor,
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
    part: pl.InOut[pld.DistributedTensor],
    signal: pl.InOut[pld.DistributedTensor],
    live: pl.Scalar[pl.INDEX],
):
    part = self_attention(
        h, part, gains, qkv, biases, head_gains, o, keys, values, cos, sin, sequences, positions, live
    )
    h, part = add_parts(h, part, signal, live)
    part = feed_forward(h, part, gains, gate, up, down, live)
    h, part = add_parts(h, part, signal, live)
    return h


@pl.jit.inline
def choose_among_ranks(
    logits: pl.Tensor,
    chosen: pl.Tensor,
    offers: pld.DistributedTensor,
    signal: pld.DistributedTensor,
    first_word: pl.Scalar[pl.INDEX],
    answers: pl.Scalar[pl.INDEX],
):
    """Each rank offers its best logit and that word for every token. FP32 holds any word's number exactly."""
    own = pl.create_tensor([FEW], dtype=pl.INT32)
    own = choose(logits, own, answers)
    offer = pl.create_tensor([1, 2 * FEW], dtype=pl.FP32)
    with pl.at(level=pl.Level.CORE_GROUP, name_hint="offer"):
        row_of_offers = pl.full([1, 2 * FEW], pl.FP32, 0.0)
        for row in pl.range(answers):
            word = pl.read(own, [row])
            pl.write(row_of_offers, [0, row], pl.read(logits, [row, word]))
            number = pl.cast(pl.min(first_word + word, ALL_WORDS - 1), pl.INT32)  # the padding repeats the last word
            pl.write(row_of_offers, [0, FEW + row], pl.cast(number, pl.FP32))
        offer[:, :] = row_of_offers
    with pl.at(level=pl.Level.CORE_GROUP, name_hint="best_offer"):
        offers = pld.tensor.allgather(offer, offers, signal)
        for row in pl.range(answers):
            best = LOWEST
            where = 0.0
            for rank in pl.range(RANKS):
                if pl.read(offers, [rank, row]) > best:
                    best = pl.read(offers, [rank, row])
                    where = pl.read(offers, [rank, FEW + row])
            pl.write(chosen, [row], pl.cast(where, pl.INT32))
    return chosen


@pl.jit
def step_on_rank(
    tokens: pl.Tensor[[TOKENS], pl.INT32],
    sequences: pl.Tensor[[TOKENS], pl.INT32],
    positions: pl.Tensor[[TOKENS], pl.INT32],
    logits: pl.Out[pl.Tensor[[ANSWERS, WORDS], pl.FP32]],
    chosen: pl.Out[pl.Tensor[[ANSWERS], pl.INT32]],
    keys: pl.InOut[pl.Tensor],
    values: pl.InOut[pl.Tensor],
    cos_table: pl.Tensor,
    sin_table: pl.Tensor,
    embedding: pl.Tensor,
    gains: pl.Tensor,
    qkv: pl.Tensor,
    biases: pl.Tensor,
    head_gains: pl.Tensor,
    o: pl.Tensor,
    gate: pl.Tensor,
    up: pl.Tensor,
    down: pl.Tensor,
    final_gain: pl.Tensor,
    unembedding: pl.Tensor,
    part: pl.InOut[pld.DistributedTensor[[TOKENS, WIDTH], pl.FP32]],
    offers: pl.InOut[pld.DistributedTensor],
    signal: pl.InOut[pld.DistributedTensor],
    first_word: pl.Scalar[pl.INDEX],
):
    live, answers = pl.tensor.dim(tokens, 0), pl.tensor.dim(chosen, 0)
    h = pl.create_tensor([ROWS, WIDTH], dtype=pl.FP32)
    cos = pl.create_tensor([ROWS, HALF], dtype=pl.FP32)
    sin = pl.create_tensor([ROWS, HALF], dtype=pl.FP32)
    part = embed(h, part, cos, sin, tokens, positions, embedding, cos_table, sin_table, first_word, live)
    h, part = add_parts(h, part, signal, live)
    for n in pl.range(LAYERS):
        h = layer(
            h,
            gains[n],
            qkv[n],
            biases[n],
            head_gains[n],
            o[n],
            gate[n],
            up[n],
            down[n],
            keys[n],
            values[n],
            cos,
            sin,
            sequences,
            positions,
            part,
            signal,
            live,
        )
    logits = unembed(h, final_gain, unembedding, logits, live, answers)
    chosen = choose_among_ranks(logits, chosen, offers, signal, first_word, answers)
    return logits, chosen


@pl.jit.host
def step(
    tokens: pl.Tensor[[TOKENS], pl.INT32],
    sequences: pl.Tensor[[TOKENS], pl.INT32],
    positions: pl.Tensor[[TOKENS], pl.INT32],
    logits: pl.Out[pl.Tensor[[RANKS, ANSWERS, WORDS], pl.FP32]],
    chosen: pl.Out[pl.Tensor[[RANKS, ANSWERS], pl.INT32]],
    keys: pl.InOut[pl.Tensor],
    values: pl.InOut[pl.Tensor],
    cos: pl.Tensor,
    sin: pl.Tensor,
    embedding: pl.Tensor,
    gains: pl.Tensor,
    qkv: pl.Tensor,
    biases: pl.Tensor,
    head_gains: pl.Tensor,
    o: pl.Tensor,
    gate: pl.Tensor,
    up: pl.Tensor,
    down: pl.Tensor,
    final_gain: pl.Tensor,
    unembedding: pl.Tensor,
):
    """From `keys` on, each tensor has an entry for each rank, and stays there."""
    part_memory = pld.alloc_window_buffer([ROWS, WIDTH], dtype=pl.FP32)
    offers_memory = pld.alloc_window_buffer([RANKS, 2 * FEW], dtype=pl.FP32)
    signal_memory = pld.alloc_window_buffer([RANKS, 1], dtype=pl.INT32)
    for r in pl.range(RANKS):
        part = pld.window(part_memory, [pl.tensor.dim(tokens, 0), WIDTH], dtype=pl.FP32)
        offers = pld.window(offers_memory, [RANKS, 2 * FEW], dtype=pl.FP32)
        signal = pld.window(signal_memory, [RANKS, 1], dtype=pl.INT32)
        step_on_rank(
            tokens,
            sequences,
            positions,
            logits[r],
            chosen[r],
            keys[r],
            values[r],
            cos[r],
            sin[r],
            embedding[r],
            gains[r],
            qkv[r],
            biases[r],
            head_gains[r],
            o[r],
            gate[r],
            up[r],
            down[r],
            final_gain[r],
            unembedding[r],
            part,
            offers,
            signal,
            r * WORDS,
            device=r,
        )
