"""Convert a cvxpy LP or QP to matrices."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np
from cvxpy.reductions.dcp2cone.cone_matrix_stuffing import ParamConeProg
from cvxpy.reductions.solvers.qp_solvers.highs_qpif import HIGHS
from scipy import sparse

from ..core.arrays import Array, Matrix, Vector
from ..core.errors import InvalidInput, Unsupported
from .export_names import deduplicate_names


class _MatrixExtractor(HIGHS):
    """A solver interface that makes cvxpy build the matrices of a mixed-integer QP. It never solves."""

    MIP_CAPABLE = True

    def name(self) -> str:
        return "SVMATLAS_EXPORT"


@dataclass(frozen=True, eq=False)
class StandardForm:
    """Optimise ½xᵀPx + qᵀx + offset subject to row_lower ≤ Ax ≤ row_upper and lower ≤ x ≤ upper.

    Attributes
    ----------
    sense : {"minimize", "maximize"}
        The direction of optimisation.
    offset : float
        The objective's constant term.
    P : csc_array
        The objective's symmetric Hessian, with both triangles.
    q : ndarray
        The objective's linear coefficients.
    A : csc_array
        The constraint matrix.
    row_lower, row_upper : ndarray
        The bounds on Ax, infinite where absent.
    lower, upper : ndarray
        The bounds on x, infinite where absent.
    integer : ndarray of bool
        True for each integer variable.
    names : ndarray of str
        The name of each variable.
    """

    sense: str
    offset: float
    P: Matrix
    q: Vector
    A: Matrix
    row_lower: Vector
    row_upper: Vector
    lower: Vector
    upper: Vector
    integer: Array
    names: Array

    @classmethod
    def from_program(cls, program: cp.Problem) -> StandardForm:
        """Return the matrices of `program`, or raise `Unsupported` unless it is an LP or a convex QP."""
        if unset_names := [parameter.name() for parameter in program.parameters() if parameter.value is None]:
            raise InvalidInput(f"Parameter {unset_names[0]!r} has no value. Set its .value before exporting.")
        try:
            data, _, inverse_data = program.get_problem_data(_MatrixExtractor())
        except (cp.SolverError, cp.DCPError) as error:
            raise Unsupported("This form is not a linear or convex quadratic program, so it has no export.") from error
        sign = -1 if isinstance(program.objective, cp.Maximize) else 1
        column_count = len(data["q"])
        lower = np.full(column_count, -np.inf) if data["lower_bounds"] is None else data["lower_bounds"].copy()
        upper = np.full(column_count, np.inf) if data["upper_bounds"] is None else data["upper_bounds"].copy()
        binary_columns = np.array(data["bool_vars_idx"], dtype=np.intp)
        lower[binary_columns] = np.maximum(lower[binary_columns], 0)
        upper[binary_columns] = np.minimum(upper[binary_columns], 1)
        F, rhs = _extract_bounds(sparse.csr_array(data["F"]), data["G"], lower, upper)
        # Adding 0.0 turns -0.0 into 0.0.
        return cls(
            sense="minimize" if sign == 1 else "maximize",
            offset=sign * float(inverse_data[-1]["offset"]) + 0.0,
            P=sparse.csc_array(sign * (data["P"] + data["P"].T) / 2),
            q=sign * data["q"] + 0.0,
            A=sparse.csc_array(sparse.vstack([data["A"], F])),
            row_lower=np.concatenate([data["b"], np.full(len(rhs), -np.inf)]) + 0.0,
            row_upper=np.concatenate([data["b"], rhs]) + 0.0,
            lower=lower + 0.0,
            upper=upper + 0.0,
            integer=np.isin(np.arange(column_count), [*binary_columns, *data["int_vars_idx"]]),
            names=_build_column_names(program, data["param_prob"], column_count),
        )


def _extract_bounds(F: Matrix, rhs: Vector, lower: Vector, upper: Vector) -> tuple[Matrix, Vector]:
    """Merge each row ±xⱼ ≤ rhsᵢ of Fx ≤ rhs into `lower` or `upper`, in place. Return the other rows and their rhs."""
    F.eliminate_zeros()
    bound_rows = np.flatnonzero(np.diff(F.indptr) == 1)
    bound_rows = bound_rows[np.abs(F.data[F.indptr[bound_rows]]) == 1]
    columns = F.indices[F.indptr[bound_rows]]
    is_upper_bound = F.data[F.indptr[bound_rows]] > 0
    np.minimum.at(upper, columns[is_upper_bound], rhs[bound_rows[is_upper_bound]])
    np.maximum.at(lower, columns[~is_upper_bound], -rhs[bound_rows[~is_upper_bound]])
    other_rows = np.setdiff1d(np.arange(len(rhs)), bound_rows)
    return F[other_rows], rhs[other_rows]


def _build_column_names(program: cp.Problem, canonical_program: ParamConeProg, column_count: int) -> Array:
    """Return w_0, w_1, ... for the program's variables, and aux_k for those that cvxpy adds."""
    names = [f"aux_{column}" for column in range(column_count)]
    for variable in program.variables():
        first_column = canonical_program.var_id_to_col.get(variable.id)
        # A symmetric, diagonal or sparse variable has fewer columns than entries.
        if first_column is not None and canonical_program.id_to_var[variable.id].size == variable.size:
            # cvxpy flattens a matrix in column-major order.
            for offset, reversed_index in enumerate(np.ndindex(variable.shape[::-1])):
                names[first_column + offset] = "_".join([variable.name(), *map(str, reversed_index[::-1])])
    return np.array(deduplicate_names(names))
