"""The strategies give what their names promise."""

import numpy as np
import pytest
import scipy.sparse
import svmatlas as sa
from hypothesis import Phase, find, given, settings
from hypothesis import strategies as st
from svmatlas.verify.reproduce import source_of
from svmatlas.verify.strategies import problems

LINEAR = {"kernel": sa.Linear(), "sample_weight": None}


def is_separable(problem):
    return sa.solve(sa.HardMargin(problem.X, problem.y)).status == "optimal"


@pytest.mark.parametrize(
    ("kind", "holds"),
    [
        ("separable", is_separable),
        ("overlapping", lambda problem: not is_separable(problem)),
        ("duplicated", lambda problem: len(np.unique(problem.X, axis=0)) < len(problem.X)),
        ("rank_deficient", lambda problem: np.linalg.matrix_rank(problem.X - problem.X[0]) < problem.X.shape[1]),
        ("offset", lambda problem: problem.X.min() >= 7),
    ],
)
@given(st.data())
def test_kinds(kind, holds, data):
    assert holds(data.draw(problems("soft_margin", kind, C=1.0, **LINEAR)))


@pytest.mark.parametrize(("name", "case"), [("soft_margin", 1), ("soft_margin", 2), ("soft_margin", 3), ("nu_svm", 4)])
def test_each_uniqueness_case_is_reached(name, case):
    problem = find(
        problems(name, case=case), lambda _: True, settings=settings(max_examples=300, phases=[Phase.generate])
    )
    assert sa.uniqueness(problem).case == case


@pytest.mark.parametrize("name", ["soft_margin", "enclosing_sphere"])
def test_problems_shrink_to_a_few_small_integers(name):
    X = find(
        problems(name), lambda problem: problem.X.any(), settings=settings(phases=[Phase.generate, Phase.shrink])
    ).X
    assert X.size <= 3 and set(X.flat) <= {-1, 0, 1}


@given(st.booleans().flatmap(lambda sparse: problems(sparse=sparse)))
def test_the_source_rebuilds_the_problem(problem):
    rebuilt = eval(source_of(problem), {"sa": sa, "scipy": scipy})
    assert source_of(rebuilt) == source_of(problem) and (rebuilt.X != problem.X).sum() == 0
    assert np.array_equal(rebuilt.weights, problem.weights) and rebuilt.kernel == problem.kernel
    assert getattr(rebuilt, "C", None) == getattr(problem, "C", None)
