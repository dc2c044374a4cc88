from . import datasets as datasets
from .core.genotypes import Genotypes as Genotypes
