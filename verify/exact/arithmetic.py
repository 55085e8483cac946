"""The kernel sums of a certificate, recomputed from X and the kernel's parameters without rounding."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from scipy import sparse

from ...core.arrays import Array, Indices
from ...core.certification.arithmetic import Arithmetic
from ...core.errors import TooLarge, Unsupported
from ...core.kernels import broadcast_gamma
from ...core.numerics.ball import Ball
from ...core.numerics.integers import ExactDotProducts, as_integers
from ...core.spaces import GaussianSpace, LinearSpace, PolynomialSpace, Space, StoredSpace
from ...core.validation import to_dense
from . import transcendental
from .rational import ExactBall, Rational, divide_exactly, to_common_denominator, to_rationals

MAX_ENTRIES = 25_000_000
ENTRIES_PER_BLOCK = 100_000  # of the Gram matrix, held in memory at one time
MIN_COLUMNS_PER_BLOCK = 8
SQUARE_ROOT_BITS = 128


def _check_entry_count(entry_count: int) -> None:
    """Raise `TooLarge` if `entry_count` exceeds `MAX_ENTRIES`."""
    if entry_count > MAX_ENTRIES:
        raise TooLarge(
            f"This proof needs {entry_count:,} exact entries; the limit is {MAX_ENTRIES:,}. A solution's certificate "
            "bounds its own rounding error and has no such limit."
        )


class ExactArithmetic(Arithmetic):
    """The primitives of `Arithmetic` over rational balls. `method` describes the arithmetic in a `Proof`."""

    method = "rational arithmetic"

    def __init__(self, space: Space) -> None:
        super().__init__(space, precise=True)
        self.ball = ExactBall
        self._product_cache: list[tuple[Array, Ball]] = []

    def multiply_gram(self, coef: Ball) -> Ball:
        """Enclose H @ coef.mid, where H is the Gram matrix minus the kernel offset. Each product is cached."""
        for cached_coef, product in self._product_cache:
            if np.array_equal(cached_coef, coef.mid):
                return product
        product = self._multiply_gram(ExactBall(coef.mid))
        self._product_cache.append((coef.mid, product))
        return product

    def _multiply_gram(self, coef: ExactBall) -> Ball:
        """Enclose H @ coef."""
        raise NotImplementedError


class ExactLinear(ExactArithmetic):
    """The linear kernel, on the rows of X translated by the space's origin."""

    space: LinearSpace

    def _multiply_gram(self, coef: ExactBall) -> Ball:
        return self.project_rows(self.combine_rows(coef))

    def combine_rows(self, coef: Ball) -> Ball:
        """Enclose Σ coefᵢ (xᵢ − origin)."""
        coef_sum = coef.apply_matrix(np.ones((1, self.space.size)))
        return coef.apply_matrix(self.space.X, transpose=True) - coef_sum.apply_matrix(self.space.origin[:, None])

    def project_rows(self, w: Ball) -> Ball:
        """Enclose (xᵢ − origin)·w for each row."""
        return w.apply_matrix(self.space.X) - w.apply_matrix(self.space.origin[None])

    def compute_diagonal(self, explicit: bool = False) -> Ball:
        """Return ‖xᵢ − origin‖² for each row."""
        entries = sparse.coo_array(self.space.X)
        numerators, denominator = as_integers(entries.data)
        square_sums = np.zeros(self.space.size, dtype=object)
        np.add.at(square_sums, entries.row, numerators * numerators)
        squared_norms = ExactBall(divide_exactly(square_sums, denominator**2))
        origin = ExactBall(self.space.origin)
        return squared_norms - 2 * self.project_rows(origin) - (origin * origin).sum()


class ExactStored(ExactArithmetic):
    """A stored Gram matrix, with each entry at its exact float64 value."""

    method = "rational arithmetic on the kernel matrix as stored in float64"
    space: StoredSpace

    def _multiply_gram(self, coef: ExactBall) -> Ball:
        return coef.apply_matrix(self.space.matrix)

    def compute_diagonal(self, explicit: bool = False) -> Ball:
        """Return the stored diagonal."""
        return ExactBall(self.space.diagonal)


class ExactDotProductKernel(ExactArithmetic):
    """A kernel that is a function of γ-weighted dot products, evaluated in blocks of columns."""

    space: Any  # a GaussianSpace or a PolynomialSpace, whose `kernel` has that kernel's parameters

    @cached_property
    def _dot_products(self) -> ExactDotProducts:
        return ExactDotProducts(self.space.X, broadcast_gamma(self.space.kernel.gamma, self.space.X.shape[1]))

    def _multiply_gram(self, coef: ExactBall) -> Ball:
        row_count = self.space.size
        support = np.flatnonzero((coef.mid != 0).reshape(row_count, -1).any(axis=1))
        _check_entry_count(len(support) * row_count)
        block_size = max(ENTRIES_PER_BLOCK // row_count, MIN_COLUMNS_PER_BLOCK)
        product = coef.multiply_by_signs(0.0)  # zeros of the shape of coef
        for start in range(0, len(support), block_size):
            indices = support[start : start + block_size]
            product = product + self._multiply_columns(indices, coef[indices])
        return product

    def _multiply_columns(self, indices: Indices, coef: ExactBall) -> Ball:
        """Enclose H[:, indices] @ coef."""
        raise NotImplementedError


class ExactGaussian(ExactDotProductKernel):
    """The Gaussian kernel: exact squared distances, and enclosures of their exponentials."""

    method = f"{transcendental.PRECISION_BITS}-bit ball arithmetic for the kernel, rational arithmetic for the rest"

    def _multiply_columns(self, indices: Indices, coef: ExactBall) -> Ball:
        dot_products = self._dot_products
        squared_norms = dot_products.diagonal
        squared_distances = squared_norms[:, None] + squared_norms[indices] - 2 * dot_products.compute_columns(indices)
        numerators, denominator = to_common_denominator(coef.mid.reshape(len(indices), -1))
        has_offset = bool(self.space.kernel_offset)
        lower, upper = transcendental.enclose_gaussian_sums(
            squared_distances, dot_products.denominator, has_offset, numerators
        )
        shape = (-1, *coef.mid.shape[1:])
        return ExactBall.between(lower.reshape(shape) / denominator, upper.reshape(shape) / denominator)

    def compute_diagonal(self, explicit: bool = False) -> Ball:
        """Return 1 minus the kernel offset for each row."""
        return ExactBall(np.full(self.space.size, 1 - self.space.kernel_offset))


class ExactPolynomial(ExactDotProductKernel):
    """The polynomial kernel. Its Gram matrix is rational; its explicit features have square roots as factors."""

    def _evaluate_kernel(self, dot_products: Array) -> tuple[Array, int]:
        """Return (dot product + coef0)^degree as integer numerators and their common denominator."""
        coef0_numerator, coef0_denominator = self.space.kernel.coef0.as_integer_ratio()
        degree = self.space.kernel.degree
        denominator = self._dot_products.denominator
        base_numerators = dot_products * coef0_denominator + coef0_numerator * denominator
        return base_numerators**degree, (denominator * coef0_denominator) ** degree

    def _multiply_columns(self, indices: Indices, coef: ExactBall) -> Ball:
        numerators, denominator = self._evaluate_kernel(self._dot_products.compute_columns(indices))
        return coef.apply_integer_matrix(numerators, denominator)

    def compute_diagonal(self, explicit: bool = False) -> Ball:
        """Return k(xᵢ, xᵢ) for each row."""
        numerators, denominator = self._evaluate_kernel(self._dot_products.diagonal)
        return ExactBall(divide_exactly(numerators, denominator))

    @cached_property
    def _feature_map(self) -> tuple[Array, ExactBall]:
        """`Polynomial.features` as integer monomials, and an enclosure of the factor that scales each monomial."""
        kernel = self.space.kernel
        X = to_dense(self.space.X)
        weights = broadcast_gamma(kernel.gamma, X.shape[1])
        if kernel.coef0 > 0:
            X = np.column_stack([X, np.ones(len(X))])
            weights = np.append(weights, kernel.coef0)
        numerators, denominator = as_integers(X)
        exact_weights = to_rationals(weights)
        terms = np.array(list(combinations_with_replacement(range(len(weights)), kernel.degree)))
        squared_scales = [_count_permutations(term) * exact_weights[term].prod() for term in terms]
        lower, upper = np.array([_enclose_square_root(value) for value in squared_scales]).T
        monomials = numerators[:, terms].prod(axis=2)
        return monomials, ExactBall.between(lower, upper) / denominator**kernel.degree

    def _scale_features(self, w: Ball) -> ExactBall:
        """Multiply each feature's entry of `w`, or its row if `w` has a column per class, by the feature's scale."""
        _, scales = self._feature_map
        return (scales if w.mid.ndim == 1 else scales[:, None]) * w

    def combine_rows(self, coef: Ball) -> Ball:
        """Enclose Σ coefᵢ φ(xᵢ)."""
        monomials, _ = self._feature_map
        return self._scale_features(ExactBall.of(coef).apply_integer_matrix(monomials.T))

    def project_rows(self, w: Ball) -> Ball:
        """Enclose φ(xᵢ)·w for each row."""
        monomials, _ = self._feature_map
        return self._scale_features(w).apply_integer_matrix(monomials)


def _count_permutations(term: Sequence[int]) -> int:
    """Return the multinomial coefficient of the monomial whose factors have the feature indices `term`."""
    multiplicities = Counter(term).values()
    return math.factorial(len(term)) // math.prod(map(math.factorial, multiplicities))


def _enclose_square_root(value: Rational) -> tuple[Rational, Rational]:
    """Return lower and upper bounds on √value, which are equal if it is rational. It uses √(p/q) = √(pq)/q."""
    radicand = (value.numerator * value.denominator) << (2 * SQUARE_ROOT_BITS)
    denominator = value.denominator << SQUARE_ROOT_BITS
    floor_root = math.isqrt(radicand)
    ceiling_root = floor_root if floor_root * floor_root == radicand else floor_root + 1
    return Rational(floor_root, denominator), Rational(ceiling_root, denominator)


ARITHMETIC_CLASSES: dict[type[Space], type[ExactArithmetic]] = {
    LinearSpace: ExactLinear,
    StoredSpace: ExactStored,
    GaussianSpace: ExactGaussian,
    PolynomialSpace: ExactPolynomial,
}


def create_exact_arithmetic(space: Space) -> ExactArithmetic:
    """Create the exact arithmetic for the kernel of `space`."""
    _check_entry_count(space.size**2 if isinstance(space, StoredSpace) else space.X.size)
    for space_class, arithmetic_class in ARITHMETIC_CLASSES.items():
        if isinstance(space, space_class):
            return arithmetic_class(space)
    raise Unsupported(f"There is no exact arithmetic for {space.kernel!r}; pass its matrix with Precomputed().")
