"""The host's side of the tensor-parallel decoder: it cuts the weights into shards, and sends each to its rank."""

from __future__ import annotations

import dataclasses

import ml_dtypes
import numpy as np
from decoder import ROWS, Decoder, Shape, build, module_from, runtime_of

from pypto.ir.distributed_compiled_program import DistributedConfig
from pypto.runtime import RunConfig, StackedDeviceTensor

BF16 = ml_dtypes.bfloat16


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


def band(matrix, axis: int, rank: int, size: int, padding: str = "constant") -> np.ndarray:
    """A rank's rows or columns of a matrix, of which nothing else is read."""
    total = matrix.shape[axis]
    start = min(rank * size, total - 1)
    part = matrix[(*[slice(None)] * axis, slice(start, min(start + size, total)))].astype(BF16, copy=False)
    if rank * size >= total and padding == "constant":
        part = np.zeros_like(part)
    missing = [(0, size - part.shape[axis] if n == axis else 0) for n in range(2)]
    return np.pad(part, missing, padding) if part.shape[axis] < size else part


class ShardedDecoder(Decoder):
    """As `Decoder`, on several ranks. `weights` need only have a `shape` and be sliced. Close it when you are done."""

    def __init__(
        self, shape: Shape, weights, ranks: int, *, sequences: int = 1, capacity: int = 1024, config=None
    ) -> None:
        self.shape, self.sequences, self.capacity, self.ranks = shape, sequences, capacity, ranks
        self.shard = shard_of(shape, ranks)
        functions = build(self.shard, capacity, runtime_of(config))
        cos, sin = np.zeros((2, capacity, shape.head_dim // 2), np.float32)
        functions.rotations(cos, sin, config=config)
        self.program = module_from("parallel_program.py", SHARD=functions, RANKS=ranks, ALL_WORDS=shape.vocab_size).step
        self.config = dataclasses.replace(config or RunConfig(), distributed_config=DistributedConfig(range(ranks)))
        self._logits = np.zeros(ranks * ROWS * self.shard.vocab_size, np.float32)

        pieces = self._pieces(weights, cos, sin)
        self.state = [np.broadcast_to(np.zeros((), dtype), (ranks, *size)) for size, dtype, _ in pieces.values()]
        self.worker = self.program.compile(*self.arguments([0], [0], [0]), config=self.config).prepare()
        residents = {}
        # The embedding is the largest piece, so it travels while the ranks are still empty.
        for name in sorted(pieces, key=lambda name: not name.endswith("embedding")):
            is_tied = name == "unembedding" and "lm_head.weight" not in weights
            residents[name] = residents["embedding"] if is_tied else self._upload(*pieces[name])
        self.state = [residents[name] for name in pieces]

    def _pieces(self, weights, cos, sin) -> dict:
        """For each resident tensor: a shard's shape, its dtype, and a function that yields a rank's pieces in order."""
        shard, layers = self.shard, range(self.shape.num_hidden_layers)
        width, inner, words = shard.hidden_size, shard.intermediate_size, shard.vocab_size
        queries, keys = shard.num_attention_heads * shard.head_dim, shard.num_key_value_heads * shard.head_dim
        cache = (len(layers), self.sequences * shard.num_key_value_heads * self.capacity, shard.head_dim)

        def of_layers(axis: int, sizes: dict[str, int]):
            return lambda rank: (
                band(weights[f"model.layers.{n}.{name}.weight"], axis, rank, size)
                for n in layers
                for name, size in sizes.items()
            )

        def of_words(name: str):
            return lambda rank: [band(weights[f"{name}.weight"], 0, rank, words, padding="edge")]

        def whole(*names: str):
            return lambda rank: (weights[f"{name}.weight"][:].astype(np.float32) for name in names)

        norms = [f"model.layers.{n}.{name}_layernorm" for n in layers for name in ("input", "post_attention")]
        qkv = {"self_attn.q_proj": queries, "self_attn.k_proj": keys, "self_attn.v_proj": keys}
        return {
            "keys": (cache, BF16, lambda rank: []),
            "values": (cache, BF16, lambda rank: []),
            "cos": (cos.shape, np.float32, lambda rank: [cos]),
            "sin": (sin.shape, np.float32, lambda rank: [sin]),
            "embedding": ((words, width), BF16, of_words("model.embed_tokens")),
            "gains": ((len(layers), 2, width), np.float32, whole(*norms)),
            "qkv": ((len(layers), queries + 2 * keys, width), BF16, of_layers(0, qkv)),
            "o": ((len(layers), width, queries), BF16, of_layers(1, {"self_attn.o_proj": queries})),
            "gate": ((len(layers), inner, width), BF16, of_layers(0, {"mlp.gate_proj": inner})),
            "up": ((len(layers), inner, width), BF16, of_layers(0, {"mlp.up_proj": inner})),
            "down": ((len(layers), width, inner), BF16, of_layers(1, {"mlp.down_proj": inner})),
            "final_gain": ((1, width), np.float32, whole("model.norm")),
            "unembedding": ((words, width), BF16, of_words("lm_head")),
        }

    def _upload(self, size: tuple[int, ...], dtype, pieces_of) -> StackedDeviceTensor:
        """One piece at a time, so that this process never holds another rank's shard."""
        shards = [self.worker.alloc_tensor(size, dtype, worker_id=rank) for rank in range(self.ranks)]
        for rank, shard in enumerate(shards):
            address = shard.data_ptr
            for piece in map(np.ascontiguousarray, pieces_of(rank)):
                self.worker.copy_to(address, piece.ctypes.data, piece.nbytes, worker_id=rank)
                address += piece.nbytes
        return StackedDeviceTensor(shards, (self.ranks, *size), range(self.ranks))

    def outputs(self, count: int) -> list:
        shape = (self.ranks, count, self.shard.vocab_size)
        return [self._logits[: np.prod(shape)].reshape(shape), np.zeros((self.ranks, count), np.int32)]

    def step(self, tokens, sequences, positions):
        args = self.arguments(tokens, sequences, positions)
        self.worker(*args)
        return np.hstack(args[3])[:, : self.shape.vocab_size], args[4][0]

    def prefill(self, tokens, sequence: int = 0):
        for start in range(0, len(tokens), ROWS):
            part = tokens[start : start + ROWS]
            logits, chosen = self.step(part, [sequence] * len(part), range(start, start + len(part)))
        return logits[-1], int(chosen[-1])

    def close(self) -> None:
        self.worker.close()
