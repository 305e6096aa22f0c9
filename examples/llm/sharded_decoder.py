"""The host's side of the tensor-parallel decoder: it sends each rank its shard of the weights."""

from __future__ import annotations

import dataclasses

import layout
import numpy as np
from architecture import Shape
from decoder import ROWS, Decoder

from pypto.ir.distributed_compiled_program import DistributedConfig
from pypto.runtime import RunConfig, StackedDeviceTensor


class ShardedDecoder(Decoder):
    """As `Decoder`, on several ranks. Close it when you are done."""

    def __init__(
        self, shape: Shape, weights, ranks: int, *, sequences: int = 1, capacity: int = 1024, config=None
    ) -> None:
        self.shape, self.sequences, self.capacity, self.config = shape, sequences, capacity, config
        self.ranks, self.shard = ranks, layout.shard_of(shape, ranks)
        self._logits = np.zeros(ranks * ROWS * self.shard.vocab_size, np.float32)
        residents = self._build("parallel_program.py", self.shard, weights, RANKS=ranks, ALL_WORDS=shape.vocab_size)

        # Compiling needs only the shapes and dtypes.
        self.state = [np.broadcast_to(np.zeros((), r.dtype), (ranks, *r.shape)) for r in residents.values()]
        samples = self.arguments([0], [0], [0])
        config = dataclasses.replace(config or RunConfig(), distributed_config=DistributedConfig(range(ranks)))
        self.program = self.program.compile(*samples, config=config)
        self.prompt_program = self.prompt_program.compile(*samples, config=config)
        self.worker = self.program.prepare(extra_compiled=[self.prompt_program])
        self.state = layout.loaded(residents, self._upload)

    def _upload(self, resident: layout.Resident) -> StackedDeviceTensor:
        """One piece at a time, so that this process never holds another rank's shard."""
        shards = [self.worker.alloc_tensor(resident.shape, resident.dtype, worker_id=r) for r in range(self.ranks)]
        for rank, shard in enumerate(shards):
            address = shard.data_ptr
            for piece in resident.pieces(rank):
                dense = np.ascontiguousarray(piece, resident.dtype)
                self.worker.copy_to(address, dense.ctypes.data, dense.nbytes, worker_id=rank)
                address += dense.nbytes
        return StackedDeviceTensor(shards, (self.ranks, *resident.shape), range(self.ranks))

    def _outputs(self, count: int) -> list:
        shape = (self.ranks, count, self.shard.vocab_size)
        return [self._logits[: np.prod(shape)].reshape(shape), np.zeros((self.ranks, count), np.int32)]

    def _run(self, program, args: list):
        self.worker.run(program, *args)
        return np.hstack(args[3])[:, : self.shape.vocab_size], args[4][0]

    def close(self) -> None:
        self.worker.close()
