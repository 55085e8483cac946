"""Class probabilities from decision values, by a sigmoid per class (Platt, 1999)."""

from dataclasses import dataclass

import numpy as np

from ...core.arrays import Array, Vector
from ...core.persistence.pickling import persistent


@persistent
@dataclass(frozen=True, eq=False)
class Calibration:
    """The probability of a class is proportional to 1 / (1 + exp(slope · score + intercept)).

    Parameters
    ----------
    slopes, intercepts : ndarray
        One per class. Two classes have one of each, for the larger class.
    """

    slopes: Vector
    intercepts: Vector

    def compute_probabilities(self, scores: Array) -> Array:
        """Return a column of probabilities per class, for the result `scores` of a `decision_function`."""
        logits = -(self.slopes * scores.reshape(len(scores), len(self.slopes)) + self.intercepts)
        if len(self.slopes) == 1:
            logits = np.hstack([-logits, logits])
        log_sigmoids = -np.logaddexp(0, -logits)
        return np.asarray(np.exp(log_sigmoids - np.logaddexp.reduce(log_sigmoids, axis=1, keepdims=True)))
