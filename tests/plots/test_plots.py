import io

import numpy as np
import pandas as pd
import pytest
import svmatlas as sa
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from samples import blobs, problem_of
from scipy import sparse
from sklearn.svm import SVR
from svmatlas import plots
from svmatlas.files.data.dataset import Layout
from svmatlas.files.scaling import Scaling
from svmatlas.learn.persistence.native import SavedModel


@pytest.fixture
def ax():
    return Figure().subplots()


def get_marker_positions(ax, label):
    [collection] = [part for part in ax.collections if part.get_label().startswith(label)]
    return np.array(collection.get_offsets())


def get_contours(ax):
    sets = [part for part in ax.collections if isinstance(part, ContourSet) and not part.filled]
    return {level: path.vertices for part in sets for level, path in zip(part.levels, part.get_paths(), strict=True)}


@pytest.mark.parametrize("feature_count", [1, 2, 5])
@pytest.mark.parametrize("name", sa.catalogue)
def test_every_formulation_draws_every_row(name, feature_count, ax):
    assert plots.picture(sa.solve(problem_of(name, sa.RBF(0.5), width=feature_count)), ax) is ax
    rows = [part for part in ax.collections if part.get_label().startswith(("3", "7", "9", "rows"))]
    assert sum(len(part.get_offsets()) for part in rows) == 24


@pytest.mark.parametrize("name", ["soft_margin", "nu_svm", "l1_svm"])
def test_contours_and_support_vectors_match_the_decision_function(name, ax):
    solution = sa.solve(problem_of(name))
    plots.boundary(solution, ax)
    margin = solution.variables.get("rho", 1.0)
    assert sorted(get_contours(ax)) == [-margin, 0, margin]
    for level, points in get_contours(ax).items():
        assert solution.decision_function(points) == pytest.approx(level, abs=1e-6)
    assert abs(solution.decision_function(get_marker_positions(ax, "free"))) == pytest.approx(margin, abs=1e-4)
    assert len(get_marker_positions(ax, "bounded")) == (solution.xi > 1e-4).sum() > 0


def test_only_essential_vectors_are_highlighted(ax):
    plots.boundary(sa.solve(sa.HardMargin([[0, 0], [2, -1], [2, 0], [2, 1]], [0, 1, 1, 1])), ax)
    assert get_marker_positions(ax, "essential").tolist() == [[0, 0]]


def test_wide_sparse_rows_are_projected_by_f(ax):
    X = sparse.random_array((60, 300), density=0.1, rng=0, format="csr")
    y = np.arange(60) % 2
    solution = sa.solve(sa.SoftMargin(X, y))
    plots.boundary(solution, ax)
    assert get_marker_positions(ax, "1")[:, 0] == pytest.approx(solution.decision_function(X)[y == 1])


def test_the_band_is_the_interval_of_b(ax):
    plots.bias_band(sa.solve(sa.SoftMargin([[-1, 0], [1, 0]], [0, 1], C=0.25)), ax)
    [band] = [part for part in ax.collections if isinstance(part, ContourSet) and part.filled]
    abscissas = band.get_paths()[0].vertices[:, 0]
    assert (abscissas.min(), abscissas.max()) == pytest.approx((-1, 1)) and "[-0.5, 0.5]" in ax.get_title("left")


def test_the_sphere_is_a_whole_circle(ax):
    plots.sphere(sa.solve(sa.EnclosingSphere([[0, 0], [4, 0], [1, 3]])), ax)
    assert np.hypot(*(get_contours(ax)[0] - [2, 1]).T) == pytest.approx(5**0.5, rel=1e-3)
    assert np.ptp(get_contours(ax)[0], axis=0) == pytest.approx(2 * 5**0.5, rel=1e-3)


def test_regions_take_an_estimator(ax):
    X, y = blobs(3, spread=2)
    estimator = sa.SVC(kernel="linear").fit(X, y)
    plots.regions(estimator, X, y, ax)
    assert get_marker_positions(ax, "misclassified").tolist() == X[estimator.predict(X) != y].tolist()


def test_gap_ends_at_the_certificate(ax):
    solution = sa.solve(problem_of("soft_margin"), "clarabel")
    assert plots.gap([solution], ax).lines[0].get_xydata()[-1].tolist() == [solution.seconds, solution.certificate.gap]


def test_path_shows_errors_and_bounds(ax):
    solution_path = sa.learn.path(problem_of("soft_margin"), C=[10, 0.1, 1], cv="loo")
    curves = {line.get_label(): line.get_ydata() for line in plots.path(solution_path, ax).lines}
    assert curves["cross-validated error"].tolist() == solution_path.scores.error_rates[[1, 2, 0]].tolist()
    assert (curves["support vectors"] >= curves["cross-validated error"]).all()


def test_labels_and_names_stay_text(ax):
    plots.picture(sa.solve(problem_of("soft_margin", labels=[r"$\oops{$", "_<b>"])), ax, names=["$ in", "a $^$"])
    ax.figure.savefig(svg := io.BytesIO(), format="svg")
    assert b"<b>" not in svg.getvalue()
    assert {r"\$\oops{\$", " _<b>"} <= {text.get_text() for text in ax.get_legend().texts}


def test_unsuitable_arguments_are_rejected(ax):
    with pytest.raises(sa.Unsupported, match="two-class"):
        plots.boundary(sa.solve(problem_of("msvm")), ax)
    with pytest.raises(sa.NoClassifier, match="infeasible"):
        plots.picture(sa.solve(sa.HardMargin([[0], [0]], [0, 1])), ax)
    with pytest.raises(sa.InvalidInput, match="what solve returns"):
        plots.picture(problem_of("msvm"), ax)


@pytest.mark.parametrize("feature_count", [1, 2, 5])
@pytest.mark.parametrize("name", sa.catalogue)
def test_a_saved_model_draws_every_row(name, feature_count, ax, tmp_path):
    problem = problem_of(name, sa.RBF(0.5), width=feature_count)
    sa.save(sa.solve(problem), tmp_path / "model.svm")
    y = problem.y if problem.task.requires_targets else None
    plots.picture(sa.load(tmp_path / "model.svm"), ax, X=problem.X, y=y)
    layers = [part for part in ax.collections if part.get_label().startswith(("3", "7", "9", "rows", "inl", "outl"))]
    assert sum(len(part.get_offsets()) for part in layers) == len(problem.X)


def test_a_saved_model_is_drawn_in_unscaled_coordinates_with_columns_matched_by_name(ax):
    X, y = blobs(spread=1.5)
    X *= [1, 50]
    scaling = Scaling.standardizing(X)
    solution = sa.solve(sa.SoftMargin(scaling(X), y))
    saved = SavedModel.from_fitted(solution, Layout(2, ("first", "second")), scaling)
    plots.picture(saved, ax, X=pd.DataFrame({"second": X[:, 1], "first": X[:, 0]}), y=y)
    assert ax.get_xlabel() == "first"
    assert solution.decision_function(scaling(get_contours(ax)[0])) == pytest.approx(0, abs=1e-6)
    assert get_marker_positions(ax, "misclassified").tolist() == X[saved.predict(X) != y].tolist()
    with pytest.raises(sa.InvalidInput, match="no training data"):
        plots.picture(saved, ax)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("estimator", "label"), [(sa.SVC(), "1"), (sa.SVDD(), "inliers"), (SVR(), "rows")])
def test_an_estimator_is_drawn_by_its_task(estimator, label, ax):
    X, y = blobs()
    frame = pd.DataFrame(X, columns=["first", "second"])
    plots.picture(estimator.fit(frame, y), ax, X=frame)
    assert len(get_marker_positions(ax, label)) > 0


@pytest.mark.parametrize("name", ["epsilon_svr", "nu_svr"])
def test_the_tube_is_epsilon_around_the_regression(name, ax):
    X = np.linspace(0, 3, 30)[:, None]
    solution = sa.solve(sa.catalogue[name](X, np.sin(X[:, 0]) + 0.2 * np.cos(40 * X[:, 0]), kernel=sa.RBF(1)))
    plots.picture(solution, ax)
    [tube] = [part for part in ax.collections if part.get_label().startswith("tube")]
    vertices = tube.get_paths()[0].vertices
    expected = solution.epsilon if name == "nu_svr" else 0.1
    assert abs(vertices[:, 1] - solution.predict(vertices[:, :1])) == pytest.approx(expected)
    assert get_marker_positions(ax, "support")[:, 0].tolist() == X[solution.support, 0].tolist()


def test_a_quantile_plot_reports_its_coverage(ax):
    X, _ = blobs(width=5, rows=100)
    solution = sa.solve(sa.QuantileRegression(X, np.sin(np.arange(100)), C=1e-3, quantile=0.8))
    plots.picture(solution, ax)
    assert ax.lines[0].get_label() == "f, quantile 0.8\n(80% of rows below)"
    assert get_marker_positions(ax, "rows")[:, 0] == pytest.approx(solution.predict(X))


def test_the_one_class_boundary_is_the_zero_level(ax):
    solution = sa.solve(sa.OneClass(blobs()[0], nu=0.3, kernel=sa.RBF(0.3)))
    plots.picture(solution, ax)
    assert solution.decision_function(get_contours(ax)[0]) == pytest.approx(0, abs=1e-4)
    assert len(get_marker_positions(ax, "bounded")) == (solution.xi > 1e-4).sum() > 0


def test_a_regression_path_shows_its_metric(ax):
    problem = problem_of("epsilon_svr")
    solution_path = sa.learn.path(problem, C=[0.1, 1], cv=3, metric="mae")
    curves = {line.get_label(): line.get_ydata() for line in plots.path(solution_path, ax).lines}
    expected = [abs(solution.predict(problem.X) - problem.y).mean() for solution in solution_path.solutions]
    assert curves["training MAE"] == pytest.approx(expected)
    assert curves["cross-validated MAE"] == pytest.approx(solution_path.scores.metric_values)


@pytest.mark.parametrize("kernel", [sa.Linear(), sa.RBF(0.5)], ids=repr)
def test_a_constrained_boundary_passes_through_its_constraint_point(kernel, ax):
    point = [[1.0, -1.0]]
    plots.picture(
        sa.solve(problem_of("soft_margin", kernel, constraints=[sa.DecisionConstraint(point, lb=0, ub=0)])), ax
    )
    assert np.hypot(*(get_contours(ax)[0] - point).T).min() < 0.05
