"""The training rows as points of a kernel's feature space."""

from ..arrays import Matrix
from ..kernels import RBF, Kernel, Linear, Polynomial, Precomputed, compute_gram_block
from .base import Space
from .batch import BatchedSpace
from .gaussian import GaussianSpace
from .linear import LinearSpace
from .polynomial import PolynomialSpace
from .stored import StoredSpace, require_storable

__all__ = [
    "BatchedSpace",
    "GaussianSpace",
    "LinearSpace",
    "PolynomialSpace",
    "Space",
    "StoredSpace",
    "create_space",
    "is_compiled_kernel",
]


def is_compiled_kernel(kernel: Kernel) -> bool:
    """Return whether `kernel` has a compiled implementation. Such kernels are positive semidefinite by construction."""
    return type(kernel) is RBF or (type(kernel) is Polynomial and kernel.coef0 >= 0)


def create_space(kernel: Kernel, X: Matrix, is_translation_invariant: bool, is_float32: bool = False) -> Space:
    """Create the feature space of `kernel` on the validated rows `X`.

    `is_translation_invariant` states that the problem is translation invariant.
    `is_float32` states that a precomputed matrix was rounded
    to float32.
    """
    if type(kernel) is Linear:
        return LinearSpace(X, is_translation_invariant)
    if type(kernel) is RBF:
        return GaussianSpace(kernel, X, is_translation_invariant)
    if type(kernel) is Polynomial and is_compiled_kernel(kernel):
        return PolynomialSpace(kernel, X)
    require_storable(X.shape[0])
    matrix = X if isinstance(kernel, Precomputed) else compute_gram_block(kernel, X, X)
    return StoredSpace(kernel, X, matrix, is_float32 or matrix.dtype == "float32")
