"""The polynomial kernel's feature space."""

from functools import cached_property

import numpy as np

from ..arrays import EPS
from .dot_product_kernel import DotProductSpace
from .linear import LinearSpace

MAX_MONOMIALS = 1000  # the limits on the explicit feature map
MAX_EXPLICIT_ENTRIES = 3e7


class PolynomialSpace(DotProductSpace):
    """The feature space of a polynomial kernel, with an explicit feature map if it has few monomials."""

    @property
    def factor_column_count(self) -> float:
        dimension = self.kernel.count_monomials(self.X.shape[1])
        is_too_large = dimension > MAX_MONOMIALS or dimension * self.size > MAX_EXPLICIT_ENTRIES
        return np.inf if is_too_large else dimension

    @cached_property
    def explicit(self) -> LinearSpace | None:
        if self.factor_column_count == np.inf:
            return None
        relative_error = (2 * self.degree + 2) * EPS
        return LinearSpace(self.kernel.features(self.X), is_translation_invariant=False, relative_error=relative_error)
