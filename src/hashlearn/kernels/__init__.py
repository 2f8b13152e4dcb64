"""Kernels, the rules that combine them, their explicit maps, and tools for Gram matrices."""

from hashlearn.kernels.base import Constant, Kernel
from hashlearn.kernels.custom import Function
from hashlearn.kernels.formula import parse
from hashlearn.kernels.gram import Embedding, GramCheck, check_gram, embedding, gram_blocks
from hashlearn.kernels.maps import FeatureMap
from hashlearn.kernels.strings import Spectrum, WeightedDegree
from hashlearn.kernels.vectors import Gaussian, Hashed, Linear, Polynomial

__all__ = [
    "Constant",
    "Embedding",
    "FeatureMap",
    "Function",
    "Gaussian",
    "GramCheck",
    "Hashed",
    "Kernel",
    "Linear",
    "Polynomial",
    "Spectrum",
    "WeightedDegree",
    "check_gram",
    "embedding",
    "gram_blocks",
    "parse",
]
