"""The checker's options."""

from __future__ import annotations

from typing import Any

from pypto.findings import CHECK, KINDS
from pypto_core import ConfigError, Option


def _silencing_rules(given: Any) -> tuple[str, ...]:
    listed = given.split(",") if isinstance(given, str) else given
    rules = tuple(str(rule).strip() for rule in listed if rule)
    for rule in rules:
        if rule.partition(":")[0] not in KINDS:
            raise ConfigError(
                f"the checker cannot ignore {rule!r}",
                fix=f"write KIND, KIND:TENSOR or KIND:FILE:LINE, where KIND is one of: {', '.join(KINDS)}",
            )
    return rules


CHECK_IGNORE: Option[tuple[str, ...]] = Option(
    "check_ignore", (), "silence findings: KIND, KIND:TENSOR or KIND:FILE:LINE", parse=_silencing_rules, needs=CHECK
)
TRACE_DIR = Option("trace_dir", "", "write an HTML page and a Perfetto trace of each run there", implies=CHECK)
