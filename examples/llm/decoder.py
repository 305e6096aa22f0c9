"""A Llama-family decoder in PyPTO. One step takes up to 16 tokens, of one sequence or of several."""

from __future__ import annotations

import dataclasses
import math

import ml_dtypes
import numpy as np

import pypto.language as pl

ROWS = 16  # the chip multiplies 16 rows at a time; a step's tokens are the valid ones
KEYS = 64  # cached positions per attention tile
TOKENS = pl.dynamic("TOKENS")


@dataclasses.dataclass(frozen=True)
class Shape:
    """A model's sizes, under the names of its config.json."""

    hidden_size: int
    intermediate_size: int
    num_hidden_layers: int
    num_attention_heads: int
    num_key_value_heads: int
    head_dim: int
    vocab_size: int
    rms_norm_eps: float
    rope_theta: float


def piece(size: int, most: int) -> int:
    """The largest tile extent, up to `most`, that divides `size` and suits the chip."""
    fitting = [n for n in range(16, most + 1, 16) if size % n == 0]
    if not fitting:
        raise ValueError(f"the model has a size of {size}, and this decoder needs multiples of 16")
    return fitting[-1]


@pl.jit.inline
def project(x, weights, first, count, live):
    """`x @ weights[first : first + count].T`, for the first `live` rows of `x`."""
    depth = x.shape[1]
    step = piece(depth, 256 if count <= 64 else 128)
    left = pl.slice(x, [ROWS, step], [0, 0], valid_shape=[live, step])
    total = pl.matmul(left, weights[first : first + count, 0:step], b_trans=True, out_dtype=pl.FP32)
    for k in pl.range(step, depth, step):
        left = pl.slice(x, [ROWS, step], [0, k], valid_shape=[live, step])
        total = pl.matmul_acc(total, left, weights[first : first + count, k : k + step], b_trans=True)
    return total


@pl.jit.inline
def normalized(h, gain, live, epsilon):
    width = h.shape[1]
    step = piece(width, 576)
    out = pl.create_tensor([ROWS, width], dtype=pl.BF16)
    with pl.at(level=pl.Level.CORE_GROUP, name_hint="rms_norm"):
        x = pl.slice(h, [ROWS, step], [0, 0], valid_shape=[live, step])
        squares = pl.row_sum(pl.mul(x, x))
        for k in pl.range(step, width, step):
            x = pl.slice(h, [ROWS, step], [0, k], valid_shape=[live, step])
            squares = pl.add(squares, pl.row_sum(pl.mul(x, x)))
        scale = pl.rsqrt(pl.add(pl.mul(squares, 1.0 / width), epsilon))
        for k in pl.range(0, width, step):
            x = pl.slice(h, [ROWS, step], [0, k], valid_shape=[live, step])
            scaled = pl.col_expand_mul(pl.row_expand_mul(x, scale), gain[:, k : k + step])
            out[:, k : k + step] = pl.cast(scaled, pl.BF16, mode="rint")
    return out


@pl.jit.inline
def add_projection(h, x, weights, live):
    band = piece(h.shape[1], 32)
    for block in pl.spmd(h.shape[1] // band, name_hint="add_projection"):
        first = block * band
        residual = pl.slice(h, [ROWS, band], [0, first], valid_shape=[live, band])
        h[:, first : first + band] = pl.add(residual, project(x, weights, first, band, live))


@pl.jit.inline
def rotated(x, cos, sin, live):
    half = x.shape[1] // 2
    low, high = x[:, :half], x[:, half:]
    c = pl.slice(cos, [ROWS, half], [0, 0], valid_shape=[live, half])
    s = pl.slice(sin, [ROWS, half], [0, 0], valid_shape=[live, half])
    return pl.concat(pl.sub(pl.mul(low, c), pl.mul(high, s)), pl.add(pl.mul(high, c), pl.mul(low, s)))


def build(shape: Shape, capacity: int):
    """The jit functions for one model, whose cache holds `capacity` positions per sequence."""
    layers, width, inner = shape.num_hidden_layers, shape.hidden_size, shape.intermediate_size
    heads, kv_heads, head = shape.num_attention_heads, shape.num_key_value_heads, shape.head_dim
    group, half, epsilon = heads // kv_heads, head // 2, shape.rms_norm_eps
    band, words, scan = piece(inner, 64), piece(shape.vocab_size, 64), piece(shape.vocab_size, 4096)
    if group > ROWS or heads % kv_heads or head % 32:
        raise ValueError("this decoder needs 1 to 16 query heads per key head, and a head size that 32 divides")

    @pl.jit
    def rotations(cos: pl.Out[pl.Tensor], sin: pl.Out[pl.Tensor]):
        for position in pl.spmd(capacity):
            exponents = pl.mul(pl.cast(pl.arange(0, [1, half]), pl.FP32), -math.log(shape.rope_theta) / half)
            angles = pl.mul(pl.exp(exponents), pl.cast(position, pl.FP32))
            cos[position : position + 1, :] = pl.cos(angles)
            sin[position : position + 1, :] = pl.sin(angles)

    @pl.jit.inline
    def attended(queries, keys, values, sequences, positions, live):
        out = pl.create_tensor([ROWS * heads, head], dtype=pl.BF16)
        for block in pl.spmd(ROWS * kv_heads, name_hint="attention"):
            if block // kv_heads < live:
                length = pl.read(positions, [block // kv_heads]) + 1
                base = (pl.read(sequences, [block // kv_heads]) * kv_heads + block % kv_heads) * capacity
                q = pl.slice(queries, [ROWS, head], [block * group, 0], valid_shape=[group, head])
                top = pl.full([ROWS, 1], dtype=pl.FP32, value=-1e30)
                mass = pl.full([ROWS, 1], dtype=pl.FP32, value=0.0)
                mixed = pl.full([ROWS, head], dtype=pl.FP32, value=0.0)
                for start in pl.range(0, length, KEYS):
                    count = pl.min(KEYS, length - start)
                    k = pl.slice(keys, [KEYS, head], [base + start, 0], valid_shape=[count, head])
                    v = pl.slice(values, [KEYS, head], [base + start, 0], valid_shape=[count, head])
                    scores = pl.mul(pl.matmul(q, k, b_trans=True, out_dtype=pl.FP32), head**-0.5)
                    new_top = pl.maximum(top, pl.row_max(scores))
                    fade = pl.exp(pl.sub(top, new_top))
                    weights = pl.exp(pl.row_expand_sub(scores, new_top))
                    mass = pl.add(pl.mul(mass, fade), pl.row_sum(weights))
                    update = pl.matmul(pl.cast(weights, pl.BF16, mode="rint"), v, out_dtype=pl.FP32)
                    mixed = pl.add(pl.row_expand_mul(mixed, fade), update)
                    top = new_top
                result = pl.cast(pl.row_expand_div(mixed, mass), pl.BF16, mode="rint")
                pl.store(pl.set_validshape(result, group, head), [block * group, 0], out)
        return pl.reshape(out, [ROWS, heads * head])

    @pl.jit.graph
    def layer(h, gains, qkv, o, gate, up, down, keys, values, cos, sin, sequences, positions, live):
        x = normalized(h, gains[0:1, :], live, epsilon)
        queries = pl.create_tensor([ROWS, heads * head], dtype=pl.BF16)
        for block in pl.spmd(heads + 2 * kv_heads, name_hint="qkv"):
            y = project(x, qkv, block * head, head, live)
            if block < heads + kv_heads:
                y = rotated(y, cos, sin, live)
            narrow = pl.cast(y, pl.BF16, mode="rint")
            if block < heads:
                queries[:, block * head : (block + 1) * head] = narrow
            else:
                for row in pl.range(live):
                    slot = pl.read(sequences, [row]) * kv_heads + (block - heads) % kv_heads
                    place = slot * capacity + pl.read(positions, [row])
                    if block < heads + kv_heads:
                        keys[place : place + 1, :] = narrow[row : row + 1, :]
                    else:
                        values[place : place + 1, :] = narrow[row : row + 1, :]
        by_head = pl.reshape(queries, [ROWS * heads, head])
        add_projection(h, attended(by_head, keys, values, sequences, positions, live), o, live)

        x = normalized(h, gains[1:2, :], live, epsilon)
        gated = pl.create_tensor([ROWS, inner], dtype=pl.BF16)
        for block in pl.spmd(inner // band, name_hint="swiglu"):
            first = block * band
            g = project(x, gate, first, band, live)
            silu = pl.div(g, pl.add(pl.exp(pl.neg(g)), 1.0))
            product = pl.mul(silu, project(x, up, first, band, live))
            gated[:, first : first + band] = pl.cast(product, pl.BF16, mode="rint")
        add_projection(h, gated, down, live)

    @pl.jit
    def step(
        tokens: pl.Tensor[[TOKENS], pl.INT32],
        sequences: pl.Tensor[[TOKENS], pl.INT32],
        positions: pl.Tensor[[TOKENS], pl.INT32],
        logits: pl.Out[pl.Tensor[[TOKENS, shape.vocab_size], pl.FP32]],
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
        live = TOKENS
        h = pl.create_tensor([ROWS, width], dtype=pl.FP32)
        cos = pl.create_tensor([ROWS, half], dtype=pl.FP32)
        sin = pl.create_tensor([ROWS, half], dtype=pl.FP32)
        for row in pl.spmd(live, name_hint="embed"):
            token, position = pl.read(tokens, [row]), pl.read(positions, [row])
            h[row : row + 1, :] = pl.cast(embedding[token : token + 1, :], pl.FP32)
            cos[row : row + 1, :] = cos_table[position : position + 1, :]
            sin[row : row + 1, :] = sin_table[position : position + 1, :]
        for n in pl.range(layers):
            layer(
                h,
                gains[n],
                qkv[n],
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
        x = normalized(h, final_gain, live, epsilon)
        for block in pl.spmd(shape.vocab_size // words, name_hint="logits"):
            pl.store(project(x, unembedding, block * words, words, live), [0, block * words], logits)
        with pl.at(level=pl.Level.CORE_GROUP, name_hint="greedy"):
            for row in pl.range(live):
                best, where = -math.inf, 0
                for first in pl.range(0, shape.vocab_size, scan):
                    part = logits[row : row + 1, first : first + scan]
                    top = pl.read(pl.row_max(part), [0, 0])
                    if top > best:
                        best, where = top, first + pl.read(pl.row_argmax(part), [0, 0])
                pl.write(chosen, [row], where)

    return rotations, step


class Decoder:
    """Holds a model's weights and its KV cache. `weights` has the names of a Llama checkpoint."""

    def __init__(self, shape: Shape, weights, *, sequences: int = 1, capacity: int = 1024, config=None) -> None:
        self.shape, self.sequences, self.capacity, self.config = shape, sequences, capacity, config
        rotations, self.program = build(shape, capacity)
        layers = range(shape.num_hidden_layers)

        def stacked(*names: str, dtype=ml_dtypes.bfloat16):
            parts = [np.vstack([weights[f"model.layers.{n}.{name}.weight"] for name in names]) for n in layers]
            return np.stack(parts).astype(dtype, copy=False)

        cache = (len(layers), sequences * shape.num_key_value_heads * capacity, shape.head_dim)
        cos, sin = np.zeros((2, capacity, shape.head_dim // 2), np.float32)
        rotations(cos, sin, config=config)
        embedding = weights["model.embed_tokens.weight"].astype(ml_dtypes.bfloat16)
        self.state = [
            np.zeros(cache, ml_dtypes.bfloat16),
            np.zeros(cache, ml_dtypes.bfloat16),
            cos,
            sin,
            embedding,
            stacked("input_layernorm", "post_attention_layernorm", dtype=np.float32),
            stacked("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"),
            *map(stacked, ("self_attn.o_proj", "mlp.gate_proj", "mlp.up_proj", "mlp.down_proj")),
            weights["model.norm.weight"].astype(np.float32)[None],
            weights["lm_head.weight"].astype(ml_dtypes.bfloat16) if "lm_head.weight" in weights else embedding,
        ]
        self._logits = np.zeros((ROWS, shape.vocab_size), np.float32)

    def arguments(self, tokens, sequences, positions) -> list:
        rows = [np.asarray(row, np.int32) for row in (tokens, sequences, positions)]
        if not 0 < len(tokens) <= ROWS or max(positions) >= self.capacity or max(sequences) >= self.sequences:
            raise ValueError(f"a step takes 1 to {ROWS} tokens, within {self.sequences} x {self.capacity} positions")
        return [*rows, self._logits[: len(tokens)], np.zeros(len(tokens), np.int32), *self.state]

    def step(self, tokens, sequences, positions):
        """Returns each token's logits, which the next step overwrites, and its most likely successor."""
        args = self.arguments(tokens, sequences, positions)
        self.program(*args, config=self.config)
        return args[3], args[4]

    def greedy(self, prompt):
        """Yields the tokens that follow a prompt, until the cache is full."""
        for start in range(0, len(prompt), ROWS):
            part = prompt[start : start + ROWS]
            token = int(self.step(part, [0] * len(part), range(start, start + len(part)))[1][-1])
        for position in range(len(prompt), self.capacity):
            yield token
            token = int(self.step([token], [0], [position])[1][0])
