"""Smaller problems of the same class that stand in for a large one: a sample, and a working set.

A working set keeps the rows whose multipliers are free at a known optimum. Rows at the same bound are merged into one
row: their centroid in feature space, with their total weight. Where the loss is linear on each such group, that leaves
the optimum unchanged (Park and Klabjan, 2016), and the formulation's own cvxpy forms apply as they are.
"""

from dataclasses import dataclass, fields

import numpy as np
from scipy import ndimage, sparse

from ...core.arrays import Array, Indices, Matrix, Variables, Vector, find_nonzero_rows
from ...core.kernels import Precomputed
from ...core.solution import Solution
from ...core.tasks import REGRESSION
from ...formulations import Formulation
from ...formulations.base.labeled import Labeled

SEED = 0
MAX_WORKING_SET_ROWS = 1000
NEIGHBOR_ROW_COUNT = 120  # rows at a bound that stay in the working set, as they are the closest to leaving it
MIN_GROUP_SIZE = 20  # fewer rows with equal multipliers are taken to be free
RATIO_DECIMALS = 9  # multipliers per unit of weight are equal if they agree to this many digits of the largest
DERIVED_VARIABLES = ("xi",)  # not constant within a group; the certificate recomputes them


def get_strata(problem: Formulation) -> Indices:
    """Return the class index of each active row, or zeros if `problem` has no classes."""
    return problem.codes if isinstance(problem, Labeled) else np.zeros(len(problem.rows), np.intp)


def select_rows(problem: Formulation, indices: Indices, weights: Vector | None, **changes: object) -> Formulation:
    """Return `problem` on the active rows `indices`.

    Parameters
    ----------
    problem : Formulation
        Each of its arguments that has an entry per row is indexed.
    indices : ndarray of int
        Positions in `problem.rows`.
    weights : ndarray or None
        The new rows' weights, class weights included. None keeps `sample_weight` and `class_weight`.
    **changes
        Other arguments to replace.
    """
    rows = problem.rows[indices]
    arguments: dict[str, object] = {}
    for entry in fields(problem):
        value = getattr(problem, entry.name) if entry.init else None
        if isinstance(value, np.ndarray) and value.shape[:1] == problem.X.shape[:1]:
            arguments[entry.name] = value[rows]
    arguments["X"] = problem.X[np.ix_(rows, rows)] if isinstance(problem.kernel, Precomputed) else problem.X[rows]
    if weights is not None:
        arguments["sample_weight"] = weights
        if "class_weight" in problem.keywords:
            arguments["class_weight"] = None
    return problem.replace(**arguments | changes)


def draw_sample(
    problem: Formulation, size: int, *, reweight: bool, required_rows: Indices | None = None
) -> Formulation:
    """Return `problem` on about `size` rows, equally many from each class.

    Parameters
    ----------
    problem : Formulation
        The whole problem.
    size : int
        The number of rows to draw.
    reweight : bool
        Scale the weights so that each class keeps its total, which keeps the strength of the regulariser.
    required_rows : ndarray of int, optional
        Original indices of rows to add, such as those of a Farkas certificate.
    """
    strata = get_strata(problem)
    stratum_count = strata.max() + 1
    order = np.random.default_rng(SEED).permutation(len(strata))
    is_drawn = np.isin(problem.rows, [] if required_rows is None else required_rows)
    for stratum in range(stratum_count):
        is_drawn[order[strata[order] == stratum][: max(size // stratum_count, 2)]] = True
    indices = np.flatnonzero(is_drawn)
    if not (reweight and "sample_weight" in problem.keywords):
        return select_rows(problem, indices, None)
    factors = np.bincount(strata, problem.weights) / np.bincount(strata[indices], problem.weights[indices])
    return select_rows(problem, indices, problem.weights[indices] * factors[strata[indices]])


@dataclass(frozen=True, eq=False)
class WorkingSet:
    """`problem` has a row for each row of `averaging`, which holds the fractions of the whole problem's active rows."""

    problem: Formulation
    averaging: sparse.csr_array

    def expand_variables(self, variables: Variables) -> Variables:
        """Return the whole problem's candidate: each group's multipliers are split in proportion to the weights."""
        return {
            name: self.averaging.T @ value if name in self.problem.row_variables else value
            for name, value in variables.items()
            if name not in DERIVED_VARIABLES
        }


def build_working_set(problem: Formulation, reference: Solution, *, merge_support: bool) -> WorkingSet | None:
    """Return the working set at the certified `reference`, or None if it is too large or rows have no weights.

    Unless `merge_support`, only rows whose multipliers are 0 are merged, which is valid for any convex loss.
    """
    if "sample_weight" not in problem.keywords:
        return None
    variables = problem.restrict_to_active_rows(reference.variables)
    groups = _group_equal_multipliers(problem, variables)
    is_kept = np.bincount(groups)[groups] < MIN_GROUP_SIZE
    is_support = np.zeros(len(groups), bool)
    is_support[find_nonzero_rows(variables["alpha"])] = True
    if not merge_support:
        is_kept |= is_support
    if is_kept.sum() + NEIGHBOR_ROW_COUNT > MAX_WORKING_SET_ROWS:
        return None
    is_kept[_find_neighbors(problem, reference, groups, is_kept)] = True
    keys = np.where(is_kept, np.arange(len(groups)), len(groups) + groups)
    _, first_rows, positions = np.unique(keys, return_index=True, return_inverse=True)
    if len(first_rows) > MAX_WORKING_SET_ROWS:
        return None

    weights = np.bincount(positions, problem.weights)
    # A group without loss is represented by its first row, so that kernel products cover only the support.
    fractions = np.where(is_support, problem.weights / weights[positions], 0.0)
    fractions[first_rows[~is_support[first_rows]]] = 1.0
    members = np.flatnonzero(fractions)
    averaging = sparse.csr_array((fractions[members], (positions[members], members)), (len(weights), len(groups)))
    changes: dict[str, object] = {}
    if problem.is_linear_kernel:
        changes["X"] = averaging @ problem.X[problem.rows]
    else:
        changes["X"] = _compute_centroid_gram(problem, averaging, first_rows, int(is_kept.sum()))
        changes["kernel"] = Precomputed()
    if problem.task is REGRESSION:
        changes["y"] = averaging @ _get_targets(problem)
    return WorkingSet(select_rows(problem, first_rows, weights, **changes), averaging)


def _get_targets(problem: Formulation) -> Vector:
    return np.asarray(vars(problem)["y"][problem.rows])


def _group_equal_multipliers(problem: Formulation, variables: Variables) -> Indices:
    """Return a group index for each active row. A group has one class, and equal variables per unit of weight."""
    columns: list[Array] = [get_strata(problem)]
    for name in problem.row_variables:
        if name in variables and name not in DERIVED_VARIABLES:
            ratios = variables[name].reshape(len(problem.rows), -1) / problem.weights[:, None]
            columns.append(np.round(ratios / (np.abs(ratios).max() or 1.0), RATIO_DECIMALS) + 0.0)
    return np.unique(np.column_stack(columns), axis=0, return_inverse=True)[1]


def _find_neighbors(problem: Formulation, reference: Solution, groups: Indices, is_kept: Array) -> Indices:
    """Return the rows outside `is_kept` whose output is closest to a kink of the loss, where a group's range ends."""
    outputs = problem.build_model(reference.variables).decision_function(problem.X[problem.rows])
    if outputs.ndim == 2:  # one output per class: take the margin over the best other class
        is_own_class = get_strata(problem)[:, None] == np.arange(outputs.shape[1])
        outputs = outputs[is_own_class] - np.where(is_own_class, -np.inf, outputs).max(axis=1)
    elif problem.task is REGRESSION:
        outputs = outputs - _get_targets(problem)
    group_indices = np.arange(groups.max() + 1)
    range_ends = [reduce(outputs, groups, group_indices) for reduce in (ndimage.minimum, ndimage.maximum)]
    kinks = np.sort(np.concatenate([*range_ends, [-np.inf, np.inf]]))
    above = np.searchsorted(kinks, outputs)
    distances = np.minimum(kinks[above] - outputs, outputs - kinks[above - 1])
    bound_rows = np.flatnonzero(~is_kept)
    return bound_rows[np.argsort(distances[bound_rows], kind="stable")[:NEIGHBOR_ROW_COUNT]]


def _compute_centroid_gram(
    problem: Formulation, averaging: sparse.csr_array, first_rows: Indices, kept_count: int
) -> Matrix:
    """Return A K Aᵀ for A = `averaging`, whose first `kept_count` rows select the single rows in `first_rows`."""
    space = problem.space
    members = np.unique(averaging.indices).astype(np.intp)
    kept_rows = first_rows[:kept_count]
    gram = np.empty((len(first_rows), len(first_rows)))
    gram[:kept_count, :kept_count] = space.compute_block(kept_rows)
    for position in range(kept_count, len(first_rows)):
        group = averaging[[position]]
        column = averaging[:, members] @ space.multiply_block(members, group.indices.astype(np.intp), group.data)
        gram[position] = gram[:, position] = column
    return np.asarray((gram + gram.T) / 2 + space.kernel_offset)
