"""Epistasis Factor Analysis: interactions between a few polygenic factors."""

from .genome_wide import GenomeWideEFARegressor
from .regressor import EFARegressor
from .star import EFAStarRegressor

__all__ = ["EFARegressor", "EFAStarRegressor", "GenomeWideEFARegressor"]
