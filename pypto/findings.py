"""What the checker reports."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import PurePath
from typing import Any, Literal

import attrs

from pypto_core import Error, Option, Report, ReportSection, Span, warn

CHECK = Option("check", False, "run under the checker", shapes_compilation=True)
"""It chooses a backend that `can_check`. The options of a checker need it, or imply it."""

KINDS = (
    "race",
    "uninitialized",
    "out-of-bounds",
    "unwritten-output",
    "capacity",
    "deadlock",
    "cache-line",
    "runtime-limit",
    "mixed-kernel",
    "lanes-disagree",
    "no-instruction",
    "stale-signal",
    "collective",
    "portability",
    "non-finite",
    "overflow",
)

Severity = Literal["error", "warning"]
"""An error is raised, in a `CheckError`. A warning is a `PyptoWarning`, and the run returns."""


@attrs.frozen
class Finding:
    """One fault. `notes` says what happens at each of the user's lines; the first is where it shows."""

    kind: str
    message: str
    notes: tuple[tuple[Span | None, str], ...]
    fix: str
    tensor: str = ""
    region: str = ""
    severity: Severity = attrs.field(default="error", kw_only=True)

    @property
    def locations(self) -> tuple[Span, ...]:
        """The user's lines. Each has `.file` and `.line`, and prints as `file:line`."""
        return tuple(span for span, _ in self.notes if span)

    def is_silenced(self, rules: Sequence[str]) -> bool:
        """By one of the rules of `check_ignore`, or by `# pypto: ignore[kind]` on any of its lines."""
        spans = self.locations
        places = {f"{name}:{span.line}" for span in spans for name in (span.file, PurePath(span.file).name)}
        parts = (rule.strip().partition(":") for rule in rules)
        is_named = any(kind == self.kind and which in ("", self.tensor, *places) for kind, _, which in parts)
        return is_named or any(f"pypto: ignore[{self.kind}]" in span.excerpt() for span in spans)

    def __str__(self) -> str:
        return str(Error(self.message, fix=self.fix, code=self.kind, related=self.notes))

    def as_json(self) -> dict[str, Any]:
        """The finding as plain data, for `json.dumps`."""
        locations = [{"file": span.file, "line": span.line, "note": note} for span, note in self.notes if span]
        fields = {name: getattr(self, name) for name in ("kind", "severity", "message", "tensor", "region", "fix")}
        return {**fields, "locations": locations}


CHECK_WARNINGS: ReportSection[tuple[Finding, ...]] = ReportSection(
    "check_warnings", (), "the checker's findings that are only warnings"
)


class CheckError(Error):
    """The checker has found something. `findings` holds the errors, and `warnings` the other findings."""

    code = "check"

    def __init__(self, findings: Sequence[Finding], report: Report | None = None) -> None:
        self.findings = [finding for finding in findings if finding.severity == "error"]
        self.warnings = [finding for finding in findings if finding.severity != "error"]
        self.report = report
        """What happened, if the run came to its end."""
        noun = "finding" if len(self.findings) == 1 else "findings"
        super().__init__(f"the checker has {len(self.findings)} {noun}")

    def at(self, span: Span | None) -> Error:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ([*self.findings, *self.warnings], self.report)

    def __str__(self) -> str:
        return "\n\n".join([self.cause, *map(str, self.findings), *(f"warning: {other}" for other in self.warnings)])


def concluded(findings: Sequence[Finding], report: Report | None) -> Report:
    """Raise if a finding is an error or the run has stopped. Else warn of each, and list them in the report."""
    if report is None or any(finding.severity == "error" for finding in findings):
        raise CheckError(findings, report)
    for finding in findings:
        warn(str(finding), next(iter(finding.locations), None))
    return report.with_section(CHECK_WARNINGS, tuple(findings))
