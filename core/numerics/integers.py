"""Float matrices as matrices of Python integers, and their exact products."""

import numpy as np
from scipy import sparse

from ..arrays import Array, Matrix, Vector
from ..validation import to_dense

SIGNIFICAND_BITS = 53
MAX_DENSE_FILL_RATIO = 10  # a limb is stored dense if that takes fewer than this many entries per non-zero


def as_integers(values: Array) -> tuple[Array, int]:
    """Return Python integers and the smallest power-of-two denominator that represent `values` exactly."""
    fractions, exponents = np.frexp(np.asarray(values, dtype=np.float64))
    significands = np.ldexp(fractions, SIGNIFICAND_BITS).astype(np.int64)
    trailing_zeros = np.maximum(np.frexp(significands & -significands)[1] - 1, 0)
    exponents = np.where(significands != 0, exponents - SIGNIFICAND_BITS + trailing_zeros, 0)
    min_exponent = int(exponents.min(initial=0))
    numerators = (significands >> trailing_zeros).astype(object) << (exponents - min_exponent).astype(object)
    return numerators, 1 << -min_exponent


class ExactDotProducts:
    """The exact dot products Σₗ γₗ xᵢₗ xⱼₗ of the rows of `X`, as integers over `denominator`.

    Entries are split into limbs short enough that their float64 matrix products are exact. See Ozaki, Ogita, Oishi
    and Rump (2012), "Error-free transformations of matrix multiplication by using fast routines of matrix
    multiplication and its applications".
    """

    def __init__(self, X: Matrix, gamma: Vector) -> None:
        matrix = sparse.csr_array(X)
        entries, entry_denominator = as_integers(matrix.data)
        gamma_numerators, gamma_denominator = as_integers(gamma)
        weighted = entries * gamma_numerators[matrix.indices]
        self.denominator = entry_denominator * entry_denominator * gamma_denominator
        self.diagonal = np.zeros(X.shape[0], dtype=object)
        np.add.at(self.diagonal, matrix.tocoo().row, weighted * entries)
        self._limb_bits = (SIGNIFICAND_BITS - int(X.shape[1]).bit_length()) // 2
        self._left_limbs, self._right_limbs = (self._split_into_limbs(matrix, values) for values in (weighted, entries))

    def _split_into_limbs(self, matrix: Matrix, values: Array) -> dict[int, Matrix]:
        """Split the integer `values` into matrices with the sparsity pattern of `matrix`, keyed by limb index."""
        magnitudes: Array = np.abs(values)
        limb_mask = (1 << self._limb_bits) - 1
        limbs = {}
        signs = np.sign(matrix.data)
        for limb_index in range(int(magnitudes.max(initial=0)).bit_length() // self._limb_bits + 1):
            shifted = magnitudes >> (limb_index * self._limb_bits)
            digits = (shifted & limb_mask).astype(np.float64)
            if digits.any():
                limb = sparse.csr_array((signs * digits, matrix.indices, matrix.indptr), matrix.shape)
                is_dense = MAX_DENSE_FILL_RATIO * matrix.nnz > matrix.shape[0] * matrix.shape[1]
                limbs[limb_index] = limb.toarray() if is_dense else limb
        return limbs

    def compute_columns(self, row_indices: Array) -> Array:
        """Compute the numerators of the dot products of every row with the rows `row_indices`."""
        total = np.zeros((len(self.diagonal), len(row_indices)), dtype=object)
        for limb_index in {i + j for i in self._left_limbs for j in self._right_limbs}:
            pairs = [
                (left, self._right_limbs[limb_index - i])
                for i, left in self._left_limbs.items()
                if limb_index - i in self._right_limbs
            ]
            partial_sum = np.sum(
                [to_dense(left @ right[row_indices].T).astype(np.int64) for left, right in pairs], axis=0
            )
            total += partial_sum.astype(object) << limb_index * self._limb_bits
        return total
