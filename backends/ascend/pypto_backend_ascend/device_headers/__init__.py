"""Running kernels through PTO-ISA's device headers, on a model of the compiler intrinsics that those are written in.

`model/` is that model, in plain C++ that needs nothing of the vendor's. `include/` lets clang read the headers.
"""
