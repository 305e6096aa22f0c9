"""Kept for upstream's import path."""

from ..language.parser.assembly import UnwrittenOutputError as PartialCodegenError

__all__ = ["PartialCodegenError"]
