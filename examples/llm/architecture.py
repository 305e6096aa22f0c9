"""What a model's config.json says of its maths, and whether this decoder can do that."""

from __future__ import annotations

import dataclasses
from typing import NamedTuple

import numpy as np

MODEL_TYPES = ("llama", "qwen2", "qwen3")  # Qwen2.5 is of the type qwen2

UNSUPPORTED = {
    "attention_bias": "a bias on attention's output",
    "mlp_bias": "biases in the feed-forward layers",
    "quantization_config": "quantised weights",
    "use_sliding_window": "a sliding window",
}


class RopeScaling(NamedTuple):
    """Llama 3's. It slows the rotations that turned only a few times within the context of its first training."""

    factor: float
    low_freq_factor: float
    high_freq_factor: float
    original_max_position_embeddings: int


@dataclasses.dataclass(frozen=True)
class Shape:
    """A model's sizes, under the names of its config.json, and what sets its family apart."""

    hidden_size: int
    intermediate_size: int
    num_hidden_layers: int
    num_attention_heads: int
    num_key_value_heads: int
    head_dim: int
    vocab_size: int
    rms_norm_eps: float
    rope_theta: float
    rope_scaling: RopeScaling | None = None
    has_biases: bool = False
    """On queries, keys and values, as Qwen2 has."""
    has_head_norms: bool = False
    """An RMS norm of each head of queries and keys, as Qwen3 has."""

    def frequencies(self) -> np.ndarray:
        """The angle by which each pair of a head's elements turns from one position to the next."""
        plain = self.rope_theta ** (-np.arange(0, self.head_dim, 2) / self.head_dim)
        if self.rope_scaling is None:
            return plain
        factor, few_turns, many_turns, context = self.rope_scaling
        turns = context * plain / (2 * np.pi)
        return plain * np.interp(turns, [few_turns, many_turns], [1 / factor, 1])


def shape_of(config: dict) -> Shape:
    config = {name: value for name, value in config.items() if value is not None}
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    kind, rope_type = config.get("model_type"), rope.get("rope_type", rope.get("type", "default"))
    _require("model_type", kind, MODEL_TYPES)
    _require("hidden_act", config.get("hidden_act", "silu"), ("silu",))
    _require("rope_type", rope_type, ("default", "llama3"))
    _require("partial_rotary_factor", (config | rope).get("partial_rotary_factor", 1), (1,))
    for name, what in UNSUPPORTED.items():
        if config.get(name):
            raise ValueError(f"its config.json sets {name}, and this decoder cannot run a model with {what}")
    for layer_type in config.get("layer_types", ()):
        _require("layer_types", layer_type, ("full_attention",))
    width, heads = config["hidden_size"], config["num_attention_heads"]
    return Shape(
        hidden_size=width,
        intermediate_size=config["intermediate_size"],
        num_hidden_layers=config["num_hidden_layers"],
        num_attention_heads=heads,
        num_key_value_heads=config.get("num_key_value_heads", heads),
        head_dim=config.get("head_dim", 128 if kind == "qwen3" else width // heads),
        vocab_size=config["vocab_size"],
        rms_norm_eps=config.get("rms_norm_eps", 1e-6),
        rope_theta=(config | rope).get("rope_theta", 10000.0),
        rope_scaling=RopeScaling(*(rope[name] for name in RopeScaling._fields)) if rope_type == "llama3" else None,
        has_biases=kind == "qwen2",
        has_head_norms=kind == "qwen3",
    )


def _require(name: str, value: object, supported: tuple) -> None:
    if value not in supported:
        known = ", ".join(map(str, supported))
        raise ValueError(f"its config.json has {name} {value!r}, and this decoder runs only: {known}")
