"""Rebuild the problems of scikit-learn's LinearSVC, whose bias is the weight of a constant feature."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from ...core.arrays import Matrix
from ...core.errors import Unsupported
from ...core.validation import compute_class_factors, to_dense
from ...formulations import SoftMargin, SquaredHinge
from ...solvers.solve import solve_without_warning
from ..certify import certify_candidate
from ..diagnosis import REFERENCE_TIME_LIMIT
from .external_model import TrainingData
from .reconstruction import Subproblem
from .sklearn_reader import Estimator, require_feature_count
from .stopping_rules import LiblinearRule


def build_linear_subproblems(estimator: Estimator, data: TrainingData, notes: list[str]) -> Iterator[Subproblem]:
    """Yield the problem of each class against the rest, and append to `notes` the effect of the penalised bias."""
    if estimator.penalty != "l2" or estimator.multi_class != "ovr":
        raise Unsupported(
            'audit takes LinearSVC with penalty="l2" and multi_class="ovr"; the others are not in the catalogue.'
        )
    X, class_indices, weights = data
    coef = to_dense(estimator.coef_).astype(float)
    require_feature_count(X, coef.shape[1])
    classes = estimator.classes_
    is_binary = len(classes) == 2
    class_factors = np.ones(len(weights))
    if estimator.class_weight is not None:
        class_factors = compute_class_factors(estimator.class_weight, classes[class_indices], weights)
    formulation_class = SoftMargin if estimator.loss == "hinge" else SquaredHinge
    is_primal_solver_possible = estimator.loss != "hinge" and estimator.dual is not True
    points = _append_constant(X, estimator.intercept_scaling) if estimator.fit_intercept else X
    positive_classes = [1] if is_binary else range(len(classes))
    intercepts = np.resize(estimator.intercept_, len(coef))

    free_bias_objective = 0.0
    free_bias_optimum = 0.0
    for class_index, w, b in zip(positive_classes, coef, intercepts, strict=True):
        is_positive = class_indices == class_index
        # With more than two classes, LIBLINEAR applies only the positive class's weight.
        row_weights = weights * np.where(is_positive | is_binary, class_factors, 1)
        signs = np.where(is_positive, 1, -1)
        problem = formulation_class(points, signs, C=estimator.C, sample_weight=row_weights, fit_intercept=False)
        if estimator.fit_intercept:
            free_bias_problem = problem.replace(X=X, fit_intercept=True)
            free_bias_objective += certify_candidate(free_bias_problem, {"w": w, "b": float(b)}, tol=1.0).objective
            free_bias_optimum += solve_without_warning(free_bias_problem, time_limit=REFERENCE_TIME_LIMIT).objective
            w = np.append(w, b / estimator.intercept_scaling)
        title = "" if is_binary else f"class {classes[class_index]} against the rest"
        rule = LiblinearRule(points, signs, estimator.C * row_weights, is_primal_solver_possible)
        yield Subproblem(title, problem, {"w": w}, np.arange(len(weights)), rule)
    if estimator.fit_intercept:
        notes.append(
            f"LinearSVC penalises its bias, by ½(b/{estimator.intercept_scaling:g})², and is audited on that problem. "
            f"With a free bias, as in {formulation_class.name}, it would score {free_bias_objective:.7g} against an "
            f"optimum of {free_bias_optimum:.7g}."
        )


def _append_constant(X: Matrix, value: float) -> Matrix:
    column = np.full((X.shape[0], 1), float(value))
    return sparse.hstack([X, column], format="csr") if sparse.issparse(X) else np.hstack([X, column])
