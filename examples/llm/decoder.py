"""The host's side of a Llama-family decoder: its weights, its KV cache, and the loop over tokens."""

from __future__ import annotations

import dataclasses
import importlib.util
import os
from pathlib import Path

import ml_dtypes
import numpy as np

ROWS = 16  # the chip multiplies 16 rows at a time; a step's tokens are the valid ones
CHUNK = 512  # a prompt is fed so many tokens at a time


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


def build(shape: Shape, capacity: int, runtime, *, is_prompt: bool = False):
    """`program.py` as a module for one model, whose cache holds `capacity` positions per sequence."""
    heads, kv_heads = shape.num_attention_heads, shape.num_key_value_heads
    if heads // kv_heads > ROWS or heads % kv_heads or shape.head_dim % 32:
        raise ValueError("this decoder needs 1 to 16 query heads per key head, and a head size that 32 divides")
    rows, replays = CHUNK if is_prompt else ROWS, runtime == "host-build-graph"
    return module_from("program.py", SHAPE=shape, CAPACITY=capacity, ROWS=rows, IS_PROMPT=is_prompt, REPLAYS=replays)


def module_from(file: str, **names):
    """Run one of this folder's programs as a new module, which starts with these names."""
    spec = importlib.util.spec_from_file_location(Path(file).stem, Path(__file__).with_name(file))
    module = importlib.util.module_from_spec(spec)
    vars(module).update(names)
    spec.loader.exec_module(module)
    return module


def runtime_of(config):
    return (config and config.runtime) or os.environ.get("PYPTO_RUNTIME")


class Decoder:
    """Holds a model's weights and its KV cache. `weights` has the names of a Llama checkpoint."""

    def __init__(self, shape: Shape, weights, *, sequences: int = 1, capacity: int = 1024, config=None) -> None:
        self.shape, self.sequences, self.capacity, self.config = shape, sequences, capacity, config
        functions = build(shape, capacity, runtime_of(config))
        self.program = functions.step
        self.prompt_program = build(shape, capacity, runtime_of(config), is_prompt=True).step
        layers = range(shape.num_hidden_layers)

        def stacked(*names: str, dtype=ml_dtypes.bfloat16):
            parts = [np.vstack([weights[f"model.layers.{n}.{name}.weight"] for name in names]) for n in layers]
            return np.stack(parts).astype(dtype, copy=False)

        cache = (len(layers), sequences * shape.num_key_value_heads * capacity, shape.head_dim)
        cos, sin = np.zeros((2, capacity, shape.head_dim // 2), np.float32)
        functions.rotations(cos, sin, config=config)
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
        return [*rows, *self.outputs(len(tokens)), *self.state]

    def outputs(self, count: int) -> list:
        """Room for the logits and the choices of so many tokens."""
        return [self._logits[:count], np.zeros(count, np.int32)]

    def step(self, tokens, sequences, positions):
        """Returns each token's logits, which the next step overwrites, and its most likely successor."""
        args = self.arguments(tokens, sequences, positions)
        self.program(*args, config=self.config)
        return args[3], args[4]

    def prefill(self, tokens, sequence: int = 0):
        """Starts a sequence anew with a prompt. Returns the last token's logits and its most likely successor."""
        if not 0 < len(tokens) <= self.capacity or not 0 <= sequence < self.sequences:
            raise ValueError(f"a prompt has 1 to {self.capacity} tokens, and its sequence is below {self.sequences}")
        tokens, positions = np.asarray(tokens, np.int32), np.arange(len(tokens), dtype=np.int32)
        logits, chosen = self.outputs(1)
        for start in range(0, len(tokens), CHUNK):
            part = slice(start, start + CHUNK)
            rows = tokens[part], np.full_like(tokens[part], sequence), positions[part]
            self.prompt_program(*rows, logits, chosen, *self.state, config=self.config)
        return logits[0], int(chosen[0])

    def greedy(self, prompt):
        """Yields the tokens that follow a prompt, until the cache is full."""
        _, token = self.prefill(prompt)
        for position in range(len(prompt), self.capacity):
            yield token
            token = int(self.step([token], [0], [position])[1][0])
