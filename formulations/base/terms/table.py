"""The terms of a loss on every row, as arrays of shape (row_count, term_count)."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from ....core.arrays import EPS, Array, Vector
from .loss import Term

HALF_LINE_WIDTH = Fraction(8 * EPS)  # relative


@dataclass(frozen=True, eq=False)
class TermTable:
    """The loss Σᵢ C·weightsᵢ Σₖ ψₖ(tᵢₖ), with the arguments tᵢₖ = pᵢₖ(fᵢ − target_origin) + qᵢₖ.

    The fields are exact, and the certificate reads only them. The other arrays are rounded.

    Parameters
    ----------
    terms : tuple of Term
        The functions ψₖ and their offsets.
    p : ndarray of shape (row_count, term_count)
        slope·yᵢ for a margin loss, and −slope for a regression loss.
    targets : ndarray of shape (row_count,)
        yᵢ − target_origin for a regression loss, and 0 for a margin loss.
    weights : ndarray of shape (row_count,)
        The positive weight of each row.
    C : float
        The finite cost of a row of weight 1.
    has_intercept : bool
        Whether b is free, which adds the equality Σu = 0 to the dual.
    target_origin : float
        The part of a large offset of the targets that b absorbs. It is 0 without an intercept.
    """

    terms: tuple[Term, ...]
    p: Array
    targets: Vector
    weights: Vector
    C: float
    has_intercept: bool
    target_origin: float = 0.0

    @cached_property
    def q(self) -> Array:
        """The constant of each argument."""
        return np.asarray([term.offset for term in self.terms] - self.p * self.targets[:, None])

    @cached_property
    def lower_limits(self) -> Array:
        """The lower bound of each multiplier."""
        return np.outer(self.C * self.weights, [float(term.min_slope) for term in self.terms])

    @cached_property
    def upper_limits(self) -> Array:
        """The upper bound of each multiplier."""
        return np.outer(self.C * self.weights, [term.max_slope for term in self.terms])

    @cached_property
    def curvatures(self) -> Array:
        """Cᵢκₖ: the dual objective has the terms −αᵢₖ²/(2Cᵢκₖ)."""
        return np.outer(self.C * self.weights, [term.curvature for term in self.terms])

    @property
    def term_arrays(self) -> tuple[Array, Array, Vector, Vector]:
        """p, q, and each term's max_slope and curvature, as the functions of `programs` take them."""
        max_slopes = np.array([term.max_slope for term in self.terms])
        return self.p, self.q, max_slopes, np.array([term.curvature for term in self.terms])

    @property
    def multiplier_shape(self) -> tuple[int, ...]:
        """The shape of α and ξ in a solution: a column per term, or a vector if there is one term."""
        return self.p.shape if len(self.terms) > 1 else self.p.shape[:1]

    def compute_row_coefficients(self, alpha: Array) -> Vector:
        """Return uᵢ = −Σₖ pᵢₖαᵢₖ, the coefficients in w = Σ uᵢφ(xᵢ)."""
        return np.asarray(0.0 - np.einsum("ik,ik->i", self.p, alpha.reshape(self.p.shape)))

    def find_zero_loss_intercept(self) -> float | None:
        """Return the float nearest to a constant f at which the loss is exactly 0, or None if there is none."""
        lower_bounds: list[Fraction] = []
        upper_bounds: list[Fraction] = []
        for column, term in zip(self.p.T, self.terms, strict=True):
            for p in {float(column.min()), float(column.max())}:
                targets = self.targets[column == p]
                shift = Fraction(self.target_origin) - Fraction(term.offset) / Fraction(p)
                if p > 0 or term.min_slope:
                    upper_bounds.append(Fraction(targets.min()) + shift)
                if p < 0 or term.min_slope:
                    lower_bounds.append(Fraction(targets.max()) + shift)
        if not self.has_intercept:
            lower_bounds.append(Fraction(0))
            upper_bounds.append(Fraction(0))
        # An interval that is open on one side is cut to a few floats at its other end.
        lower = max(lower_bounds) if lower_bounds else min(upper_bounds) - HALF_LINE_WIDTH * abs(min(upper_bounds))
        upper = min(upper_bounds) if upper_bounds else lower + HALF_LINE_WIDTH * abs(lower)
        return float((lower + upper) / 2) if lower <= upper else None
