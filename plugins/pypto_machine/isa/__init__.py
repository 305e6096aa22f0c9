"""The instruction set. `table` has a row for each instruction, and the other modules hold what its columns name."""
