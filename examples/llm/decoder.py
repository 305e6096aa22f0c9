"""The host's side of a Llama-family decoder: its weights, its KV cache, and the loop over tokens."""

from __future__ import annotations

import importlib.util
import os
from pathlib import Path

import layout
import numpy as np
from architecture import Shape

ROWS = 16  # the chip multiplies 16 rows at a time; a step's tokens are the valid ones
CHUNK = 512  # a prompt is fed so many tokens at a time


def module_from(file: str, **names):
    """Run one of this folder's files as a new module, which starts with these names."""
    spec = importlib.util.spec_from_file_location(Path(file).stem, Path(__file__).with_name(file))
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    vars(module).update(names)
    spec.loader.exec_module(module)
    return module


def kernels_for(shape: Shape, capacity: int, *, is_prompt: bool):
    """`layers.py` for one model, whose cache holds `capacity` positions per sequence."""
    heads, kv_heads = shape.num_attention_heads, shape.num_key_value_heads
    if heads // kv_heads > ROWS or heads % kv_heads or shape.head_dim % 32:
        raise ValueError("this decoder needs 1 to 16 query heads per key head, and a head size that 32 divides")
    rows = CHUNK if is_prompt else ROWS
    return module_from("layers.py", SHAPE=shape, CAPACITY=capacity, ROWS=rows, IS_PROMPT=is_prompt)


class Decoder:
    """Holds a model's weights and its KV cache. `weights` has a checkpoint's names, and each is read once."""

    def __init__(self, shape: Shape, weights, *, sequences: int = 1, capacity: int = 1024, config=None) -> None:
        self.shape, self.sequences, self.capacity, self.config = shape, sequences, capacity, config
        self._logits = np.zeros(ROWS * shape.vocab_size, np.float32)
        residents = self._build("program.py", shape, weights)
        self.state = layout.loaded(residents, _filled)

    def _build(self, file: str, shard: Shape, weights, **names) -> dict[str, layout.Resident]:
        """Makes the programs for a step and for a prompt, and returns the tensors that they share."""
        replays = ((self.config and self.config.runtime) or os.environ.get("PYPTO_RUNTIME")) == "host-build-graph"
        for_step, for_prompt = (kernels_for(shard, self.capacity, is_prompt=way) for way in (False, True))
        self.program = module_from(file, KERNELS=for_step, REPLAYS=replays, **names).step
        self.prompt_program = module_from(file, KERNELS=for_prompt, REPLAYS=replays, **names).step
        cos, sin = np.zeros((2, self.capacity, shard.head_dim // 2), np.float32)
        for_step.rotations(shard.frequencies().astype(np.float32)[None], cos, sin, config=self.config)
        return layout.residents(shard, weights, self.sequences, cos, sin)

    def arguments(self, tokens, sequences, positions, answers: int | None = None) -> list:
        """Of either program. The last `answers` tokens get logits, or else all."""
        rows = [
            _indices("token", tokens, self.shape.vocab_size),
            _indices("sequence", sequences, self.sequences),
            _indices("position", positions, self.capacity),
        ]
        return [*rows, *self._outputs(answers or len(tokens)), *self.state]

    def _outputs(self, count: int) -> list:
        """Room for the logits and the choices of so many tokens."""
        return [self._logits[: count * self.shape.vocab_size].reshape(count, -1), np.zeros(count, np.int32)]

    def _run(self, program, args: list):
        program(*args, config=self.config)
        return args[3], args[4]

    def step(self, tokens, sequences, positions):
        """Returns each token's logits, which the next call overwrites, and its most likely successor."""
        if not 0 < len(tokens) <= ROWS:
            raise ValueError(f"a step takes 1 to {ROWS} tokens")
        return self._run(self.program, self.arguments(tokens, sequences, positions))

    def prefill(self, tokens, sequence: int = 0):
        """Starts a sequence anew with a prompt. Returns the last token's logits and its most likely successor."""
        if not 0 < len(tokens) <= self.capacity:
            raise ValueError(f"a prompt has 1 to {self.capacity} tokens")
        results = []
        for start in range(0, len(tokens), CHUNK):
            chunk = tokens[start : start + CHUNK]
            args = self.arguments(chunk, [sequence] * len(chunk), range(start, start + len(chunk)), answers=1)
            results.append(self._run(self.prompt_program, args))
        logits, chosen = results[-1]
        return logits[0], int(chosen[0])

    def greedy(self, prompt):
        """Yields the tokens that follow a prompt, until the cache is full."""
        _, token = self.prefill(prompt)
        for position in range(len(prompt), self.capacity):
            yield token
            token = int(self.step([token], [0], [position])[1][0])


def _indices(name: str, values, limit: int) -> np.ndarray:
    if not 0 <= min(values) <= max(values) < limit:
        raise ValueError(f"a {name} lies outside 0 to {limit - 1}")
    return np.asarray(values, np.int32)


def _filled(resident: layout.Resident) -> np.ndarray:
    tensor = np.zeros(resident.shape, resident.dtype)
    rest = tensor.reshape(-1)
    for piece in resident.pieces(0):
        rest[: piece.size] = piece.reshape(-1)
        rest = rest[piece.size :]
    return tensor
