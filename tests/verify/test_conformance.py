"""`conformance` passes correct solvers, detects injected bugs, and classifies failures."""

import importlib.util
import os
import sys
import time
from functools import partial
from unittest.mock import patch

import numpy as np
import pytest
import svmatlas as sa
import textbook
from hypothesis.configuration import set_hypothesis_home_dir, storage_directory
from scipy import sparse
from sklearn.datasets import load_breast_cancer
from sklearn.svm import SVC
from svmatlas.verify.conformance import judge_answer, large_problems
from svmatlas.verify.conformance.generation import generate_examples

SHORT_RUN = {"max_examples": 12}
SLOW_KINDS = ("many_rows", "slow_convergence", "changing_support")


def solve_alpha_and_b(problem):
    solution = sa.solve(problem, tol=1e-8)
    return {"alpha": solution.alpha, "b": solution.b}


@pytest.fixture(scope="module")
def default_examples():
    return list(generate_examples("soft_margin"))


def run_until_failure(solver, examples, **options):
    problems = [example.problem for example in examples]
    return sa.conformance(solver, problems=problems, max_examples=0, max_failures=1, **options)


def test_default_problems_cover_sizes_and_parameters(default_examples):
    problems = [example.problem for example in default_examples]
    polynomials = [problem.kernel for problem in problems if isinstance(problem.kernel, sa.Polynomial)]
    assert max(problem.X.shape[0] for problem in problems) > 512
    assert max(problem.X.shape[1] for problem in problems) > 64
    assert {problem.C for problem in problems} >= {10.0**exponent for exponent in range(-3, 6)} - {0.1}
    assert {kernel.degree for kernel in polynomials} == {1, 2, 3, 4, 5}
    assert {kernel.coef0 for kernel in polynomials} >= {0, 0.5, 1, 2}


def test_textbook_smo_passes():
    report = sa.conformance(textbook.smo, time_limit=600)
    report.check()
    assert report.counts["passed"] > 200


def test_scikit_learn_passes_despite_its_float32_cache(default_examples):
    def solve_with_sklearn(problem):
        kernel_name = {sa.Linear: "linear", sa.RBF: "rbf", sa.Polynomial: "poly"}[type(problem.kernel)]
        model = SVC(C=problem.C, kernel=kernel_name, tol=1e-9, max_iter=10**7, **vars(problem.kernel))
        model.fit(problem.X[problem.rows], problem.y[problem.rows], sample_weight=problem.weights.copy())
        alpha = np.zeros(len(problem.y))
        alpha[problem.rows[model.support_]] = np.abs(model.dual_coef_[0])
        return {"alpha": alpha, "b": model.intercept_[0]}

    run_until_failure(solve_with_sklearn, default_examples).check()


@pytest.mark.parametrize("bug", textbook.SMALL_BUGS)
def test_small_bug_is_detected_and_shrunk(bug, default_examples):
    solver = partial(textbook.smo, bug=bug)
    failure = run_until_failure(solver, [example for example in default_examples if example.is_small]).failures[0]
    assert failure.kind in ("wrong", "inaccurate") and len(failure.problem.X) <= 6
    printed = []
    exec(failure.code, {"solver": solver, "print": printed.append})
    assert printed == [failure.certificate] and not failure.certificate.ok
    assert sa.certify(failure.problem, **textbook.smo(failure.problem)).ok


@pytest.mark.parametrize("bug", textbook.SCALE_BUGS)
def test_scale_bug_is_detected(bug, default_examples):
    report = run_until_failure(partial(textbook.smo, bug=bug), default_examples, shrink=False)
    failure = report.failures[0]
    assert failure.kind in ("wrong", "inaccurate")
    assert sa.certify(failure.problem, **textbook.smo(failure.problem)).ok


@pytest.mark.parametrize(
    ("bug", "expected_shape", "expected_pattern"),
    [("trailing_features_dropped", (2, 17), "a feature count"), ("C_capped", (2, 1), "C ≥ 100000")],
)
def test_large_failure_is_shrunk_and_described(bug, expected_shape, expected_pattern, default_examples):
    problems = [example.problem for example in default_examples if example.kind not in SLOW_KINDS]
    report = sa.conformance(partial(textbook.smo, bug=bug), problems=problems, max_examples=0)
    assert report.failures[0].problem.X.shape == expected_shape
    assert expected_pattern in report.patterns[0] and report.patterns[0] in str(report)


def test_random_failures_have_no_pattern(default_examples):
    generator = np.random.default_rng(0)
    problems = [example.problem for example in default_examples[:90]]
    report = sa.conformance(
        lambda problem: {} if generator.random() < 0.1 else sa.solve(problem),
        problems=problems,
        max_examples=0,
        shrink=False,
    )
    assert report.counts["wrong"] > 3 and report.patterns == []


def test_user_problem_is_run_and_shrunk_to_the_threshold():
    def fail_above_40_rows(problem):
        return sa.solve(problem) if len(problem.y) <= 40 else {}

    X, y = load_breast_cancer(return_X_y=True)
    report = sa.conformance(fail_above_40_rows, problems=sa.SquaredHinge(X / X.max(axis=0), y), max_examples=0)
    assert report.name == "squared_hinge" and list(report.counts_by_kind) == ["user"]
    assert report.failures[0].problem.X.shape == (41, 1)


def test_search_continues_after_timeouts():
    calls = []

    def hang_four_times_then_crash(problem):
        calls.append(problem)
        if len(calls) <= 4:
            time.sleep(60)
        raise ValueError

    report = sa.conformance(hang_four_times_then_crash, time_limit=0.05, shrink=False, **SHORT_RUN)
    assert report.counts["timeout"] >= 4 and [failure.kind for failure in report.failures] == ["crashed", "timeout"]


def test_hypothesis_storage_is_not_created(tmp_path):
    directory = tmp_path / ".hypothesis"
    previous_directory = storage_directory().home_directory
    # hypothesis caches the constants of each newly imported local module.
    (tmp_path / "local_module.py").write_text("VALUE = 123456")
    specification = importlib.util.spec_from_file_location("local_module", tmp_path / "local_module.py")
    set_hypothesis_home_dir(directory)
    try:
        with patch.dict(sys.modules, local_module=importlib.util.module_from_spec(specification)):
            sa.conformance(lambda problem: {}, shrink=False, kinds="irregular", **SHORT_RUN)
        assert storage_directory().home_directory == directory and not directory.exists()
    finally:
        set_hypothesis_home_dir(previous_directory)


@pytest.mark.parametrize("name", ["soft_margin", "s3vm", "enclosing_sphere"])
@pytest.mark.parametrize(
    "keywords",
    [{"kernel": sa.Precomputed()}, {"kernel": sa.RBF(0.3), "C": 2.0}, {"sparse": True}, {"max_rows": 20}],
    ids=lambda keywords: "-".join(keywords),
)
def test_large_problems_keep_fixed_keywords(name, keywords):
    examples = list(generate_examples(name, max_examples=4, kinds=["large_C", "many_features"], **keywords))
    assert len(examples) == 4
    for _, problem in examples:
        assert problem.kernel == keywords.get("kernel", problem.kernel)
        assert problem.keywords["C"] == keywords.get("C", problem.C)
        assert problem.X.shape[0] <= keywords.get("max_rows", np.inf)
        assert sparse.issparse(problem.X) == ("sparse" in keywords)


@pytest.mark.parametrize("name", sa.catalogue)
def test_every_formulation_can_be_tested(name):
    report = sa.conformance(sa.solve, name, max_examples=36)
    report.check()
    assert set(large_problems.WELL_CONDITIONED) <= report.counts_by_kind.keys()
    assert not sa.conformance(lambda problem: {"status": "infeasible"}, name, shrink=False, max_examples=2).ok


def test_check_raises_with_the_report():
    def negate_b(problem):
        return solve_alpha_and_b(problem) | {"b": -solve_alpha_and_b(problem)["b"], "iterations": 3}

    with pytest.raises(AssertionError, match=r"(?s)NOT ok: negate_b.*Only b is off.*problem = sa.HardMargin"):
        sa.conformance(negate_b, "hard_margin", **SHORT_RUN).check()


def raise_unsupported(problem):
    raise NotImplementedError("no kernels")


@pytest.mark.parametrize(
    ("solver", "kind"),
    [
        (
            lambda problem: {
                "alpha": solve_alpha_and_b(problem)["alpha"] * (1 + 1e-5),
                "b": solve_alpha_and_b(problem)["b"],
            },
            "inaccurate",
        ),
        (lambda problem: solve_alpha_and_b(problem) | {"b": np.nan}, "wrong"),
        (lambda problem: {"alpha": [1] * 99, "b": 0}, "wrong"),
        (lambda problem: {}, "wrong"),
        (lambda problem: 1 / 0, "crashed"),
        (lambda problem: None, "crashed"),
        (lambda problem: time.sleep(60), "timeout"),
        (raise_unsupported, "unsupported"),
    ],
)
def test_outcomes_are_classified(solver, kind):
    report = sa.conformance(
        solver, "hard_margin", time_limit=0.02 if kind == "timeout" else 60, shrink=False, **SHORT_RUN
    )
    assert not report and [outcome for outcome, count in report.counts.items() if count] == [kind]
    assert kind in str(report)


@pytest.mark.parametrize("tol", [1e-6, 1e-2, 0.3, 1, 100])
@pytest.mark.parametrize("names", [("alpha", "b"), ("w", "b")])
def test_zeros_are_wrong_at_any_tol(names, tol):
    def return_zeros(problem):
        return {name: np.zeros(problem.X.shape[name == "w"]) if name != "b" else 0 for name in names}

    # With a small C, w = 0 is within 1% of the optimum.
    problem = sa.SoftMargin([[-1], [1]], [-1, 1], C=0.001)
    assert judge_answer(problem, return_zeros(problem), tol).kind == "wrong"
    report = sa.conformance(return_zeros, tol=tol, kernel=sa.Linear(), shrink=False, **SHORT_RUN)
    assert [failure.kind for failure in report.failures] == ["wrong"] and report.worst > 0.1


@pytest.mark.parametrize(
    ("b", "tol", "expected_kind"),
    [
        (0.002, 1e-6, "inaccurate"),
        (0.02, 1e-6, "wrong"),
        (0.02, 1e-2, "inaccurate"),
        (0.02, 0.1, "passed"),
        (0.2, 1e-2, "wrong"),
        (0.2, 0.1, "wrong"),
        (5, 100, "wrong"),
    ],
)
def test_gap_decides_between_inaccurate_and_wrong(b, tol, expected_kind):
    problem = sa.SoftMargin([[-1], [1]], [-1, 1])  # the gap is b / (b + 0.5)
    assert judge_answer(problem, {"alpha": [0.5, 0.5], "b": b}, tol).kind == expected_kind


def test_zeros_pass_where_they_are_optimal():
    problem = sa.SoftMargin([[1], [1]], [-1, 1])
    assert judge_answer(problem, {"w": [0], "b": 0}).kind == "passed"


def test_unsupported_problems_are_not_failures():
    report = sa.conformance(
        lambda p: solve_alpha_and_b(p) if p.kernel == sa.Linear() else raise_unsupported(p), max_examples=30
    )
    assert report.ok and report.counts["unsupported"] > 0


def test_a_primal_answer_needs_no_alpha():
    def solve_primal(problem, scale=1.0):
        solution = sa.solve(problem, tol=1e-9)
        return {"w": scale * solution.w, "b": solution.b}

    options = {"kernel": sa.Linear(), "shrink": False, **SHORT_RUN}
    assert sa.conformance(solve_primal, **options).ok
    assert not sa.conformance(partial(solve_primal, scale=1.1), **options).ok


def test_s3vm_needs_the_best_labelling():
    def label_all_positive(problem):
        labels = np.ones(len(problem.X_unlabeled), dtype=int)
        return solve_alpha_and_b(problem.labeled_as(labels)) | {"labels": labels}

    report = sa.conformance(label_all_positive, "s3vm", balance=None, shrink=False, max_examples=25)
    assert report.counts["wrong"] and report.counts["passed"]


def test_thorough_generates_class_weights():
    def ignore_class_weight(problem):
        return sa.solve(problem.replace(class_weight=None))

    assert not sa.conformance(ignore_class_weight, thorough=True, kinds="plain", shrink=False, max_examples=40).ok


def test_isolated_process_exit_is_a_crash():
    report = sa.conformance(lambda problem: os._exit(1), isolate=True, shrink=False, max_examples=1)
    assert "process died" in report.failures[0].reason


def test_isolated_hang_is_a_timeout():
    report = sa.conformance(lambda problem: time.sleep(60), isolate=True, time_limit=0.02, shrink=False, max_examples=1)
    assert report.counts["timeout"] == 1


def test_seed_determines_the_problems():
    def record_problems(seed):
        recorded = []
        sa.conformance(lambda problem: recorded.append(problem.X.tolist()), seed=seed, shrink=False, **SHORT_RUN)
        return recorded

    assert record_problems(1) == record_problems(1) != record_problems(2)


def test_invalid_argument_error_names_it():
    for arguments, pattern in [
        ({"name": "soft"}, "catalogue"),
        ({"max_examples": 0}, "max_examples"),
        ({"max_failures": 0}, "max_failures"),
        ({"problems": [1]}, "problem"),
        ({"kinds": "odd"}, "kinds"),
        ({"gamma": 1}, "gamma"),
    ]:
        with pytest.raises(sa.InvalidInput, match=pattern):
            sa.conformance(solve_alpha_and_b, **arguments)
