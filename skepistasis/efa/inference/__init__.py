"""Inference on epistasis factors: the bootstrap, its checks, portability and enrichment."""

from .bootstrap import bootstrap_interaction
from .checks import ScaleCheck, interaction_permutation_check, interaction_scale_check
from .enrichment import pathway_enrichment
from .portability import interaction_portability
from .results import BootstrapResult

__all__ = [
    "BootstrapResult",
    "ScaleCheck",
    "bootstrap_interaction",
    "interaction_permutation_check",
    "interaction_portability",
    "interaction_scale_check",
    "pathway_enrichment",
]
