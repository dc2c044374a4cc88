"""The additive and uncoordinated models that EFA is compared with."""

from .additive import AdditiveRegressor
from .uncoordinated import UncoordinatedRegressor

__all__ = ["AdditiveRegressor", "UncoordinatedRegressor"]
