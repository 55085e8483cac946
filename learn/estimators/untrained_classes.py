"""Outputs for the classes of weight 0, which stay in `classes_` although the model is not trained on them."""

import numpy as np

from ...core.arrays import Array


def expand_class_scores(scores: Array, is_trained: Array) -> Array:
    """Return a column per class. An untrained class gets a negative score that is below all the others."""
    trained_scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    lowest_scores = trained_scores.min(axis=1, initial=0.0, keepdims=True) - 1
    expanded = np.repeat(lowest_scores, len(is_trained), axis=1)
    expanded[:, is_trained] = trained_scores
    return expanded


def expand_pair_outputs(outputs: Array, is_trained: Array) -> Array:
    """Return a column per class pair. A trained class wins against an untrained one with the constant margin 1."""
    first_class, second_class = np.triu_indices(len(is_trained), 1)
    constants = is_trained[first_class].astype(float) - is_trained[second_class]
    expanded = np.tile(constants, (len(outputs), 1))
    # The output of two classes is positive for the second, and that of a class pair for the first.
    expanded[:, is_trained[first_class] & is_trained[second_class]] = (
        -outputs[:, None] if outputs.ndim == 1 else outputs
    )
    return expanded
