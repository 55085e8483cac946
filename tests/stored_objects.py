"""One of each object that users store, and a JSON summary of what it must still hold after loading.

`python tests/stored_objects.py` writes the fixtures of the installed release to tests/models. They are never rewritten.
"""

import dataclasses
import json
import lzma
import math
import pickle
import warnings
from collections.abc import Mapping, Sequence
from fractions import Fraction
from pathlib import Path

import joblib
import numpy as np
import svmatlas as sa
from samples import blobs, problem_of
from scipy import sparse
from sklearn import svm
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from svmatlas import learn
from svmatlas.files import Layout, read_data
from svmatlas.files.scaling import Scaling
from svmatlas.learn import bounds
from svmatlas.learn.kernel_selection import radius_margin
from svmatlas.learn.persistence.native import SavedModel

FIXTURE_DIRECTORY = Path(__file__).parent / "models"
ESTIMATOR_NAMES = ("SVC", "NuSVC", "L1SVC", "RLPClassifier", "LPSVC", "MSVC", "S3VC", "SVDD")
X, y = blobs(spread=1.3)
X_MULTICLASS, Y_MULTICLASS = blobs(4, rows=32)


def compute_laplacian_kernel(A, B):
    return np.exp(-np.abs(A[:, None] - B[None]).sum(axis=2))


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class AnnotatedSoftMargin(sa.SoftMargin):
    annotation: str = dataclasses.field(default="", kw_only=True)


class AnnotatedSVC(sa.SVC):
    def fit(self, X, y):
        self._annotation = self.annotation_ = "fitted"
        return super().fit(X, y)


def omit_intercept(problem):
    return {"alpha": sa.solve(problem).alpha, "b": 0.0}


def build_estimators():
    partial_labels = np.append(y[:-3], [-1] * 3)
    estimators = {name: getattr(sa, name)().fit(X, partial_labels if name == "S3VC" else y) for name in ESTIMATOR_NAMES}
    multiclass = {
        "batched": sa.SVC(C=2),
        "batched_linear": sa.SVC(kernel="linear"),
        "batched_nu": sa.NuSVC(nu=0.4),
        "unbatched": sa.L1SVC(),
        "one_vs_rest": sa.SVC(kernel="poly", degree=2, multiclass="ovr"),
        "joint": sa.MSVC(),
        "pipeline": make_pipeline(StandardScaler(), sa.SVC()),
        "search": GridSearchCV(sa.SVC(), {"kernel": [sa.RBF(0.5), sa.Linear()]}, cv=2),
        "estimator_subclass": AnnotatedSVC(),
    }
    estimators |= {name: estimator.fit(X_MULTICLASS, Y_MULTICLASS) for name, estimator in multiclass.items()}
    if hasattr(sa, "SVR"):  # absent from 0.1.0 and 0.2.0, under which this module writes the fixtures
        estimators |= {name: getattr(sa, name)().fit(X, y) for name in ("SVR", "NuSVR", "QuantileSVR", "OneClassSVM")}
        estimators["calibrated"] = sa.SVC(probability=True).fit(X_MULTICLASS, Y_MULTICLASS)
        estimators["constrained"] = sa.SVC(constraints=[sa.DecisionConstraint(X[:2], lb=1)]).fit(X, y)
    return estimators | {
        "sparse": sa.SVC().fit(sparse.csr_array(X_MULTICLASS), Y_MULTICLASS),
        "precomputed": sa.SVC(kernel="precomputed").fit(X @ X.T, y),
        "callable_kernel": sa.SVC(kernel=compute_laplacian_kernel).fit(X, y),
        "linear_sphere": sa.SVDD(kernel="linear").fit(X),
        "unfitted": sa.SVC(C=3, class_weight={0: 2.0}),
    }


def build_solutions():
    problems = {name: problem_of(name) for name in sa.catalogue}
    problems |= {f"{name}_rbf": problem_of(name, sa.RBF(0.5)) for name in sa.catalogue}
    problems |= {
        "wide_sphere": sa.EnclosingSphere(X, C=0.2, kernel=sa.RBF(1e-3)),
        "weighted": sa.SoftMargin(X, y, C=3, sample_weight=np.arange(24) % 3, class_weight="balanced"),
        "polynomial": sa.SquaredHinge(X, y, kernel=sa.Polynomial(2, 0.3), fit_intercept=False),
        "sparse_rows": sa.SoftMargin(sparse.csr_array(X * (X > 0)), y, kernel=sa.RBF((0.5, 0.2))),
        "precomputed_float32": sa.SoftMargin((X @ X.T).astype(np.float32), y, kernel=sa.Precomputed()),
        "callable": sa.SoftMargin(X, y, kernel=compute_laplacian_kernel),
        "indefinite": sa.SoftMargin(X, y, kernel=sa.Sigmoid(0.5, -1), allow_indefinite=True),
        "infeasible": sa.HardMargin(X[[0, 0, 1]], [0, 1, 1]),
        "subclass": AnnotatedSoftMargin(X, y, C=2, annotation="kept"),
        "s3vm_costs": problem_of("s3vm", C=2, C_unlabeled=0.5, balance=(1, 3)),
        "constrained": sa.SoftMargin(
            X, y, constraints=[sa.WeightConstraint([1, 0], lb=0), sa.DecisionConstraint(X[:2] + 1, [1, -1], ub=0)]
        ),
    }
    return {f"solution_{name}": sa.solve(problem) for name, problem in problems.items()}


def build_results(directory):
    problem = sa.SoftMargin(X, y, kernel=sa.RBF(0.5))
    solution = sa.solve(problem)
    (directory / "rows.csv").write_text("u,v,label\n1,2,a\n3,4.5,b\n")
    dataset = read_data(directory / "rows.csv")
    (directory / "rows.csv").unlink()
    family = [sa.SoftMargin(X, y, kernel=sa.Polynomial(degree)) for degree in (1, 2)]
    return {
        "problem": problem,
        "model": solution.model,
        "certificate": solution.certificate,
        "kernels": [sa.Linear(), sa.RBF(2), sa.Polynomial(3), sa.Sigmoid(1, 2), sa.Logistic(3), sa.Precomputed()],
        "saved_model": SavedModel.from_fitted(solution, Layout(2, ("u", "v")), Scaling.standardizing(X)),
        "multiclass_fit": learn.fit_multiclass(sa.SoftMargin, X_MULTICLASS, Y_MULTICLASS, kernel=sa.RBF(0.5)),
        "dataset": dataset,
        "crosscheck": sa.crosscheck(sa.SoftMargin(X[:8], y[:8])),
        "uniqueness": sa.uniqueness(sa.SoftMargin([[-1], [1]], [-1, 1], C=0.25)),
        "uniqueness_rbf": sa.uniqueness(problem),
        "uniqueness_lp": sa.uniqueness(sa.L1SVM(X, y)),
        "proof": sa.prove(sa.SoftMargin([[-1], [1]], [-1, 1], C=0.25)),
        "proof_rbf": sa.prove(problem, solution),
        "audit": sa.audit(svm.SVC().fit(X_MULTICLASS, Y_MULTICLASS), X_MULTICLASS, Y_MULTICLASS),
        "conformance": sa.conformance(omit_intercept, "soft_margin", max_examples=3),
        "grid": learn.grid(problem, C=[0.1, 1], cv=2),
        "path": learn.path(problem, C=[0.1, 1], cv=2),
        "leave_one_out": sa.leave_one_out(solution),
        "leave_one_out_bounds": learn.leave_one_out_bounds(solution),
        "risk_bounds": learn.risk_bounds(solution),
        "bound": bounds.vc_bound(1000, 3),
        "structural_risk": learn.minimize_structural_risk(family),
        "radius_margin": radius_margin(sa.SquaredHinge(X, y, kernel=sa.RBF(0.5))),
        "kernel_selection": learn.select_kernel(sa.SquaredHinge(X, y, kernel=sa.RBF(0.5)), max_fits=3),
    }


def build_objects(directory):
    return build_estimators() | build_solutions() | build_results(directory)


def convert_to_json(value):
    """What `value` holds and predicts, as JSON data. Reading it fills the caches."""
    if isinstance(value, Fraction):
        return str(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if value is None or isinstance(value, str | int | float):
        return value
    if sparse.issparse(value):
        return value.toarray().tolist()
    if type(value) is dict:
        return {str(key): convert_to_json(item) for key, item in value.items()}
    if isinstance(value, Sequence):
        return [convert_to_json(item) for item in value]
    return summarize_object(value)


def summarize_object(value):
    """The public attributes of `value`, and its decision values, by name."""
    if isinstance(value, list):
        return {"repr": repr(value)}
    names = [name for name in PUBLIC_ATTRIBUTES if not callable(getattr(type(value), name, None))]
    if isinstance(value, sa.Solution):
        names = ["status", "solver", "form", "seconds", "history", "variables", "certificate", "witness", "problem"]
    summary = {name: convert_to_json(getattr(value, name)) for name in names if hasattr(value, name)}
    if isinstance(value, Mapping):
        summary["items"] = convert_to_json(dict(value))
    is_predictor = hasattr(value, "decision_function") and not isinstance(value, sa.Solution | sa.SVC)
    is_predictor |= isinstance(value, sa.SVC) and hasattr(value, "classes_")
    is_predictor |= isinstance(value, sa.Solution) and value.witness is None and value.problem.X.shape[1] != 1
    if is_predictor:
        kernel = getattr(getattr(value, "problem", value), "kernel", None)
        rows = X[:5] @ X.T if kernel in ("precomputed", sa.Precomputed()) else X[:5]
        summary["decision_function"] = convert_to_json(value.decision_function(rows))
        summary["predict"] = convert_to_json(value.predict(rows))
    return summary


PUBLIC_ATTRIBUTES = """
C C_unlabeled X X_unlabeled annotation annotation_ b_interval balance best_score_ bounds case center_ certificate
certificate_ certificates_ certified class_weight class_weight_ classes classes_ coef0 coef_ confidence converged counts
decision_values degree dimensions dual_coef_ error_rate error_rates error_rows errors essential failures feature_names
fit_intercept fold_error_rates gamma gap gradient history intercept_ kind lower machines n_iter_ n_support_ nu objective
offset_ ok p parameter parameters radius_ rate regularizer residuals rows sample_weight scores skipped solutions solver
stable status status_ support_ support_vectors_ tol training_error training_errors transduction_ unlabeled upper value
variables weights y
""".split()  # noqa: SIM905


def assert_json_matches(actual, expected, location):
    """`actual` may have more keys than `expected`, since classes gain attributes."""
    if isinstance(expected, dict):
        for key, item in expected.items():
            assert key in actual, f"{location}.{key} is missing"
            assert_json_matches(actual[key], item, f"{location}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), location
        for actual_item, item in zip(actual, expected, strict=True):
            assert_json_matches(actual_item, item, location)
    elif isinstance(expected, float):
        both_nan = math.isnan(actual) and math.isnan(expected)
        assert both_nan or math.isclose(actual, expected, rel_tol=1e-9, abs_tol=1e-9), location
    else:
        assert actual == expected, location


def assert_summary_matches(value, expected, name):
    assert_json_matches(summarize_object(value), expected, name)


def is_picklable(value):
    try:
        pickle.dumps(value)
    except pickle.PicklingError:
        return False
    return True


def write_fixtures(directory):
    objects = build_objects(directory)
    expected = {name: summarize_object(value) for name, value in objects.items()}
    for name in [name for name, value in objects.items() if not is_picklable(value)]:
        print(f"svmatlas {sa.__version__} cannot pickle {name}")
        del objects[name], expected[name]
    version = sa.__version__
    (directory / f"objects-{version}.pickle.xz").write_bytes(lzma.compress(pickle.dumps(objects)))
    (directory / f"objects-{version}.json.xz").write_bytes(lzma.compress(json.dumps(expected).encode()))
    joblib.dump(objects["search"], directory / f"search-{version}.joblib", compress=3)
    for name in (*ESTIMATOR_NAMES, "batched"):
        sa.save(objects[name], directory / f"{name.lower()}-{version}.svm")
    sa.save(sa.solve(sa.L1SVM(X, y, kernel=sa.Logistic(0.5))), directory / f"logistic-{version}.svm")


if __name__ == "__main__":
    import stored_objects

    warnings.simplefilter("ignore")
    stored_objects.write_fixtures(FIXTURE_DIRECTORY)
