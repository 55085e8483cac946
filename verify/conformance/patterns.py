"""Find the properties that a solver's failed problems share and its passed problems lack."""

import math
from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...core.arrays import Array
from ...formulations import Formulation

MAX_CONDITIONS = 3
MAX_P_VALUE = 0.002  # of one condition; about 30 are tried
HARD_CODED_VALUES = (0, 1)  # what a solver that ignores a parameter is likely to use
VECTOR_WIDTHS = (2, 4, 8, 16)

type Properties = dict[str, float | str]  # a number by name, or the phrase for a category by its group's name


class Condition(NamedTuple):
    """A phrase that follows "have", and the passed problems for which it holds."""

    description: str
    is_satisfied: Array


def measure_properties(problem: Formulation) -> Properties:
    """Return the shape, the parameters and the special structure of `problem`."""
    row_count, feature_count = problem.X.shape
    kernel = problem.kernel
    properties: Properties = {"kernel": f"the {getattr(kernel, '__name__', type(kernel).__name__)} kernel"}
    properties["linearity"] = "a linear kernel" if problem.is_linear_kernel else "a non-linear kernel"
    properties |= {"a row count": row_count, "a feature count": feature_count}
    kernel_parameters = (
        {entry.name: getattr(kernel, entry.name) for entry in fields(kernel)} if is_dataclass(kernel) else {}
    )
    for name, value in (problem.keywords | kernel_parameters).items():
        if isinstance(value, bool | str):
            properties[name] = f"{name}={value!r}"
        elif isinstance(value, int | float):
            properties[name] = value
        elif name.endswith("_weight"):
            properties[name] = f"no {name}" if value is None else f"a {name}"
    if len(problem.rows) < row_count:
        properties["zero weight"] = "a row of weight 0"
    if not sparse.issparse(problem.X) and len(np.unique(problem.X, axis=0)) < row_count:
        properties["duplicates"] = "duplicate rows"
    for noun, count in (("row", row_count), ("feature", feature_count)):
        for width in VECTOR_WIDTHS:
            if count > width and count % width:
                properties[f"{noun} {width}"] = f"a {noun} count above {width} that is not a multiple of {width}"
    return properties


def describe_shared_properties(label: str, failed: Sequence[Properties], passed: Sequence[Properties]) -> str:
    """Return a sentence on what separates the `failed` problems from the `passed` ones, or "" if nothing does.

    Conditions that hold for every failed problem are added greedily, each excluding the most passed problems.
    A condition counts only if Fisher's exact test rules out chance.

    Parameters
    ----------
    label : str
        What the failures are called, in the plural.
    failed, passed : sequence of dict
        The result of `measure_properties` for each problem.
    """
    conditions = _list_shared_conditions(failed, passed)
    # hypothesis draws variants of one problem, which are not independent evidence.
    sample_size = len({frozenset(properties.items()) for properties in failed})
    is_remaining = np.ones(len(passed), dtype=bool)
    descriptions: list[str] = []
    while conditions and len(descriptions) < MAX_CONDITIONS:
        best = min(conditions, key=lambda condition: np.count_nonzero(condition.is_satisfied & is_remaining))
        count_before = np.count_nonzero(is_remaining)
        count_after = np.count_nonzero(best.is_satisfied & is_remaining)
        p_value = math.comb(count_after + sample_size, sample_size) / math.comb(count_before + sample_size, sample_size)
        if p_value > MAX_P_VALUE:
            break
        descriptions.append(best.description)
        is_remaining &= best.is_satisfied
    if not descriptions:
        return ""
    comparison = f"{np.count_nonzero(is_remaining)} of the {len(passed)} passed problems do"
    return f"All {len(failed)} {label} have {' and '.join(descriptions)}; {comparison}."


def _list_shared_conditions(failed: Sequence[Properties], passed: Sequence[Properties]) -> list[Condition]:
    conditions = []
    for name, first_value in failed[0].items():
        failed_values = [properties.get(name) for properties in failed]
        if isinstance(first_value, str):
            if set(failed_values) == {first_value}:
                conditions.append(Condition(first_value, np.array([p.get(name) == first_value for p in passed], bool)))
        elif None not in failed_values:
            failed_numbers = np.array(failed_values, dtype=float)
            numbers = np.array([properties.get(name) for properties in passed], dtype=float)  # NaN where absent
            conditions.append(Condition(f"{name} ≥ {failed_numbers.min():g}", numbers >= failed_numbers.min()))
            conditions.append(Condition(f"{name} ≤ {failed_numbers.max():g}", numbers <= failed_numbers.max()))
            for value in HARD_CODED_VALUES:
                if value not in failed_numbers:
                    conditions.append(Condition(f"{name} ≠ {value}", ~np.isnan(numbers) & (numbers != value)))
    return conditions
