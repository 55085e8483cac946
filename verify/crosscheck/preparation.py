"""A second derivation of the rows, weights and labels, which a formulation's three statements share."""

import math
from collections import Counter
from collections.abc import Hashable, Mapping

from ...core.arrays import Array
from ...formulations import Formulation
from ...formulations.base.binary import TwoClass
from ...formulations.base.labeled import Labeled

WEIGHT_TOLERANCE = 1e-9  # relative; "balanced" factors are sums over all rows, taken in another order here


def find_preparation_conflict(problem: Formulation) -> str | None:
    """Recompute the prepared weights and labels from the arguments in plain Python, and describe any difference."""
    keywords = problem.keywords
    row_count = problem.X.shape[0]
    sample_weight = keywords.get("sample_weight")
    weights = [1.0] * row_count if sample_weight is None else sample_weight.tolist()
    if isinstance(problem, Labeled):
        labels = problem.y.tolist()
        factors = _compute_class_factors(keywords.get("class_weight"), labels, weights)
        weights = [weight * factors.get(label, 1.0) for weight, label in zip(weights, labels, strict=True)]

    prepared_weights = dict(zip(problem.rows.tolist(), problem.weights.tolist(), strict=True))
    for row, expected in enumerate(weights):
        prepared = prepared_weights.get(row, 0.0)
        if not math.isclose(prepared, expected, rel_tol=WEIGHT_TOLERANCE):
            return f"row {row} has weight {prepared:.9g}, but sample_weight and class_weight give {expected:.9g}"
    if not isinstance(problem, Labeled):
        return None
    return _find_label_conflict(problem, [labels[row] for row in prepared_weights])


def _compute_class_factors(
    class_weight: Mapping[Hashable, float] | str | None, labels: list[Hashable], weights: list[float]
) -> Mapping[Hashable, float]:
    if not isinstance(class_weight, str):
        return class_weight or {}
    totals: dict[Hashable, float] = Counter()  # type: ignore[assignment]
    for label, weight in zip(labels, weights, strict=True):
        if weight > 0:
            totals[label] += weight
    return {label: sum(totals.values()) / (len(totals) * total) for label, total in totals.items()}


def _find_label_conflict(problem: Labeled, labels: list[Hashable]) -> str | None:
    ranks = {label: rank for rank, label in enumerate(sorted(set(labels)))}  # type: ignore[type-var]
    comparisons: list[tuple[str, Array, list[int]]] = [("codes", problem.codes, [ranks[label] for label in labels])]
    if isinstance(problem, TwoClass):
        comparisons.append(("signs", problem.signs, [2 * ranks[label] - 1 for label in labels]))
    for name, prepared_values, expected_values in comparisons:
        for row, prepared, expected in zip(problem.rows, prepared_values, expected_values, strict=True):
            if prepared != expected:
                return f"row {row} has {prepared:g} in {name}, but its label gives {expected}"
    return None
