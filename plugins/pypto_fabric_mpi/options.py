"""The fabric's options."""

from pypto_core import Option

SHARED_MEMORY = Option(
    "mpi_shared_memory", True, "whether MPI processes on one machine share their windows' memory, or send messages"
)
