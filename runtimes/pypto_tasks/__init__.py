"""What runtimes share: the overlap tracker, the heap's rules and a base session, in Python here and in C under `c/`."""

from pathlib import Path

C_DIR = Path(__file__).parent / "c"
