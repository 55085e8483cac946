"""The geometry of planted optima: choose the optimum first, then rows and costs that meet its KKT conditions."""

from dataclasses import dataclass, replace

import numpy as np

from ...core.arrays import Array, Variables, Vector


@dataclass(frozen=True, eq=False)
class PlantingSeed:
    """The free choices in a planted problem.

    Parameters
    ----------
    points : ndarray of shape (row_count, feature_count)
        The planted problem has a row near each.
    levels : ndarray of shape (row_count,)
        A row of level 1 is on the boundary, one above 1 is inactive, and one below 1 is violated.
    signs : ndarray of shape (row_count,)
        The labels, −1 or +1.
    alpha : ndarray of shape (row_count,)
        The multipliers, up to a common factor; 0 where the level exceeds 1.
    shift : ndarray of shape (feature_count,)
        A translation of the whole problem.
    """

    points: Array
    levels: Vector
    signs: Vector
    alpha: Vector
    shift: Vector


@dataclass(frozen=True, eq=False)
class PlantedHyperplane:
    """Rows `X` with labels `signs`, at which y·(w·x + b) = `margins`, yᵀα = 0 and Σ αyx = w."""

    X: Array
    signs: Vector
    margins: Vector
    alpha: Vector
    w: Vector
    b: float

    @property
    def costs(self) -> Vector:
        """Hinge costs for which α is optimal: equal to α on the violated rows, and above α on the others."""
        return np.where(self.margins < 1, self.alpha, self.alpha + 1)

    @property
    def variables(self) -> Variables:
        """The optimum by variable name."""
        return {"w": self.w, "b": self.b, "alpha": self.alpha}

    def append_row(self, x: Vector, sign: int, margin: float, alpha: float) -> PlantedHyperplane:
        """Return a copy with one more row `x`, of label `sign`, with this `margin` and the multiplier `alpha`."""
        return replace(
            self,
            X=np.vstack([self.X, x]),
            signs=np.append(self.signs, sign),
            margins=np.append(self.margins, margin),
            alpha=np.append(self.alpha, alpha),
        )


def plant_hyperplane(seed: PlantingSeed, support_margin: float = 1.0) -> PlantedHyperplane:
    """Plant w on the first axis, where ½‖w‖² and ‖w‖₁ have a common gradient. A row's level is its y·f(x).

    Parameters
    ----------
    seed : PlantingSeed
        The free choices.
    support_margin : float
        The margin of the rows of level 1. A smooth loss needs a value below 1, since it has α = 0 at 1.
    """
    feature_count = len(seed.shift)
    # Two more rows bring yᵀα to 0 and Σ α·margin above 0; the first also cancels the other axes in Σ αyx.
    imbalance = np.maximum(0, np.array([-1, 1]) * (seed.signs @ seed.alpha))
    balancing_alpha = 1 + np.abs(seed.alpha * seed.levels).sum() / support_margin + imbalance
    alpha = np.append(balancing_alpha, seed.alpha)
    signs = np.append([1, -1], seed.signs)
    margins = np.append([support_margin] * 2, np.where(seed.levels == 1, support_margin, seed.levels))
    X = np.vstack([np.zeros((2, feature_count)), seed.points])
    X[0] = -(alpha * signs) @ X / alpha[0]
    X[:, 0] = signs * margins
    w = np.eye(feature_count)[0]
    return PlantedHyperplane(X + seed.shift, signs, margins, alpha / (alpha @ margins), w, -float(seed.shift[0]))
