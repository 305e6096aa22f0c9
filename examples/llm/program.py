"""A Llama-family decoder on one chip, made of the kernels of layers.py."""

import pypto.language as pl

# The decoder puts these here: layers.py as built for this model, and whether the runtime replays Graph functions.
KERNELS, REPLAYS = (globals()[name] for name in ("KERNELS", "REPLAYS"))
LAYERS, ROWS, WIDTH, HALF, WORDS = KERNELS.LAYERS, KERNELS.ROWS, KERNELS.WIDTH, KERNELS.HALF, KERNELS.WORDS
embed, unembed, choose = KERNELS.embed, KERNELS.unembed, KERNELS.choose
self_attention, feed_forward = KERNELS.self_attention, KERNELS.feed_forward

TOKENS, ANSWERS = pl.dynamic("TOKENS"), pl.dynamic("ANSWERS")

# Graph functions need upstream's later dialect, so the layer is one only where that pays.
as_layer = pl.jit.graph if REPLAYS else pl.jit.inline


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
    live: pl.Scalar[pl.INDEX],
):
    h = self_attention(h, h, gains, qkv, biases, head_gains, o, keys, values, cos, sin, sequences, positions, live)
    h = feed_forward(h, h, gains, gate, up, down, live)
    return h


@pl.jit
def step(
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
):
    """The last tokens get logits and a choice: as many as there is room for, up to 16."""
    live, answers = pl.tensor.dim(tokens, 0), pl.tensor.dim(chosen, 0)
    h = pl.create_tensor([ROWS, WIDTH], dtype=pl.FP32)
    cos = pl.create_tensor([ROWS, HALF], dtype=pl.FP32)
    sin = pl.create_tensor([ROWS, HALF], dtype=pl.FP32)
    h = embed(h, h, cos, sin, tokens, positions, embedding, cos_table, sin_table, 0, live)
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
            live,
        )
    logits = unembed(h, final_gain, unembedding, logits, live, answers)
    chosen = choose(logits, chosen, answers)
    return logits, chosen
