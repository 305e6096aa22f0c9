"""The one thing that this run adds to a kernel's C++: a line before each instruction, which tells the model of it."""

from __future__ import annotations

from pypto_machine.code import Instruction, Operand, TileRef
from pypto_machine.isa.spellings import Speller


class Marks:
    """Numbers the instructions of some sources as they are written. The model blames an instruction by its number."""

    def __init__(self) -> None:
        self.instructions: list[Instruction] = []

    def __call__(self, cpp: Speller, instruction: Instruction) -> str:
        self.instructions.append(instruction)
        calls = [f"mark({len(self.instructions) - 1})", *_scalar_accesses(cpp, instruction)]
        return " ".join(f"pypto_model::{call};" for call in calls)


def _scalar_accesses(cpp: Speller, instruction: Instruction) -> list[str]:
    """The scalar unit reaches Vec without an intrinsic, so the model has to be told."""

    def access(verb: str, tile: TileRef, rows: Operand, cols: Operand, *first_and_steps: Operand) -> str:
        writes = "true" if verb == "write" else "false"
        address = f"{tile.buffer.address} + ({cpp.operand(tile.offset)})"
        numbers = map(cpp.operand, (tile.dtype.get_byte(), rows, cols, *first_and_steps))
        return f"scalar_access({', '.join([writes, address, *numbers])})"

    match instruction.name, instruction.tiles, instruction.sources:
        case "get", [tile], [_, index]:
            return [access("read", tile, 1, 1, index, 0, 0)]
        case "set", [tile], [index, _]:
            return [access("write", tile, 1, 1, index, 0, 0)]
        case "TCI", [tile], _:
            return [access("write", tile, 1, tile.valid[1], 0, 0, 1)]
        case "copy_elements", [target, source], [_, rows, cols, *steps]:
            return [access("read", source, rows, cols, *steps[3:]), access("write", target, rows, cols, *steps[:3])]
    return []
