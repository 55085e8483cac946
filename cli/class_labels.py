"""Reject labels that are regression targets or identifiers, before a classifier is trained for each pair of them."""

import numpy as np

from ..core.arrays import Array
from ..core.errors import InvalidInput
from .terminal import print_notice

REGRESSION_FORMULATIONS = ("epsilon_svr", "nu_svr", "quantile_svr")

# Up to these counts of distinct labels, rare ones are no evidence against classes.
_FEW_INTEGER_LABELS = 10
_FEW_TEXT_LABELS = 20
_MAX_SINGLETON_FRACTION = 0.1  # of the distinct integer labels, those that occur in one row only
# Many small classes of unequal size, in a column that nothing marks as the label, are probably a measurement.
_SMALL_CLASS_SIZE = 10
_UNEQUAL_SIZE_RATIO = 3
_MAX_SINGLETON_WARNINGS = 3


def check_class_sizes(y: Array, description: str) -> None:
    """Reject a single class, in a message that starts with `description`, and warn of each class with one row."""
    labels, counts = np.unique(y, return_counts=True)
    if len(labels) == 1:
        raise InvalidInput(
            f"{description}. These are not classes: there is only one. "
            "If the label is in another column, name it with --target."
        )
    if len(labels) > 2 and len(y) > 2 * len(labels):
        for label in labels[counts == 1][:_MAX_SINGLETON_WARNINGS].tolist():
            print_notice(f"Warning: only one row has the label {label!r}. If that is a typo, correct it.")


def require_class_labels(y: Array, description: str, is_column_inferred: bool) -> None:
    """Raise `InvalidInput`, starting with `description`, if the distinct values of `y` are unlikely to be classes.

    `is_column_inferred` means that `y` is a table's last column, and neither --target nor its name marks it.
    """
    if reason := _find_evidence_against_classes(y, is_column_inferred):
        raise InvalidInput(
            f"{description}. These are probably not classes: {reason}. For regression, pass --formulation with one of "
            f"{', '.join(REGRESSION_FORMULATIONS)}. If the label is in another column, name it with --target. "
            "If each value is a class, pass --exact-labels."
        )


def _find_evidence_against_classes(y: Array, is_column_inferred: bool) -> str | None:
    labels, counts = np.unique(y, return_counts=True)
    if len(labels) > _FEW_TEXT_LABELS and 2 * len(labels) > len(y):
        return f"{len(y)} rows have {len(labels)} distinct values"
    if labels.dtype.kind not in "iuf":
        return None
    if len(labels) > 2 and (labels % 1).any():
        return "some are not integers"
    singleton_count = np.count_nonzero(counts == 1)
    if len(labels) > _FEW_INTEGER_LABELS and singleton_count > _MAX_SINGLETON_FRACTION * len(labels):
        return f"{singleton_count} of the values occur only once"
    has_many_small_classes = len(labels) > _FEW_TEXT_LABELS and counts.mean() < _SMALL_CLASS_SIZE
    if is_column_inferred and has_many_small_classes and counts.max() > _UNEQUAL_SIZE_RATIO * counts.min():
        return f"the last column has {len(labels)} distinct integers, in {counts.min()} to {counts.max()} rows each"
    return None
