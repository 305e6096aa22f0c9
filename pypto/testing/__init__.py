"""For authors of plugins, and of tests: what we use ourselves.

`python -m pypto.testing --backend NAME` (or `--runtime NAME`, or `--fabric NAME`) runs the conformance suite.
"""

from ..debugging.closeness import assert_close
from .conformance import assert_conforms
from .passes import apply_passes, assert_pass_gives, assert_passes_keep_results

__all__ = ["apply_passes", "assert_close", "assert_conforms", "assert_pass_gives", "assert_passes_keep_results"]
