"""A plain library: machine code, the IR that `pypto_chip` makes and the Ascend backend takes.

These are the names of its IR properties, in the order in which they come to hold.
"""

MACHINE_CODE = "machine_code"
"""The attribute that holds a kernel's machine code. `attribute.machine_code` reads it."""

KERNELS_PLANNED = "kernels-planned"
"""Each kernel has machine code whose buffers fit the chip, and each launch the tensors that this code needs."""
ADDRESSES_PLANNED = "addresses-planned"
"""Pipelined loops have their sets of buffers, and every buffer has an address."""
CORES_SPLIT = "cores-split"
"""The machine code is in parts, one for each core of a block."""
FLAGS_PLACED = "flags-placed"
"""Flags order every hazard between the pipes of a core."""

WHOLE_OPS = frozenset(
    {
        "op.precise_map",
        "op.start_prefetch",
        "op.unused_hint",
        "system.bar_all",
        "system.bar_m",
        "system.bar_v",
        "system.cacheinvalid",
        "system.fence",
        "system.sync_dst",
        "system.sync_src",
    }
)
"""The composites that mean more on a chip than their expansion says. A backend for machine code takes them whole."""
