"""Runs scikit-learn's own test_svm.py and test_sparse.py with our five LIBSVM estimators in place of theirs.

python benchmarks/sklearn_suite.py [PYTEST_OPTIONS]

Only the cases that fit or construct one of the five classes are counted. Each failure is listed under its reason.
The exit code is 1 if a failure has no stated reason.
"""

import inspect
import re
import sys
from collections import defaultdict
from pathlib import Path

import pytest
import sklearn
import svmatlas as sa
from sklearn import svm

CLASS_NAMES = ("SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM")
CLASS_PATTERN = re.compile(rf"\b({'|'.join(CLASS_NAMES)})\b")
TEST_FILES = ("test_svm.py", "test_sparse.py")
UNEXPLAINED = "UNEXPLAINED"

# Reason -> (pattern of the case's name, pattern of its error). Both must match, so another error is unexplained.
EXPECTED_FAILURES = {
    "Message wording": [
        (r"test_negative_sample_weights_mask_all_samples", "Regex pattern did not match.*sample_weight is"),
        (r"test_negative_weights_svc_leave_just_one_label", "Regex pattern did not match.*sample_weight is"),
        (r"test_svc_nonfinite_params", "Regex pattern did not match.*rescale"),
    ],
    "Private state": [
        (r"test_gamma_scale", "no attribute '_gamma'"),
        (r"test_svc_raises_error_internal_representation", "no attribute '_n_support'"),
        (r"test_tweak_params", "Arrays are not equal"),
    ],
    "Deprecation warnings": [
        (r"test_probability_raises_futurewarning|test_svc_nusvc_probA_probB_deprecated", "DID NOT WARN.*FutureWarning"),
    ],
    "Kept: a negative sample_weight is rejected, where scikit-learn silently removes the row": [
        (r"test_negative_weights_svc_leave_two_labels|test_negative_weight_equal_coeffs", "sample_weight is negative"),
    ],
    "Kept: sparse rows work with a model trained on dense ones, and as a precomputed kernel": [
        (r"test_bad_input|test_sparse_precomputed", "DID NOT RAISE"),
    ],
    "Kept: max_iter counts LIBSVM's iterations, so it warns and names time_limit": [
        (r"test_libsvm_convergence_warnings|test_timeout", "DID NOT WARN.*max_iter=. is ignored"),
    ],
    'Kept: break_ties is valid with decision_function_shape="ovo", and predict always agrees with the class scores': [
        (r"test_svc_invalid_break_ties_param", "break_ties must be False"),
        (r"test_svc_ovr_tie_breaking", "assert not"),
    ],
    "Kept: a kernel function that returns the wrong shape fails in fit, before predict": [
        (r"test_svr_errors", "must return a 2 × 2 matrix"),
    ],
    "Kept: a regression needs a finite C, since an exact fit has no certificate": [
        (r"test_svm_with_infinite_C.*SVR", "C must be a positive, finite number"),
    ],
    "Kept: the certificate bounds the objective, and not the last digits of a multiplier": [
        (r"test_libsvm_parameters|test_precomputed", r"-0\.2499999999999999\d \(ACTUAL\), -0\.25 \(DESIRED\)"),
        (r"test_sparse_oneclasssvm.*linear", r"Max absolute difference among violations: [\d.]+e-(09|1\d)"),
    ],
}


class OutcomeRecorder:
    """A pytest plugin that selects the cases which use the five classes, and records their errors."""

    def __init__(self):
        self.errors = {}  # by case; None for a pass

    def pytest_collection_modifyitems(self, items):
        items[:] = [item for item in items if CLASS_PATTERN.search(inspect.getsource(item.function))]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item, call):
        report = yield
        if report.failed:
            self.errors[item.path.name, item.name] = " ".join(call.excinfo.exconly().split())
        elif report.when == "call" and report.passed:
            self.errors[item.path.name, item.name] = None
        return report


def find_reason(case_name, error):
    for reason, patterns in EXPECTED_FAILURES.items():
        if any(re.match(name, case_name) and re.search(message, error) for name, message in patterns):
            return reason
    return UNEXPLAINED


def main(pytest_options):
    for name in CLASS_NAMES:
        setattr(svm, name, getattr(sa, name))
    test_directory = Path(svm.__file__).parent / "tests"
    paths = [str(test_directory / name) for name in TEST_FILES]
    recorder = OutcomeRecorder()
    options = ["-p", "no:cacheprovider", "-p", "no:terminal", "-c", "/dev/null", "--rootdir", str(test_directory)]
    exit_code = pytest.main([*paths, *options, *pytest_options], plugins=[recorder])
    if exit_code not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
        sys.exit(f"pytest ended with {exit_code!r}.")

    failures_by_reason = defaultdict(list)
    for (file_name, case_name), error in recorder.errors.items():
        if error is not None:
            failures_by_reason[find_reason(case_name, error)].append((f"{file_name}::{case_name}", error))
    for reason, failures in sorted(failures_by_reason.items()):
        print(f"{reason} ({len(failures)})")
        for case, error in failures:
            print(f"  {case}: {error:.300}" if reason == UNEXPLAINED else f"  {case}")
    pass_count = list(recorder.errors.values()).count(None)
    print(f"\nscikit-learn {sklearn.__version__}: {pass_count} of {len(recorder.errors)} cases pass.")
    return int(UNEXPLAINED in failures_by_reason)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
