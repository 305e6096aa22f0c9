"""Kept for upstream's import path."""
