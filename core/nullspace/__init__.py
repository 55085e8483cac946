"""Proofs that a non-negative combination of feature vectors is zero: Farkas certificates, and optima with w = 0."""

from .proof import NullCombination, prove_null_combination
from .system import NullSystem

__all__ = ["NullCombination", "NullSystem", "prove_null_combination"]
