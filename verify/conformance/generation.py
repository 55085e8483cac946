"""The problems of a conformance run: small ones from hypothesis, interleaved with large seeded ones."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import cycle, islice
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import hypothesis
import numpy as np
from hypothesis import strategies as st
from hypothesis.configuration import set_hypothesis_home_dir, storage_directory

from ...core.errors import InvalidInput
from ...core.kernels import RBF, Linear, Polynomial, Precomputed
from ...formulations import Formulation
from ...solvers.solve import solve_without_warning
from .. import strategies
from ..reproduce import source_of
from . import large_problems

DEFAULT_EXAMPLE_COUNT = 300
EXAMPLES_PER_LARGE_PROBLEM = 3
MAX_SMALL_EFFECTIVE_COST = 50.0  # of a formulation that can be degenerate, such as nu_svm
MAX_LARGE_EFFECTIVE_COST = 6.0
MAX_DRAW_ATTEMPTS = 20  # for one large problem that is valid and has an optimum
MIN_COMPLEMENTARITY_MARGIN = 1e-4  # SMO's iteration count grows with the effective cost divided by this distance
ON_MARGIN_DISTANCE = 1e-8
REFERENCE_TOL = 1e-10
LABEL_NOISE_DECAY = 0.7  # after each rejected draw, since overlapping classes cause degeneracy
FEASIBILITY_TIME_LIMIT = 5.0  # seconds

# Without `thorough`, the small problems use only what every solver of a formulation must support.
_DEFAULT_KEYWORDS: Mapping[str, object] = {
    "kernel": st.sampled_from([Linear(), Linear(), Linear(), RBF(1), RBF(0.25), Polynomial(2, 0.125)]),
    "C": st.sampled_from([1.0, 2.0, 0.5, 0.125, 10.0, 0.03125]),
    "class_weight": None,
    "fit_intercept": True,
}


class Example(NamedTuple):
    """A problem, and the kind of data that it was drawn from."""

    kind: str
    problem: Formulation

    @property
    def is_small(self) -> bool:
        """Whether the problem comes from `strategies.problems`."""
        return self.kind in strategies.KINDS


def generate_examples(
    formulation: strategies.Entry,
    seed: int = 0,
    max_examples: int = DEFAULT_EXAMPLE_COUNT,
    kinds: str | Iterable[str] | None = None,
    thorough: bool = False,
    **keywords: Any,
) -> Iterator[Example]:
    """Yield at most `max_examples` distinct problems. The parameters are those of `conformance`."""
    formulation_class = strategies.get_formulation_class(formulation)
    small_kinds, large_kinds = _select_kinds(kinds, thorough)
    if keywords.get("case") is not None and small_kinds:
        large_kinds = []  # the case of a large problem is not controlled
    large_count = max_examples // EXAMPLES_PER_LARGE_PROBLEM if small_kinds else max_examples
    large_count = large_count if large_kinds else 0

    defaults = strategies.get_constructor_defaults(formulation_class)
    # A keyword that is infinite by default is the formulation's main case, so it keeps its full range.
    restricted = {name: value for name, value in _DEFAULT_KEYWORDS.items() if defaults.get(name, np.inf) != np.inf}
    small_keywords = keywords if thorough else restricted | keywords
    draw_count = max_examples - large_count if small_kinds else max_examples
    small_examples = _draw_small_examples(formulation_class, small_kinds or ["plain"], small_keywords, seed, draw_count)

    templates = [example.problem for example in small_examples]
    large_examples = _generate_large_examples(templates, large_kinds, large_count, keywords, seed, thorough)
    if not thorough:
        rounded_examples = map(_round_irregular_features, small_examples)
        small_examples = [
            example
            for example in rounded_examples
            if not _is_nearly_degenerate(example.problem, MAX_SMALL_EFFECTIVE_COST)
        ]
    for index, example in enumerate(small_examples if small_kinds else [], start=1):
        yield example
        if index % (EXAMPLES_PER_LARGE_PROBLEM - 1) == 0:
            yield from islice(large_examples, 1)
    yield from large_examples


def has_optimum(problem: Formulation) -> bool:
    """Return False if `problem` is provably infeasible or unbounded. Only a hard problem is solved."""
    if problem.is_hard:
        return solve_without_warning(problem, time_limit=FEASIBILITY_TIME_LIMIT).witness is None
    return problem.detect_infeasibility() is None


def _is_nearly_degenerate(problem: Formulation, max_effective_cost: float) -> bool:
    """Return whether the optimal w is 0 or nearly so, where no stopping tolerance bounds the relative gap."""
    if "degenerate" not in problem.get_variable_shapes():
        return False
    solution = solve_without_warning(problem, time_limit=FEASIBILITY_TIME_LIMIT)
    if solution.witness is not None:
        return False
    if solution.degenerate or solution.status != "optimal":
        return True
    equivalent_cost = solution.variables["alpha"].max() / abs(problem.get_model_scale(solution.variables))
    return bool(equivalent_cost * large_problems.compute_mean_diagonal(problem.kernel, problem.X) > max_effective_cost)


def _is_well_conditioned(problem: Formulation) -> bool:
    """Return whether a correct SMO solves the large `problem` to a small gap in a moderate number of iterations."""
    if _is_nearly_degenerate(problem, MAX_LARGE_EFFECTIVE_COST):
        return False
    return _compute_complementarity_margin(problem) >= MIN_COMPLEMENTARITY_MARGIN


def _compute_complementarity_margin(problem: Formulation) -> float:
    """Return the smallest non-zero ||f| − 1| at the optimum of a linear hinge problem, or 1 for any other problem."""
    if not (problem.is_linear_kernel and problem.margin_loss and problem.margin_loss.is_hinge):
        return 1.0
    solution = solve_without_warning(problem, tol=REFERENCE_TOL, time_limit=FEASIBILITY_TIME_LIMIT)
    if solution.status != "optimal":
        return 1.0
    distances = np.abs(np.abs(solution.decision_function(problem.X[problem.rows])) - 1)
    return float(distances[distances > ON_MARGIN_DISTANCE].min(initial=1.0))


def _select_kinds(kinds: str | Iterable[str] | None, thorough: bool) -> tuple[list[str], list[str]]:
    """Return the kinds of small problems and the kinds of large problems."""
    all_kinds = (*strategies.KINDS, *large_problems.RECIPES)
    if kinds is None:
        kinds = all_kinds if thorough else (*strategies.WELL_CONDITIONED, *large_problems.WELL_CONDITIONED)
    kinds = [kinds] if isinstance(kinds, str) else list(kinds)
    if not kinds or set(kinds) - set(all_kinds):
        raise InvalidInput(f"kinds must be among {', '.join(all_kinds)}, not {kinds}.")
    small_kinds = [kind for kind in kinds if kind in strategies.KINDS]
    return small_kinds, [kind for kind in kinds if kind not in small_kinds]


@contextmanager
def _use_temporary_storage() -> Iterator[None]:
    """Redirect the caches that hypothesis writes to `.hypothesis/` even without a database."""
    previous_directory = storage_directory(intent_to_write=False).home_directory
    with TemporaryDirectory() as directory:
        set_hypothesis_home_dir(directory)
        try:
            yield
        finally:
            set_hypothesis_home_dir(previous_directory)


def _draw_small_examples(
    formulation_class: type[Formulation], kinds: list[str], keywords: Mapping[str, Any], seed: int, count: int
) -> list[Example]:
    examples: dict[str, Example] = {}
    by_kind = {kind: strategies.problems(formulation_class, kind, **keywords) for kind in kinds}
    if not count:
        return []

    @hypothesis.seed(seed)
    @hypothesis.settings(
        hypothesis.settings.get_profile("default"),
        max_examples=count,
        phases=[hypothesis.Phase.generate],
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
        database=None,
        deadline=None,
    )
    @hypothesis.given(st.one_of([st.builds(Example, st.just(kind), by_kind[kind]) for kind in kinds]))
    def collect_example(example: Example) -> None:
        examples.setdefault(source_of(example.problem), example)

    try:
        with _use_temporary_storage():
            collect_example()
    except hypothesis.errors.Unsatisfiable:
        raise InvalidInput("No problem with an optimum has these kinds and keywords; fix fewer of them.") from None
    return list(examples.values())


def _round_irregular_features(example: Example) -> Example:
    """Round real-valued features as in the large problems, so that a float32 kernel cache is not a failure."""
    problem = example.problem
    if example.kind != "irregular" or isinstance(problem.kernel, Precomputed):
        return example
    resolution = large_problems.FEATURE_RESOLUTION
    return Example(example.kind, problem.replace(X=np.rint(problem.X / resolution) * resolution))


def _generate_large_examples(
    templates: list[Formulation], kinds: list[str], count: int, keywords: Mapping[str, Any], seed: int, thorough: bool
) -> Iterator[Example]:
    generator = np.random.default_rng(abs(seed))
    for index, kind in enumerate(islice(cycle(kinds), count)):
        recipe = large_problems.RECIPES[kind]
        recipe = replace(
            recipe,
            row_counts=_limit_bounds(recipe.row_counts, keywords.get("max_rows")),
            feature_counts=_limit_bounds(recipe.feature_counts, keywords.get("max_features")),
        )
        for _ in range(MAX_DRAW_ATTEMPTS):
            template = templates[generator.integers(len(templates))]
            with suppress(InvalidInput):  # such as a class whose rows all have weight 0
                problem = large_problems.build_large_problem(template, recipe, index // len(kinds), generator, keywords)
                if has_optimum(problem) and (thorough or _is_well_conditioned(problem)):
                    yield Example(kind, problem)
                    break
                recipe = replace(recipe, label_noise=LABEL_NOISE_DECAY * recipe.label_noise)


def _limit_bounds(bounds: tuple[int, int], limit: int | None) -> tuple[int, int]:
    return bounds if limit is None else (min(bounds[0], limit), min(bounds[1], limit))
