"""Runs the tests of native code once under ASan with UBSan, and once under TSan. Arguments replace the list of tests.

Python itself is not instrumented, so the sanitizer's library is preloaded.
"""

import os
import subprocess
import sys

PROGRAMS = [
    "tests/programs/test_spmd.py",
    "tests/programs/test_graphs.py",
    "tests/runtimes/test_stress.py",
    "tests/ranks/test_on_cpu.py",
    "tests/cpu_host/test_shared_packing.py::test_an_operand_that_many_blocks_share",
]
RUNS = {
    "address,undefined": ("asan", [*PROGRAMS, "tests/programs/test_values.py", "tests/ops/test_groups.py"]),
    "thread": ("tsan", [*PROGRAMS, "tests/cpu_host/test_strain.py::test_calls_from_many_threads"]),
}


def run(sanitizers, library, tests):
    found = subprocess.run(["gcc", f"-print-file-name=lib{library}.so"], capture_output=True, text=True, check=True)
    flags = f"-O1 -fsanitize={sanitizers} -fno-sanitize-recover=all"
    environment = os.environ | {
        "CC": f"gcc {flags}",
        "PYPTO_TEST_SANITIZE": sanitizers,
        "PYPTO_TEST_PLANS": "2",
        "LD_PRELOAD": found.stdout.strip(),
        "ASAN_OPTIONS": "detect_leaks=0:allocator_may_return_null=1",  # Python frees little at its exit
        "TSAN_OPTIONS": "halt_on_error=1",
    }
    return subprocess.Popen(["pytest", "-q", "--capture=sys", "--backend", "cpu", *tests], env=environment)


if __name__ == "__main__":
    runs = [run(sanitizers, library, sys.argv[1:] or tests) for sanitizers, (library, tests) in RUNS.items()]
    sys.exit(max(abs(process.wait()) for process in runs))
