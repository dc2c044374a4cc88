"""Marginal epistasis: which variants interact with any others."""

from .cross_trait import combine_traits, cross_trait_scan
from .functions import marginal_epistasis, scan
from .selectors import LiabilityMAPITSelector, MAPITSelector

__all__ = [
    "LiabilityMAPITSelector",
    "MAPITSelector",
    "combine_traits",
    "cross_trait_scan",
    "marginal_epistasis",
    "scan",
]
