"""Selectors that choose variants by their additive effects."""

from .clump import ClumpSelector

__all__ = ["ClumpSelector"]
