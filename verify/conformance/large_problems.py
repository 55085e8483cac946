"""Seeded problems with hundreds of rows, dozens of features and extreme parameters, for any formulation.

Multiplying C by s and dividing the kernel by s gives an equivalent problem, so the conditioning depends on the
*effective cost* C·mean k(x, x). Each recipe bounds that product and reaches an extreme C by scaling the kernel. A
correct solver then needs no tighter stopping tolerance. Features and kernel parameters have few significant bits, so
that a float32 kernel cache, such as LIBSVM's, does not make a low-rank Gram matrix indefinite.
"""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ...core.arrays import Array, Indices
from ...core.kernels import RBF, Kernel, Linear, Polynomial, Precomputed
from ...core.tasks import CLASSIFICATION, REGRESSION
from ...formulations import Formulation

CLASS_LABELS = np.array([-1, 1, 2])
WEIGHT_VALUES = (1.0, 1.0, 2.0, 0.5, 3.0, 0.0)
WEIGHTED_FRACTION = 0.25  # of the problems
SORTED_FRACTION = 0.25  # of the problems, whose rows are ordered by label
TARGET_DECIMALS = 3
FEATURE_RESOLUTION = 1 / 8  # features are multiples of it, before scaling
PARAMETER_BITS = 3  # significant bits of gamma and coef0
INTEGER_SCALE = 3.0  # the standard deviation of integer features
HARD_CLASS_SEPARATION = 1.0  # added along each class's direction, in standard deviations
NOVELTY_OFFSET = 1.0  # added to non-zero features without targets, so that the origin is outside the data
MAX_UNSCALED_COST = 4.0  # the effective cost for a kernel that cannot be scaled, such as RBF


@dataclass(frozen=True)
class Recipe:
    """The distribution of one kind of problem. A pair of bounds is sampled log-uniformly.

    Parameters
    ----------
    row_counts, feature_counts : tuple of int
        The bounds of the shape of X.
    effective_costs : tuple of float
        The bounds of C·mean k(x, x).
    costs : tuple of float
        The values of C, used in turn. If empty, C is the effective cost divided by mean k(x, x).
    kernels : tuple of type
        The kernel classes to draw from.
    relative_gammas : tuple of float
        The bounds of gamma times the mean squared norm of a row.
    label_noise : float
        The probability that a row gets a random class.
    minority_fraction : float
        The fraction of rows in the first of two classes.
    density : float
        The fraction of non-zero features.
    duplicate_fraction : float
        The fraction of rows that copy another row's features and keep their own target. The multipliers of a
        conflicting pair cancel, so C can be large for any kernel of full rank.
    is_integer : bool
        Features are small integers, which bounds how close two distinct rows can be.
    scales_kernel : bool
        If False, `costs` applies to the kernel as drawn and `effective_costs` is ignored.
    is_nearly_separable : bool
        Classes are separated, except for two rows at the origin. Their loss bounds the relative error, so a linear
        kernel is not scaled, and the other multipliers are orders of magnitude below C.
    """

    row_counts: tuple[int, int] = (13, 130)
    feature_counts: tuple[int, int] = (2, 16)
    effective_costs: tuple[float, float] = (0.5, 4.0)
    costs: tuple[float, ...] = ()
    kernels: tuple[type, ...] = (Linear, RBF, Polynomial)
    relative_gammas: tuple[float, float] = (0.4, 3.0)
    label_noise: float = 0.3
    minority_fraction: float = 0.5
    density: float = 1.0
    duplicate_fraction: float = 0.0
    is_integer: bool = False
    scales_kernel: bool = True
    is_nearly_separable: bool = False


RECIPES: Mapping[str, Recipe] = {
    "many_rows": Recipe(row_counts=(300, 700), effective_costs=(0.5, 3.0), label_noise=0.6),
    "many_features": Recipe(feature_counts=(17, 100)),
    "large_C": Recipe(costs=(1e5, 1e3, 1e4, 1e2), kernels=(Linear, Polynomial)),
    "kernel_parameters": Recipe(kernels=(Polynomial, Polynomial, RBF)),
    "slow_convergence": Recipe((20, 40), (1, 1), (3000.0, 5000.0), kernels=(Linear,), label_noise=0.8, is_integer=True),
    "tiny_multipliers": Recipe(costs=(1e-8, 1e-6, 1e-7), kernels=(Linear, Polynomial)),
    "changing_support": Recipe((70, 200), (4, 12), (10.0, 30.0), kernels=(Linear,), is_integer=True),
    "small_C": Recipe(effective_costs=(0.001, 2.0), costs=(1e-3, 1e-2)),
    "imbalanced": Recipe(row_counts=(40, 300), label_noise=0.02, minority_fraction=0.1),
    "mostly_zero": Recipe(feature_counts=(8, 70), density=0.15),
    "conflicting_duplicates": Recipe(
        (40, 100),
        (12, 24),
        costs=(1e3, 30.0, 1e4),
        kernels=(RBF,),
        relative_gammas=(1.0, 3.0),
        label_noise=1.0,
        duplicate_fraction=0.45,
        scales_kernel=False,
    ),
    "nearly_separable": Recipe(costs=(1e5, 1e3, 1e4), kernels=(Linear,), is_nearly_separable=True),
    "unscaled_C": Recipe(costs=(1e5, 1e3, 1e4, 1e2), scales_kernel=False),
}
ILL_CONDITIONED = ("unscaled_C",)
WELL_CONDITIONED = tuple(kind for kind in RECIPES if kind not in ILL_CONDITIONED)


def build_large_problem(
    template: Formulation, recipe: Recipe, index: int, generator: np.random.Generator, fixed_names: Collection[str]
) -> Formulation:
    """Return `template` with new data, and with a new kernel, C and weights unless they are fixed.

    Parameters
    ----------
    template : Formulation
        A small problem, which supplies the formulation, the number of classes and every other keyword.
    recipe : Recipe
        The distribution to draw from.
    index : int
        The number of earlier problems from this recipe. It selects from `recipe.costs`.
    generator : numpy.random.Generator
        The source of randomness.
    fixed_names : collection of str
        The keywords that keep the template's value.
    """
    keywords = template.keywords
    if recipe.is_nearly_separable and not _supports_near_separation(template, fixed_names):
        recipe = replace(recipe, is_nearly_separable=False)
    row_count = round(_draw_log_uniform(generator, recipe.row_counts))
    unlabeled_count = keywords["X_unlabeled"].shape[0] if "X_unlabeled" in keywords else 0
    X = _draw_features(generator, recipe, row_count + unlabeled_count)
    changes: dict[str, object] = {}
    if template.task.requires_targets:
        X, changes["y"] = _draw_targets(generator, recipe, template, X, row_count)
    else:
        X += NOVELTY_OFFSET * (X != 0)
    if recipe.duplicate_fraction and not template.is_hard:
        duplicate_count = int(recipe.duplicate_fraction * row_count)
        X[row_count - duplicate_count : row_count] = X[:duplicate_count]
    if "sample_weight" in keywords and "sample_weight" not in fixed_names:
        has_conflicts = recipe.duplicate_fraction or recipe.is_nearly_separable  # which need equal weights
        is_weighted = generator.random() < WEIGHTED_FRACTION and not has_conflicts
        changes["sample_weight"] = generator.choice(WEIGHT_VALUES, row_count) if is_weighted else None

    is_kernel_fixed = "kernel" in fixed_names
    kernel = template.kernel if is_kernel_fixed else _draw_kernel(generator, recipe, X, template.is_hard)
    if is_kernel_fixed and not isinstance(kernel, Linear):
        X = X / _round_to_power_of_two(math.sqrt(compute_mean_diagonal(Linear(), X)))
    if "C" in keywords and not template.is_hard:
        cost = recipe.costs[index % len(recipe.costs)] if recipe.costs else None
        cost = keywords["C"] if "C" in fixed_names else cost
        X, kernel, cost = _match_effective_cost(generator, recipe, X, kernel, cost, is_kernel_fixed)
        changes |= {name: value for name, value in scale_costs(template, cost).items() if name not in fixed_names}

    X = X @ X.T if isinstance(kernel, Precomputed) else X
    rows = sparse.csr_array(X) if sparse.issparse(template.X) else X
    if unlabeled_count:
        changes["X_unlabeled"] = rows[row_count:]
    return _clip_parameters(template.replace(X=rows[:row_count], kernel=kernel, **changes), fixed_names)


def scale_costs(problem: Formulation, cost: float) -> dict[str, float]:
    """Return C = `cost`, and each other parameter of `problem` that may be infinite, in its present ratio to C."""
    parameters = problem.keywords
    ranges = {name: problem.get_parameter_range(name) for name in problem.parameters}
    names = [name for name, valid_range in ranges.items() if valid_range and math.inf in valid_range]
    return {name: parameters[name] / parameters["C"] * cost for name in names} | {"C": cost}


def compute_mean_diagonal(kernel: Kernel, X: Array) -> float:
    """Return the mean of k(x, x) over the rows of `X`, or 1 if it is 0."""
    return float(np.abs(kernel(X, X).diagonal()).mean()) or 1.0


def _supports_near_separation(template: Formulation, fixed_names: Collection[str]) -> bool:
    """Return whether the kernel is linear and the loss is finite and 0 beyond the margin."""
    is_linear = "kernel" not in fixed_names or template.is_linear_kernel
    return is_linear and template.margin_loss is not None and not template.is_hard


def _draw_log_uniform(generator: np.random.Generator, bounds: tuple[float, float]) -> float:
    return math.exp(generator.uniform(math.log(bounds[0]), math.log(bounds[1])))


def _round_to_two_digits(value: float) -> float:
    return float(f"{value:.2g}")


def _round_significand(value: float) -> float:
    significand, exponent = math.frexp(value)
    return math.ldexp(round(significand * 2**PARAMETER_BITS), exponent - PARAMETER_BITS)


def _round_to_power_of_two(value: float) -> float:
    return 2.0 ** round(math.log2(value))


def _draw_features(generator: np.random.Generator, recipe: Recipe, row_count: int) -> Array:
    feature_count = round(_draw_log_uniform(generator, recipe.feature_counts))
    X = generator.normal(size=(row_count, feature_count))
    X = _round_features(recipe, INTEGER_SCALE * X if recipe.is_integer else X)
    return np.where(generator.random(X.shape) < recipe.density, X, 0.0)


def _round_features(recipe: Recipe, X: Array) -> Array:
    resolution = 1.0 if recipe.is_integer else FEATURE_RESOLUTION
    return np.asarray((X / resolution).round() * resolution + 0.0)


def _draw_targets(
    generator: np.random.Generator, recipe: Recipe, template: Formulation, X: Array, row_count: int
) -> tuple[Array, Array]:
    """Return the features, separated by class if `template` is hard, and the targets of the first `row_count` rows."""
    direction = generator.normal(size=X.shape[1])
    direction /= np.linalg.norm(direction)
    scores = X @ direction / (X.std() or 1.0)
    if template.task is REGRESSION:
        noise = 0.0 if template.is_hard else recipe.label_noise * generator.normal(size=len(X))
        return X, (scores + noise + generator.normal())[:row_count].round(TARGET_DECIMALS)
    assert template.task is CLASSIFICATION
    class_count = len(np.unique(vars(template)["y"]))
    quantiles = [recipe.minority_fraction] if class_count == 2 else np.arange(1, class_count) / class_count
    thresholds = np.quantile(scores[:row_count], quantiles) if template.has_intercept else np.zeros(1)
    codes: Indices = np.searchsorted(thresholds, scores)
    if template.is_hard or recipe.is_nearly_separable:
        shift = HARD_CLASS_SEPARATION * X.std() * np.outer(2 * codes - 1, direction)
        X = _round_features(recipe, X + shift)
    else:
        is_noisy = generator.random(len(X)) < recipe.label_noise
        codes = np.where(is_noisy, generator.integers(class_count, size=len(X)), codes)
    if generator.random() < SORTED_FRACTION and not recipe.duplicate_fraction:
        order = np.argsort(codes[:row_count], kind="stable")
        X[:row_count] = X[order]
        codes[:row_count] = codes[order]
    if recipe.is_nearly_separable:
        X[:2] = 0.0
        codes[:2] = (0, 1)
    return X, CLASS_LABELS[codes[:row_count]]


def _draw_kernel(generator: np.random.Generator, recipe: Recipe, X: Array, is_hard: bool) -> Kernel:
    kernel_class = recipe.kernels[generator.integers(len(recipe.kernels))]
    gamma = _round_significand(
        _draw_log_uniform(generator, recipe.relative_gammas) / compute_mean_diagonal(Linear(), X)
    )
    if kernel_class is Polynomial:
        # Without a constant term, the feature space lacks the linear functions that separate hard problems.
        coef0 = generator.choice([0.5, 2.0, 1.0] if is_hard else [0.0, 0.5, 2.0, 1.0])
        return Polynomial(int(generator.choice([1, 2, 3, 3, 4, 5])), gamma, float(coef0))
    return RBF(gamma) if kernel_class is RBF else Linear()


def _match_effective_cost(
    generator: np.random.Generator,
    recipe: Recipe,
    X: Array,
    kernel: Kernel,
    cost: float | None,
    is_kernel_fixed: bool,
) -> tuple[Array, Kernel, float]:
    """Return features, a kernel and a C whose effective cost is in the recipe's range. C is `cost` if possible."""
    effective_cost = _draw_log_uniform(generator, recipe.effective_costs)
    is_linear = isinstance(kernel, Linear | Precomputed)
    matching_cost = effective_cost / compute_mean_diagonal(Linear() if is_linear else kernel, X)
    if cost is not None and not recipe.scales_kernel and not (is_kernel_fixed and recipe.duplicate_fraction):
        return X, kernel, cost
    if cost is not None and recipe.is_nearly_separable:
        return X, kernel, cost
    if is_linear and cost is None:
        return X, kernel, _round_to_two_digits(matching_cost)
    if is_linear and cost is not None:
        return X * _round_to_power_of_two(math.sqrt(matching_cost / cost)), kernel, cost
    if isinstance(kernel, Polynomial) and cost is not None and not is_kernel_fixed:
        factor = (matching_cost / cost) ** (1 / kernel.degree)
        gamma = _round_significand(factor * kernel.gamma)
        return X, replace(kernel, gamma=gamma, coef0=_round_significand(factor * kernel.coef0)), cost
    max_cost = matching_cost * min(1.0, MAX_UNSCALED_COST / effective_cost)
    return X, kernel, _round_to_two_digits(min(cost or math.inf, max_cost))


def _clip_parameters(problem: Formulation, fixed_names: Collection[str]) -> Formulation:
    """Scale each free parameter that exceeds its range on the new rows, such as `nu`, into that range."""
    for name, value in problem.parameters.items():
        valid_range = problem.get_parameter_range(name)
        if valid_range and name not in fixed_names and isinstance(value, float) and value > valid_range.upper:
            problem = problem.replace(**{name: value * valid_range.upper})
    return problem
