"""Tests of pairs of variants: on a selection, or of all pairs in tiles."""

from .function import pairwise_test

__all__ = ["pairwise_test"]
