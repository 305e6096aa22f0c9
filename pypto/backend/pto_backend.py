"""Kept for upstream's import path."""

from ..language.parser.functions import UnwrittenOutputError as PartialCodegenError

__all__ = ["PartialCodegenError"]
