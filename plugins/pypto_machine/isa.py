"""The limits of single instructions."""

MAX_MATMUL_EXTENT = 4095
MAX_TRANSFER_ROWS = 4095
