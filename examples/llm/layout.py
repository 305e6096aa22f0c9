"""The tensors that stay on a chip between calls, and which parts of a checkpoint fill them."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple

import ml_dtypes
import numpy as np
from architecture import Shape

BF16 = ml_dtypes.bfloat16


class Resident(NamedTuple):
    """One rank's tensor. `pieces(rank)` yields its contents in order, and what they leave is zeros."""

    shape: tuple[int, ...]
    dtype: Any
    pieces: Callable[[int], Iterable[np.ndarray]]


def stored_shapes(shape: Shape) -> dict[str, tuple[int, ...]]:
    """The tensors of such a model's checkpoint. It lacks `lm_head.weight` if that is the embedding again."""
    width, inner, head = shape.hidden_size, shape.intermediate_size, shape.head_dim
    projections = _projections(shape)
    layer: dict[str, tuple[int, ...]] = {
        **{f"{name}.weight": (size, width) for name, size in projections.items()},
        "self_attn.o_proj.weight": (width, shape.num_attention_heads * head),
        "mlp.gate_proj.weight": (inner, width),
        "mlp.up_proj.weight": (inner, width),
        "mlp.down_proj.weight": (width, inner),
        "input_layernorm.weight": (width,),
        "post_attention_layernorm.weight": (width,),
    }
    if shape.has_biases:
        layer |= {f"{name}.bias": (size,) for name, size in projections.items()}
    if shape.has_head_norms:
        layer |= {"self_attn.q_norm.weight": (head,), "self_attn.k_norm.weight": (head,)}
    return {
        "model.embed_tokens.weight": (shape.vocab_size, width),
        **{f"model.layers.{n}.{name}": size for n in range(shape.num_hidden_layers) for name, size in layer.items()},
        "model.norm.weight": (width,),
        "lm_head.weight": (shape.vocab_size, width),
    }


def _projections(shape: Shape) -> dict[str, int]:
    queries, keys = shape.num_attention_heads * shape.head_dim, shape.num_key_value_heads * shape.head_dim
    return {"self_attn.q_proj": queries, "self_attn.k_proj": keys, "self_attn.v_proj": keys}


def shard_of(shape: Shape, ranks: int) -> Shape:
    """One rank's sizes. All ranks run one program, so the last ones are padded where the sizes do not divide."""

    def share(size: int, unit: int) -> int:
        return -(-size // (ranks * unit)) * unit

    kv_heads = share(shape.num_key_value_heads, 1)
    return dataclasses.replace(
        shape,
        num_key_value_heads=kv_heads,
        num_attention_heads=kv_heads * shape.num_attention_heads // shape.num_key_value_heads,
        intermediate_size=share(shape.intermediate_size, 64),
        vocab_size=share(shape.vocab_size, 64),
    )


def band(weight, axis: int, rank: int, size: int, padding: Literal["constant", "edge"] = "constant") -> np.ndarray:
    """A rank's rows or columns of a weight, of which nothing else is read."""
    total = weight.shape[axis]
    start = min(rank * size, total - 1)
    part = weight[(*[slice(None)] * axis, slice(start, min(start + size, total)))]
    if rank * size >= total and padding == "constant":
        part = np.zeros_like(part)
    missing = [(0, size - part.shape[axis] if n == axis else 0) for n in range(part.ndim)]
    return np.pad(part, missing, padding) if part.shape[axis] < size else part


def residents(shard: Shape, weights, sequences: int, cos: np.ndarray, sin: np.ndarray) -> dict[str, Resident]:
    """In the order of the program's parameters. `weights` need only have a `shape` and be sliced."""
    layers, width, head = shard.num_hidden_layers, shard.hidden_size, shard.head_dim
    inner, words, queries = shard.intermediate_size, shard.vocab_size, shard.num_attention_heads * head
    projections = _projections(shard)
    all_heads = sum(projections.values())

    def nothing(rank: int):
        return []

    def of_layers(axis: int, sizes: dict[str, int], kind: str = "weight"):
        return lambda rank: (
            band(weights[f"model.layers.{n}.{name}.{kind}"], axis, rank, size)
            for n in range(layers)
            for name, size in sizes.items()
        )

    def of_words(name: str):
        return lambda rank: [band(weights[f"{name}.weight"], 0, rank, words, padding="edge")]

    def of_norms(*names: str):
        return lambda rank: (weights[f"model.layers.{n}.{name}.weight"][:] for n in range(layers) for name in names)

    cache = (layers, sequences * shard.num_key_value_heads * len(cos), head)
    biases = of_layers(0, projections, "bias") if shard.has_biases else nothing
    head_gains = of_norms("self_attn.q_norm", "self_attn.k_norm") if shard.has_head_norms else nothing
    embedding = Resident((words, width), BF16, of_words("model.embed_tokens"))
    return {
        "keys": Resident(cache, BF16, nothing),
        "values": Resident(cache, BF16, nothing),
        "cos": Resident(cos.shape, np.float32, lambda rank: [cos]),
        "sin": Resident(sin.shape, np.float32, lambda rank: [sin]),
        "embedding": embedding,
        "gains": Resident((layers, 2, width), np.float32, of_norms("input_layernorm", "post_attention_layernorm")),
        "qkv": Resident((layers, all_heads, width), BF16, of_layers(0, projections)),
        "biases": Resident((layers, 1, all_heads), np.float32, biases),
        "head_gains": Resident((layers, 2, head), np.float32, head_gains),
        "o": Resident((layers, width, queries), BF16, of_layers(1, {"self_attn.o_proj": queries})),
        "gate": Resident((layers, inner, width), BF16, of_layers(0, {"mlp.gate_proj": inner})),
        "up": Resident((layers, inner, width), BF16, of_layers(0, {"mlp.up_proj": inner})),
        "down": Resident((layers, width, inner), BF16, of_layers(1, {"mlp.down_proj": inner})),
        "final_gain": Resident((1, width), np.float32, lambda rank: [weights["model.norm.weight"][:]]),
        "unembedding": embedding._replace(pieces=of_words("lm_head")) if "lm_head.weight" in weights else embedding,
    }


def loaded(wanted: dict[str, Resident], load: Callable[[Resident], Any]) -> list:
    """`load` of each tensor, and of a tied embedding only once."""
    tensors: dict[str, Any] = {}
    # The embeddings are the largest pieces, so they are read while memory is still empty.
    for name in sorted(wanted, key=lambda name: not name.endswith("embedding")):
        is_tied = name == "unembedding" and wanted[name] is wanted["embedding"]
        tensors[name] = tensors["embedding"] if is_tied else load(wanted[name])
    return [tensors[name] for name in wanted]
