"""A plain library: the chips' limits, and the machine code that `pypto_chip` makes and the Ascend backend takes."""

KERNELS_PLANNED = "kernels-planned"
"""The IR property: each kernel has its machine code, on planned addresses, in the attribute `MACHINE_CODE`."""
MACHINE_CODE = "machine_code"
