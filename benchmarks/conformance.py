"""The results of other solvers on the soft margin's conformance problems. Prints a Markdown table.

python benchmarks/conformance.py [--thorough] [--examples N] [--only NAME] [--failures]
"""

import argparse
import warnings
from functools import partial
from importlib import import_module
from importlib.metadata import PackageNotFoundError, version

import numpy as np
import svmatlas as sa
from svmatlas.verify.conformance.report import OUTCOMES


def get_sklearn_kernel_keywords(problem):
    """Return the kernel's name and arguments in scikit-learn's terms."""
    name = {sa.Linear: "linear", sa.RBF: "rbf", sa.Polynomial: "poly"}[type(problem.kernel)]
    return {"kernel": name, **vars(problem.kernel)}


def build_candidate(problem, support, coef, b):
    """Return α over the original rows, and b, from the support vectors' indices and coefficients."""
    alpha = np.zeros(len(problem.y))
    alpha[problem.rows[support]] = np.abs(coef)
    return {"alpha": alpha, "b": b}


def solve_with_sklearn(module, tol, problem):
    """Rows of weight 0 are dropped first, since scikit-learn's support_ would not count them."""
    if not problem.fit_intercept:
        raise NotImplementedError("SVC does not support fit_intercept=False.")
    model = import_module(module).SVC(C=problem.C, tol=tol, **get_sklearn_kernel_keywords(problem))
    with warnings.catch_warnings(action="ignore"):
        model.fit(problem.X[problem.rows], problem.y[problem.rows], sample_weight=problem.weights.copy())
    return build_candidate(problem, model.support_, model.dual_coef_[0], model.intercept_[0])


def solve_with_libsvm(tol, problem):
    from libsvm.svmutil import svm_train

    if not problem.fit_intercept or problem.sample_weight is not None:
        raise NotImplementedError("LIBSVM supports neither fit_intercept=False nor sample_weight.")
    kernel = {"degree": 3, "gamma": 1, "coef0": 0} | get_sklearn_kernel_keywords(problem)
    kernel["kernel"] = ["linear", "poly", "rbf"].index(kernel["kernel"])
    options = "-q -t {kernel} -d {degree} -g {gamma} -r {coef0} -c {} -e {}".format(problem.C, tol, **kernel)
    options += "".join(f" -w{label} {problem.weights[problem.y == label][0]}" for label in (-1, 1))
    model = svm_train(problem.y.tolist(), [dict(enumerate(row, 1)) for row in problem.X.tolist()], options)
    support = np.array(model.get_sv_indices(), dtype=int) - 1
    return build_candidate(problem, support, np.ravel(model.get_sv_coef()), -model.rho[0] * model.label[0])


def solve_with_backend_defaults(backend, problem):
    """Solve the cvxpy dual with the back end's default settings."""
    program = problem.dual()
    with warnings.catch_warnings(action="ignore"):
        program.solve(backend)
    if program.var_dict["alpha"].value is None:
        return {"status": program.status}
    b = next(problem.from_dual(program))["b"]  # undoes the centring of the rows
    return problem.expand_to_original_rows({"alpha": program.var_dict["alpha"].value, "b": b})


def solve_with_svmatlas(solver, problem):
    with warnings.catch_warnings(action="ignore"):
        return sa.solve(problem, solver)


def generate_solvers():
    """Yield (name, package, description of the settings, solver function)."""
    for tol in (1e-3, 1e-10):
        setting = f"tolerance {tol:g}" + " (default)" * (tol == 1e-3)
        yield "LIBSVM", "libsvm-official", setting, partial(solve_with_libsvm, tol)
        yield "scikit-learn", "scikit-learn", setting, partial(solve_with_sklearn, "sklearn.svm", tol)
        yield "scikit-learn-intelex", "scikit-learn-intelex", setting, partial(solve_with_sklearn, "sklearnex.svm", tol)
    for name, package, default in (("OSQP", "osqp", 1e-5), ("HiGHS", "highspy", 1e-7), ("Clarabel", "clarabel", 1e-8)):
        yield (
            name,
            package,
            f"dual, tolerance {default:g} (cvxpy's default)",
            partial(solve_with_backend_defaults, name.upper()),
        )
        yield name, package, "through `solve`", partial(solve_with_svmatlas, package.removesuffix("py"))
    yield "our SMO", "svmatlas", "certified gap 1e-06", partial(solve_with_svmatlas, "smo")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--thorough", action="store_true", help="add the options and ill-conditioned data")
    parser.add_argument("--examples", type=int, default=300)
    parser.add_argument("--only", default="", help="the solvers whose name contains this")
    parser.add_argument("--failures", action="store_true", help="shrink and print them")
    arguments = parser.parse_args()
    print("| Solver | Settings |", " | ".join(OUTCOMES), "| worst |\n|---|---|" + "--:|" * (len(OUTCOMES) + 1))
    for name, package, settings, solver in sorted(generate_solvers(), key=lambda row: row[0].lower()):
        if arguments.only.lower() not in name.lower():
            continue
        try:
            title = f"{name} {version(package)}"
        except PackageNotFoundError:
            continue
        options = {"max_examples": arguments.examples, "thorough": arguments.thorough, "shrink": arguments.failures}
        report = sa.conformance(solver, "soft_margin", isolate=True, **options)
        print(
            f"| {title} | {settings} |",
            *(f"{n} |" for n in report.counts.values()),
            f"{report.worst:.0e} |",
            flush=True,
        )
        if arguments.failures:
            print(*report.failures, sep="\n\n")


if __name__ == "__main__":
    main()
