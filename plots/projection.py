"""Projections of rows to plot coordinates, and a model's values on a grid of those coordinates."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import sparse

from ..core.arrays import Array, Matrix, Vector
from ..core.validation import to_dense
from .style import escape_text, get_class_color, get_class_marker

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MIN_GRID_SIZE = 40
MAX_GRID_SIZE = 240
MAX_GRID_OPERATIONS = 2e10  # each grid point may cost a pass over X
ENTRIES_PER_BLOCK = 4_000_000
MAX_EQUAL_ASPECT_RATIO = 4
PADDING_FRACTION = 0.1
TOTAL_MARKER_AREA = 4000
MARKER_AREA_RANGE = (3, 24)
MAX_VECTOR_MARKERS = 5000  # more are rasterised
MAX_DENSE_PCA_DIMENSION = 50
type RowFunction = Callable[[Matrix], Array]


class GridValues(NamedTuple):
    """`values[i, j]` is a function's value at (x[j], y[i])."""

    x: Vector
    y: Vector
    values: Array


def _evaluate_directly(function: RowFunction, coordinates: Array) -> Array:
    return function(coordinates)


@dataclass(frozen=True, eq=False)
class Projection:
    """A two-dimensional view of the rows.

    Attributes
    ----------
    points : ndarray of shape (row_count, 2)
        The plot coordinates of the rows.
    axis_labels : tuple of str
        The labels of the two axes.
    evaluate : callable
        Maps a function of feature rows, and plot coordinates, to that function's values there.
    is_input_space : bool
        Whether the plot coordinates are the features themselves.
    grid_size : int
        The number of grid points along each axis.
    """

    points: Array
    axis_labels: tuple[str, str]
    evaluate: Callable[[RowFunction, Array], Array] = _evaluate_directly
    is_input_space: bool = False
    grid_size: int = MAX_GRID_SIZE

    def evaluate_on_grid(self, ax: Axes, function: RowFunction, extra_points: Array | None = None) -> GridValues:
        """Set the limits of `ax` around the rows and `extra_points`, and evaluate `function` within those limits."""
        points = self.points if extra_points is None else np.vstack([self.points, extra_points])
        lower = points.min(axis=0)
        upper = points.max(axis=0)
        ranges = upper - lower
        has_equal_aspect = self.is_input_space and ranges.max() <= MAX_EQUAL_ASPECT_RATIO * ranges.min()
        padding = PADDING_FRACTION * (ranges.max() if has_equal_aspect else ranges)
        padding = np.where(ranges > 0, padding, 1 + 1e-3 * abs(lower))  # a constant coordinate still needs a range
        x, y = np.linspace(lower - padding, upper + padding, self.grid_size).T
        ax.set(xlim=x[[0, -1]], ylim=y[[0, -1]], xlabel=self.axis_labels[0], ylabel=self.axis_labels[1])
        if has_equal_aspect:
            ax.set_aspect("equal")
        coordinates = np.stack(np.meshgrid(x, y), axis=-1).reshape(-1, 2)
        return GridValues(x, y, self.evaluate(function, coordinates).reshape(self.grid_size, self.grid_size))

    @property
    def marker_area(self) -> float:
        """The area of a row's marker, which decreases with the number of rows."""
        return float(np.clip(TOTAL_MARKER_AREA / len(self.points), *MARKER_AREA_RANGE))

    def draw_rows(self, ax: Axes, rows: Array, label: str, code: int = 0, **style: Any) -> None:
        """Draw `rows`, which are indices or a mask, in the style of the class `code` updated by `style`."""
        points = self.points[rows]
        if not len(points):
            return
        defaults: dict[str, Any] = {
            "color": get_class_color(code),
            "marker": get_class_marker(code),
            "s": self.marker_area,
            "linewidths": 0,
            "zorder": 3,
            "rasterized": len(points) > MAX_VECTOR_MARKERS,
        }
        ax.scatter(points[:, 0], points[:, 1], label=escape_text(label), **(defaults | style))


def get_axis_labels(names: Sequence[str] | None, count: int) -> list[str]:
    """Return the labels of the first `count` features."""
    if names is None:
        return [f"feature {index + 1}" for index in range(count)]
    return [escape_text(name) for name in names[:count]]


def _compute_principal_components(X: Matrix, count: int) -> tuple[Array, Vector, Array]:
    """Return the rows' coordinates on the first `count` principal axes, the rows' mean, and those axes."""
    from sklearn.decomposition import PCA

    X = to_dense(X) if min(X.shape) <= MAX_DENSE_PCA_DIMENSION else X
    with np.errstate(invalid="ignore", divide="ignore"):  # constant data have zero variance
        pca = PCA(count, svd_solver="arpack" if sparse.issparse(X) else "auto", random_state=0)
        return pca.fit_transform(X), pca.mean_, pca.components_


def _project_identically(X: Matrix, names: Sequence[str] | None) -> Projection:
    x_label, y_label = get_axis_labels(names, 2)
    return Projection(to_dense(X), (x_label, y_label), is_input_space=True)


def project_by_scores(X: Matrix, function: RowFunction, names: Sequence[str] | None) -> Projection:
    """Plot two features directly. Otherwise put `function` on the x axis, so that its level sets are exact."""
    if X.shape[1] == 2:
        return _project_identically(X, names)
    if X.shape[1] == 1 or X.shape[0] == 1:
        ordinates = to_dense(X[:, [0]])
        y_label = get_axis_labels(names, 1)[0]
    else:
        ordinates = _compute_principal_components(X, 1)[0]
        y_label = "first principal component"
    points = np.column_stack([function(X), ordinates])
    return Projection(points, ("f(x)", y_label), lambda _, coordinates: coordinates[:, 0])


def project_by_features(X: Matrix, names: Sequence[str] | None) -> Projection:
    """Plot two features directly, one against the row index, or else the first two principal components."""
    row_count, feature_count = X.shape
    if feature_count == 2:
        return _project_identically(X, names)
    if feature_count == 1:
        points = np.column_stack([to_dense(X), np.arange(row_count)])
        labels = get_axis_labels(names, 1)[0], "row"
        return Projection(points, labels, lambda function, coordinates: function(coordinates[:, :1]))
    points, mean, directions = _compute_principal_components(X, 2)

    def evaluate_on_plane(function: RowFunction, coordinates: Array) -> Array:
        block_count = min(1 + len(coordinates) * feature_count // ENTRIES_PER_BLOCK, len(coordinates))
        return np.concatenate(
            [function(mean + block @ directions) for block in np.array_split(coordinates, block_count)]
        )

    grid_size = int(np.clip(np.sqrt(MAX_GRID_OPERATIONS / (row_count * feature_count)), MIN_GRID_SIZE, MAX_GRID_SIZE))
    labels = "first principal component", "second principal component"
    return Projection(points, labels, evaluate_on_plane, grid_size=grid_size)
