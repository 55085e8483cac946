"""Check a proof about a support vector machine, with the standard library alone: python check_proof.py FILE

Exit code 0: the claim in FILE is true. 1: the file is malformed or unsupported, or does not prove its claim.
2: wrong usage. This file is self-contained, so it can be copied anywhere.

Every formulation is restated, by `build_program`, as one kind of convex program over w and a few scalars z:

    minimise  R(w) + sum_k c_k z_k + sum_j C_j loss_j(t_j),   t_j = offset_j + <a_j, w> + sum_k e_jk z_k

Each loss is convex, non-decreasing and 0 for t <= 0. An infinite C_j is the constraint t_j <= 0. Then:

- Any feasible (w, z) bounds the optimum from above (`compute_upper_bound`).
- For any multiplier m_j >= 0, C_j loss_j(t) >= m_j t - C_j conjugate_j(m_j / C_j). Summing these and minimising over
  (w, z) bounds the optimum from below (`compute_lower_bound`).
- If a non-negative combination of the constraints' t_j is positive at every (w, z), none is feasible
  (`check_infeasible`).
- If the objective has a negative slope along a feasible ray, it has no lower bound (`check_unbounded`).

A JSON number stands for the exact value of the nearest float64. Arithmetic is in integers and fractions, except for
exp and ln: `decimal` rounds those correctly, and their error is always counted against the claim.
"""

import sys

if __name__ == "__main__" and not sys.flags.safe_path:
    del sys.path[0]  # a file beside this one must not replace a module of the standard library

import hashlib
import json
import re
import reprlib
import textwrap
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from fractions import Fraction
from math import isfinite, lcm, sumprod
from typing import Any

FORMAT = "svmatlas-proof-1"
GAUSSIAN_DIGITS = 60  # a Gaussian kernel value is truncated to this many decimal places
NEAREST = Context(prec=GAUSSIAN_DIGITS + 5)
UPWARD = Context(prec=GAUSSIAN_DIGITS + 5, rounding=ROUND_CEILING)
PRINTED_DIGITS = 17
MAX_PRINTED_LENGTH = 1000
# Limits on the size of numbers, so that a small file cannot start an endless computation.
MAX_INTEGER_DIGITS = 100_000
MAX_DENOMINATOR_BITS = 400_000
MAX_KERNEL_BITS = 40_000
MAX_DEGREE = 100
MAX_LOGARITHM = 2000

ZERO = Fraction(0)
ONE = Fraction(1)

type Json = Any  # a parsed JSON value that has not been validated
type Vector = list[Fraction]
type Scalars = dict[str, Fraction]


class ProofError(Exception):
    """The file is malformed or unsupported, or does not prove its claim."""


def require(condition: object, message: str) -> None:
    """Raise `ProofError` with `message` unless `condition` is true."""
    if not condition:
        raise ProofError(message)


# 1. Reading JSON strictly.


def build_unique_object(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    """Return a JSON object as a dict. A duplicate key is an error, since parsers disagree on its value."""
    result: dict[str, Json] = {}
    for key, value in pairs:
        require(key not in result, f"duplicate key {reprlib.repr(key)}")
        result[key] = value
    return result


def require_keys(value: Json, name: str, required: Collection[str], optional: Collection[str] = ()) -> None:
    """Require that `value` is an object with every `required` key, and no other but the `optional` ones."""
    require(isinstance(value, dict), f"{name} must be an object")
    for key in required:
        require(key in value, f"{name} lacks the key {key!r}")
    for key in value:
        require(key in required or key in optional, f"{name} has the unknown key {reprlib.repr(key)}")


def read_choice(value: Json, key: str, choices: Collection[str]) -> str:
    """Return `value[key]`, which must be one of `choices`."""
    require(isinstance(value, dict) and key in value, f"expected an object with the key {key!r}")
    choice = value[key]
    message = f"unsupported {key} {reprlib.repr(choice)}; supported: {', '.join(choices)}"
    require(isinstance(choice, str) and choice in choices, message)
    return str(choice)


def read_list(value: Json, name: str, length: int | None = None) -> list[Json]:
    """Return `value`, which must be a list of this `length`, or by default of any positive length."""
    require(isinstance(value, list) and value, f"{name} must be a non-empty list")
    require(length in (None, len(value)), f"{name} has {len(value)} entries; expected {length}")
    return list(value)


def read_number(value: Json, name: str) -> Fraction:
    """Return the exact value of a finite float64, or of a string "p" or "p/q" of integers."""
    if isinstance(value, str) and (match := re.fullmatch(r"(-?[0-9]+)(?:/([1-9][0-9]*))?", value)):
        require(len(value) <= 2 * MAX_INTEGER_DIGITS, f"{name} has too many digits")
        return Fraction(int(Decimal(match[1])), int(Decimal(match[2] or 1)))
    if type(value) is float and isfinite(value):
        return Fraction(value)
    raise ProofError(f"{name} must be a finite number, not {reprlib.repr(value)}")


def read_vector(value: Json, name: str, length: int | None = None) -> Vector:
    """Return a list of numbers."""
    vector = [read_number(entry, f"an entry of {name}") for entry in read_list(value, name, length)]
    compute_common_denominator(vector)
    return vector


def read_matrix(value: Json, name: str, column_count: int, row_count: int | None = None) -> list[Vector]:
    """Return a list of rows of numbers."""
    return [read_vector(row, f"a row of {name}", column_count) for row in read_list(value, name, row_count)]


def read_positive(value: Json, name: str) -> Fraction:
    """Return a finite positive number."""
    number = read_number(value, name)
    require(number > 0, f"{name} must be positive")
    return number


def read_positive_or_infinite(value: Json, name: str) -> Fraction | None:
    """Return a positive number, or None for "inf"."""
    return None if value == "inf" else read_positive(value, name)


def read_flag(value: Json, name: str) -> bool:
    """Return true or false."""
    require(isinstance(value, bool), f"{name} must be true or false")
    return bool(value)


# 2. Arithmetic and kernels.


def compute_common_denominator(values: Sequence[Fraction]) -> int:
    """Return the least common denominator of `values`."""
    denominator = 1
    for divisor in {value.denominator for value in values}:
        denominator = lcm(denominator, divisor)
        require(denominator.bit_length() <= MAX_DENOMINATOR_BITS, "a common denominator has too many digits")
    return denominator


def scale_to_integers(values: Sequence[Fraction], denominator: int) -> list[int]:
    """Return `values` times their common `denominator`."""
    return [value.numerator * (denominator // value.denominator) for value in values]


def multiply_matrix(rows: Iterable[Sequence[int]], vector: Vector, matrix_denominator: int) -> Vector:
    """Return (rows / matrix_denominator) @ vector, exactly."""
    denominator = compute_common_denominator(vector)
    numerators = scale_to_integers(vector, denominator)
    return [Fraction(int(sumprod(row, numerators)), denominator * matrix_denominator) for row in rows]


def round_up(value: Fraction) -> Decimal:
    """Return a decimal that is at least `value`."""
    return UPWARD.divide(value.numerator, value.denominator)


def bound_power(base: Fraction, exponent: Fraction) -> Fraction:
    """Return an upper bound on base ** exponent = exp(exponent ln base), for base >= 0 and exponent > 0."""
    if base in (0, 1):
        return base
    logarithm = exponent * Fraction(NEAREST.next_plus(NEAREST.ln(round_up(base))))
    require(logarithm <= MAX_LOGARITHM, f"a power in the loss exceeds exp({MAX_LOGARITHM})")
    return Fraction(NEAREST.next_plus(NEAREST.exp(round_up(max(logarithm, Fraction(-MAX_LOGARITHM))))))


class Kernel:
    """The kernel matrix K of some points. With <u, v> = sum_l gamma_l u_l v_l, its entries are u.v (linear),
    (<u, v> + coef0) ** degree (polynomial) or exp(-<u - v, u - v>) (rbf), held as integers over `denominator`."""

    def __init__(self, description: Json, points: list[Vector]) -> None:
        keys = {"linear": (), "polynomial": ("gamma", "coef0", "degree"), "rbf": ("gamma",)}
        self.name = read_choice(description, "name", keys)
        require_keys(description, "kernel", ("name", *keys[self.name]))
        gamma = description.get("gamma", 1.0)
        feature_count = len(points[0])
        gamma = read_vector(gamma if isinstance(gamma, list) else [gamma] * feature_count, "gamma", feature_count)
        require(min(gamma) >= 0, "gamma must not be negative")
        self.coef0 = read_number(description.get("coef0", 0.0), "coef0")
        degree = read_number(description.get("degree", 1.0), "degree")
        require(degree.denominator == 1 and 1 <= degree <= MAX_DEGREE, f"degree must be an integer, 1 to {MAX_DEGREE}")
        self.degree = int(degree)

        self.point_denominator = compute_common_denominator([value for point in points for value in point])
        self.points = [scale_to_integers(point, self.point_denominator) for point in points]
        gamma_denominator = compute_common_denominator([*gamma, self.coef0])
        integer_gamma = scale_to_integers(gamma, gamma_denominator)
        self.scaled_points = [tuple(g * x for g, x in zip(integer_gamma, point, strict=True)) for point in self.points]
        self.dot_denominator = gamma_denominator * self.point_denominator**2
        self.integer_coef0 = int(self.coef0 * self.dot_denominator)
        self.squared_norms = [self.compute_dot_product(i, i) for i in range(len(points))]
        largest_base = max(*self.squared_norms, abs(self.integer_coef0), self.dot_denominator)
        require(largest_base.bit_length() * self.degree <= MAX_KERNEL_BITS, "the kernel values have too many digits")
        self.denominator: int = 10**GAUSSIAN_DIGITS if self.name == "rbf" else self.dot_denominator**self.degree
        self.gaussian_cache: dict[int, int] = {}

    def compute_dot_product(self, i: int, j: int) -> int:
        """Return <x_i, x_j> times `dot_denominator`."""
        return int(sumprod(self.scaled_points[i], self.points[j]))

    def compute_entry(self, i: int, j: int) -> int:
        """Return K_ij times `denominator`. It is exact, except that a Gaussian with i != j errs by less than 2."""
        if self.name != "rbf":
            return int((self.compute_dot_product(i, j) + self.integer_coef0) ** self.degree)
        key = min(i, j) * len(self.points) + max(i, j)
        if key not in self.gaussian_cache:
            distance = self.squared_norms[i] + self.squared_norms[j] - 2 * self.compute_dot_product(i, j)
            # Both roundings have a relative error below 1e-64. As d exp(-d) < 1, each changes exp(-d) by less.
            value = NEAREST.exp(NEAREST.divide(-distance, self.dot_denominator))
            self.gaussian_cache[key] = int(NEAREST.scaleb(value, GAUSSIAN_DIGITS))
        return self.gaussian_cache[key]

    def combine_points(self, coefficients: Vector) -> Vector:
        """Return sum_i coefficients_i x_i."""
        return multiply_matrix(zip(*self.points, strict=True), coefficients, self.point_denominator)

    def project_points(self, w: Vector) -> Vector:
        """Return w.x_i for each point."""
        return multiply_matrix(self.points, w, self.point_denominator)

    def multiply_vector(self, coefficients: Vector) -> tuple[Vector, Fraction]:
        """Return K @ coefficients, and a bound on the error of each entry."""
        if self.name == "linear":
            return self.project_points(self.combine_points(coefficients)), ZERO
        # Points that the kernel cannot distinguish share a column, so their coefficients cancel without error.
        first_indices: dict[tuple[int, ...], int] = {}
        merged = [ZERO] * len(coefficients)
        for index, coefficient in enumerate(coefficients):
            merged[first_indices.setdefault(self.scaled_points[index], index)] += coefficient
        support = [index for index, coefficient in enumerate(merged) if coefficient]
        rows = ([self.compute_entry(i, j) for j in support] for i in range(len(self.points)))
        values = multiply_matrix(rows, [merged[j] for j in support], self.denominator)
        return values, Fraction(2, self.denominator) * sum(map(abs, merged)) if self.name == "rbf" else ZERO


# 3. The convex program.


@dataclass(frozen=True)
class Loss:
    """For t > 0: t ** power if `power` is set, else the maximum of a t - softness a^2 / 2 over 0 <= a <= max_slope.

    The default is the hinge. `softness` is 1 / curvature, and `max_slope` None is infinite.
    """

    max_slope: Fraction | None = ONE
    softness: Fraction = ZERO
    power: Fraction | None = None

    def bound_value(self, t: Fraction) -> Fraction:
        """Return an upper bound on the loss at `t`."""
        t = max(t, ZERO)
        if self.power is not None:
            return bound_power(t, self.power)
        if self.max_slope is not None and t >= self.softness * self.max_slope:
            return self.max_slope * t - self.softness * self.max_slope**2 / 2
        return t**2 / (2 * self.softness)

    def bound_conjugate(self, a: Fraction) -> Fraction:
        """Return an upper bound on the maximum of a t - loss(t) over t, for 0 <= a <= max_slope."""
        if self.power is not None:
            return (self.power - 1) * bound_power(a / self.power, self.power / (self.power - 1))
        return self.softness * a**2 / 2


HINGE = Loss()
SQUARED_HINGE = Loss(max_slope=None, softness=ONE / 2)


@dataclass(frozen=True)
class Term:
    """cost * loss(t), or the constraint t <= 0 if `cost` is None, where t is the sum of `offset`, of
    factor * <w_output, phi(x_point)> over the `entries` (output, point, factor), and of factor * z over `scalars`."""

    entries: list[tuple[int, int, Fraction]]
    scalars: Scalars
    offset: Fraction
    cost: Fraction | None
    loss: Loss = HINGE

    @property
    def max_multiplier(self) -> Fraction | None:
        """The largest slope of the term, or None if that is infinite."""
        return None if self.cost is None or self.loss.max_slope is None else self.cost * self.loss.max_slope


@dataclass
class Program:
    """The program of the module's docstring. R(w) is named by `regularizer`:

    "quadratic": quadratic_weight / 2 * sum_r |w_r|^2.   "l1": the 1-norm of the coefficients.   "none": 0.
    "signed_l1": the 1-norm, where coefficient i must have the sign signs_i or be 0.
    """

    kernel: Kernel
    regularizer: str = "quadratic"
    quadratic_weight: Fraction = ONE
    output_count: int = 1
    signs: Vector = field(default_factory=list)
    scalar_costs: Scalars = field(default_factory=dict)
    nonnegative_scalars: tuple[str, ...] = ()
    terms: list[Term] = field(default_factory=list)
    row_term_count: int = 0  # the terms after these belong to the parameter `constraints`

    @property
    def has_explicit_w(self) -> bool:
        """Whether the coefficients are w itself. Otherwise w = sum_i coefficients_i phi(x_i)."""
        return self.kernel.name == "linear" and self.regularizer != "signed_l1"

    @property
    def coefficient_count(self) -> int:
        """The number of coefficients of each output."""
        return len(self.kernel.points[0] if self.has_explicit_w else self.kernel.points)


# Each formulation's required parameters, optional parameters and statement.
OPTIONS = ("fit_intercept", "constraints")
FORMULATIONS: dict[str, tuple[tuple[str, ...], tuple[str, ...], str]] = {
    "hard_margin": ((), OPTIONS, "|w|^2/2 subject to y f(x) >= 1"),
    "soft_margin": (("C",), OPTIONS, "|w|^2/2 + C sum s max(0, 1 - y f(x))"),
    "squared_hinge": (("C",), OPTIONS, "|w|^2/2 + C sum s max(0, 1 - y f(x))^2"),
    "power_hinge": (("C", "p"), OPTIONS, "|w|^2/2 + C sum s max(0, 1 - y f(x))^p"),
    "ls_svm": (("C",), OPTIONS, "|w|^2/2 + C sum s (1 - y f(x))^2"),
    "piecewise_margin": (("C", "loss"), OPTIONS, "|w|^2/2 + C sum s loss(y f(x))"),
    "nu_svm": (("nu",), OPTIONS, "|w|^2/2 - nu rho + sum s max(0, rho - y f(x)) / sum s, over rho >= 0"),
    "epsilon_svr": (("C", "epsilon"), OPTIONS, "|w|^2/2 + C sum s max(0, |y - f(x)| - epsilon)"),
    "quantile_svr": (("C", "quantile"), OPTIONS, "|w|^2/2 + C sum s max(quantile r, (quantile - 1) r), r = y - f(x)"),
    "piecewise_regression": (("C", "loss"), OPTIONS, "|w|^2/2 + C sum s loss(y - f(x))"),
    "nu_svr": (("C", "nu"), OPTIONS, "|w|^2/2 + C sum s (nu e + max(0, |y - f(x)| - e)), over e >= 0"),
    "l1_svm": (("C",), (), "|w|_1 + C sum s max(0, 1 - y f(x)); a kernel's features are k(x, x_j)"),
    "rlp": (("class_averaged",), (), "sum s max(0, 1 - y f(x)); if class_averaged, s sums to 1 in each class"),
    "sv_minimizing_lp": (("C",), (), "sum a + C sum s max(0, 1 - y f(x)), over w = sum a y phi(x) with a >= 0"),
    "msvm": (("C", "regularizer"), (), "Omega(w) + C sum s sum_{r != y} max(0, 1 - f_y(x) + f_r(x))"),
    "one_class": (("nu",), (), "|w|^2/2 - rho + sum s max(0, rho - <w, phi(x)>) / (nu sum s)"),
    "enclosing_sphere": (("C",), (), "T + C sum s max(0, |phi(x) - c|^2 - T), over T >= 0"),
}
REGRESSIONS = ("epsilon_svr", "quantile_svr", "piecewise_regression", "nu_svr")
UNLABELED = ("one_class", "enclosing_sphere")
LP_REGULARIZERS = {"l1_svm": "l1", "rlp": "none", "sv_minimizing_lp": "signed_l1"}


def read_loss_term(value: Json) -> tuple[Fraction, Fraction, Loss]:
    """Return the slope, the offset and the loss of a LossTerm."""
    read_choice(value, "type", ["LossTerm"])
    require_keys(value, "a loss term", ("type", "slope", "offset", "max_slope", "curvature"))
    max_slope = read_positive_or_infinite(value["max_slope"], "max_slope")
    curvature = read_positive_or_infinite(value["curvature"], "curvature")
    require(max_slope or curvature, "max_slope or curvature must be finite")
    loss = Loss(max_slope, ZERO if curvature is None else 1 / curvature)
    return read_number(value["slope"], "slope"), read_number(value["offset"], "offset"), loss


def read_losses(name: str, parameters: Json) -> list[tuple[Fraction, Fraction, Loss]]:
    """Return a row's loss as a sum of loss(slope * z + offset), where z is y f(x), or y - f(x) in a regression."""
    match name:
        case "squared_hinge":
            return [(-ONE, ONE, SQUARED_HINGE)]
        case "ls_svm":
            return [(-ONE, ONE, SQUARED_HINGE), (ONE, -ONE, SQUARED_HINGE)]
        case "power_hinge":
            power = read_number(parameters["p"], "p")
            require(power > 1, "p must exceed 1")
            return [(-ONE, ONE, Loss(max_slope=None, power=power))]
        case "epsilon_svr" | "nu_svr":  # nu_svr's epsilon is a variable, which `add_row_terms` subtracts
            epsilon = read_number(parameters.get("epsilon", 0.0), "epsilon")
            require(epsilon >= 0, "epsilon must not be negative")
            return [(ONE, -epsilon, HINGE), (-ONE, -epsilon, HINGE)]
        case "quantile_svr":
            quantile = read_number(parameters["quantile"], "quantile")
            require(0 <= quantile <= 1, "quantile must be from 0 to 1")
            return [(quantile, ZERO, HINGE), (quantile - 1, ZERO, HINGE)]
        case "piecewise_margin" | "piecewise_regression":
            return [read_loss_term(term) for term in read_list(parameters["loss"], "loss")]
        case "nu_svm":  # `add_row_terms` adds the variable rho
            return [(-ONE, ZERO, HINGE)]
    return [(-ONE, ONE, HINGE)]


def compute_costs(name: str, parameters: Json, y: Vector, weights: Vector) -> Sequence[Fraction | None]:
    """Return the factor on each row's loss, or None where it is infinite."""
    total = sum(weights)
    if name == "nu_svm":
        return [weight / total for weight in weights]
    if name == "one_class":
        return [weight / (read_positive(parameters["nu"], "nu") * total) for weight in weights]
    if name == "rlp":
        if not read_flag(parameters["class_averaged"], "class_averaged"):
            return weights
        rows = list(zip(y, weights, strict=True))
        totals = {label: sum(weight for other, weight in rows if other == label) for label in sorted(set(y))[:2]}
        return [weight / totals[label] for label, weight in rows]
    C = None if name == "hard_margin" else read_positive_or_infinite(parameters["C"], "C")
    return [None if C is None else C * weight for weight in weights]


def add_row_terms(program: Program, name: str, parameters: Json, y: Vector, costs: Sequence[Fraction | None]) -> None:
    """Add the terms of a two-class or regression formulation, in which f(x) = <w, phi(x)> + b."""
    program.scalar_costs["b"] = ZERO
    shared_scalars = {}
    if name == "nu_svm":
        program.scalar_costs["rho"] = -read_positive(parameters["nu"], "nu")
        shared_scalars = {"rho": ONE}
    if name == "nu_svr":
        require(None not in costs, "C must be finite in nu_svr")
        program.scalar_costs["epsilon"] = read_positive(parameters["nu"], "nu") * sum(filter(None, costs))
        shared_scalars = {"epsilon": -ONE}
    program.nonnegative_scalars = tuple(shared_scalars)
    if name not in REGRESSIONS:
        positive_label = max(y)
        program.signs = [ONE if label == positive_label else -ONE for label in y]
    losses = read_losses(name, parameters)
    for i, cost in enumerate(costs):
        for slope, offset, loss in losses:
            factor = -slope if name in REGRESSIONS else slope * program.signs[i]
            constant = offset + slope * y[i] if name in REGRESSIONS else offset
            program.terms.append(Term([(0, i, factor)], {"b": factor} | shared_scalars, constant, cost, loss))


def add_multiclass_terms(program: Program, parameters: Json, y: Vector, costs: Sequence[Fraction | None]) -> None:
    """Add the terms of msvm. Adding one vector to every w_r changes no margin, so an optimum has sum_r w_r = 0.
    There Omega is kappa / 2 * sum_r |w_r|^2, with kappa the class count, plus 1 for the full regularizer."""
    classes = sorted(set(y))
    is_full = read_choice(parameters, "regularizer", ("full", "pairwise")) == "full"
    program.quadratic_weight = Fraction(len(classes) + is_full)
    program.output_count = len(classes)
    program.scalar_costs = {f"b{r}": ZERO for r in range(len(classes))}
    for i, cost in enumerate(costs):
        own = classes.index(y[i])
        for other in range(len(classes)):
            if other != own:
                entries = [(own, i, -ONE), (other, i, ONE)]
                program.terms.append(Term(entries, {f"b{own}": -ONE, f"b{other}": ONE}, ONE, cost))


def add_sphere_terms(program: Program, costs: Sequence[Fraction | None]) -> None:
    """Add the terms of enclosing_sphere, with w the centre and T = |w|^2 + shift, so t = K_ii - 2 <w, phi> - shift.

    The objective is sigma T + sum C max(0, t) with T free and sigma = min(1, sum C). It has the stated problem's
    optimum: for T < 0 its slope in T is sigma - sum C <= 0, and if sigma < 1, T = 0 is optimal in both.
    """
    sigma = ONE if None in costs else min(ONE, sum(filter(None, costs), ZERO))
    program.quadratic_weight = 2 * sigma
    program.scalar_costs["shift"] = sigma
    for i, cost in enumerate(costs):
        diagonal = Fraction(program.kernel.compute_entry(i, i), program.kernel.denominator)
        program.terms.append(Term([(0, i, -2 * ONE)], {"shift": -ONE}, diagonal, cost))


def read_constraint(value: Json, points: list[Vector], kernel_name: Json) -> list[Term]:
    """Return the terms of lb <= A w <= ub or lb <= A f(X) <= ub, and append the points that they use to `points`."""
    is_on_weights = read_choice(value, "type", ("WeightConstraint", "DecisionConstraint")) == "WeightConstraint"
    require_keys(value, "a constraint", ("type", "A", "lb", "ub", *(() if is_on_weights else ("X",))))
    require(kernel_name == "linear" or not is_on_weights, "a WeightConstraint needs the linear kernel")
    new_points = read_matrix(value["A" if is_on_weights else "X"], "a constraint's matrix", len(points[0]))
    indices = range(len(points), len(points) + len(new_points))
    points += new_points
    rows = [{index: ONE} for index in indices]
    if not is_on_weights and value["A"] is not None:
        rows = [dict(zip(indices, row, strict=True)) for row in read_matrix(value["A"], "A", len(indices))]
    terms = []
    for key, sign, infinity in (("lb", -1, "-inf"), ("ub", 1, "inf")):
        bounds = value[key] if isinstance(value[key], list) else [value[key]] * len(rows)
        for row, bound in zip(rows, read_list(bounds, key, len(rows)), strict=True):
            entries = [(0, index, sign * factor) for index, factor in row.items()]
            scalars = {} if is_on_weights else {"b": sign * sum(row.values(), ZERO)}
            if bound == infinity:
                terms.append(Term([], {}, -ONE, None))  # -1 <= 0 always holds
            else:
                terms.append(Term(entries, scalars, -sign * read_number(bound, key), None))
    return terms


def build_program(problem: Json) -> Program:
    """Validate `problem` and restate it as a `Program`, without the rows of weight 0."""
    require_keys(problem, "problem", ("formulation", "X", "y", "sample_weight", "kernel", "parameters"))
    name = read_choice(problem, "formulation", FORMULATIONS)
    parameters = problem["parameters"]
    require_keys(parameters, "parameters", *FORMULATIONS[name][:2])
    X = read_matrix(problem["X"], "X", len(read_list(read_list(problem["X"], "X")[0], "a row of X")))
    require(name not in UNLABELED or problem["y"] is None, f"y must be null in {name}")
    y = [ZERO] * len(X) if name in UNLABELED else read_vector(problem["y"], "y", len(X))
    weights = read_vector(problem["sample_weight"], "sample_weight", len(X))
    require(min(weights) >= 0 and max(weights) > 0, "sample_weight must be non-negative and not all 0")
    points = [row for row, weight in zip(X, weights, strict=True) if weight]
    y = [label for label, weight in zip(y, weights, strict=True) if weight]
    if name not in REGRESSIONS + UNLABELED:
        require(len(set(y)) == 2 or (name == "msvm" and len(set(y)) > 2), f"{name} cannot have {len(set(y))} classes")
    costs = compute_costs(name, parameters, y, [weight for weight in weights if weight])

    kernel_name = read_choice(problem["kernel"], "name", ("linear", "polynomial", "rbf"))
    constraints = read_list(parameters["constraints"], "constraints") if "constraints" in parameters else []
    constraint_terms = [term for value in constraints for term in read_constraint(value, points, kernel_name)]
    program = Program(Kernel(problem["kernel"], points), LP_REGULARIZERS.get(name, "quadratic"))
    require(name in LP_REGULARIZERS or program.kernel.coef0 >= 0, "with coef0 < 0 the kernel may be indefinite")
    if name == "msvm":
        add_multiclass_terms(program, parameters, y, costs)
    elif name == "enclosing_sphere":
        add_sphere_terms(program, costs)
    elif name == "one_class":
        program.scalar_costs["rho"] = -ONE
        program.terms = [Term([(0, i, -ONE)], {"rho": ONE}, ZERO, cost) for i, cost in enumerate(costs)]
    else:
        add_row_terms(program, name, parameters, y, costs)
    program.row_term_count = len(program.terms)
    program.terms += constraint_terms
    if not read_flag(parameters.get("fit_intercept", True), "fit_intercept"):
        del program.scalar_costs["b"]
        for term in program.terms:
            term.scalars.pop("b", None)
    return program


# 4. The proofs.


def sum_scalars(factors: Scalars, scalars: Scalars) -> Fraction:
    """Return the sum of factor * scalar, by name."""
    return sum((factor * scalars[name] for name, factor in factors.items()), ZERO)


def bound_squared_norm(coefficients: Vector, products: Vector, error: Fraction) -> Fraction:
    """Return an upper bound on coefficients . products, where each of `products` errs by at most `error`."""
    return sum((c * product + abs(c) * error for c, product in zip(coefficients, products, strict=True)), ZERO)


def evaluate_point(program: Program, coefficients: list[Vector], scalars: Scalars) -> tuple[Fraction, Vector]:
    """Return upper bounds on R(w) and on each term's argument t."""
    kernel = program.kernel
    regularization = ZERO
    outputs = []
    for vector in coefficients:
        values, error = (
            (kernel.project_points(vector), ZERO) if program.has_explicit_w else kernel.multiply_vector(vector)
        )
        outputs.append((values, error))
        if program.regularizer == "quadratic":
            squared_norm = bound_squared_norm(vector, vector if program.has_explicit_w else values, error)
            regularization += program.quadratic_weight / 2 * squared_norm
        elif program.regularizer != "none":
            regularization += sum(map(abs, vector))
        if program.regularizer == "signed_l1":
            require(
                all(c * y >= 0 for c, y in zip(vector, program.signs, strict=True)), "a coefficient's sign is wrong"
            )
    arguments = []
    for term in program.terms:
        t = term.offset + sum_scalars(term.scalars, scalars)
        for output, point, factor in term.entries:
            values, error = outputs[output]
            t += factor * values[point] + abs(factor) * error
        arguments.append(t)
    return regularization, arguments


def compute_upper_bound(program: Program, coefficients: list[Vector], scalars: Scalars) -> Fraction:
    """Check that a primal point is feasible, and return an upper bound on its objective."""
    for name in program.nonnegative_scalars:
        require(scalars[name] >= 0, f"the scalar {name} is negative")
    regularization, arguments = evaluate_point(program, coefficients, scalars)
    objective = regularization + sum_scalars(program.scalar_costs, scalars)
    for index, (term, t) in enumerate(zip(program.terms, arguments, strict=True)):
        if term.cost is None:
            require(t <= 0, f"the primal point violates the constraint of term {index}")
        else:
            objective += term.cost * term.loss.bound_value(t)
    return objective


def combine_terms(program: Program, multipliers: Vector) -> tuple[list[Vector], Scalars, Fraction]:
    """Return u, e and q such that sum_j m_j t_j = q + e.z - sum_r <w_r, sum_i u_ri phi(x_i)>. Require m >= 0."""
    u = [[ZERO] * len(program.kernel.points) for _ in range(program.output_count)]
    slopes = dict.fromkeys(program.scalar_costs, ZERO)
    constant = ZERO
    for index, (term, multiplier) in enumerate(zip(program.terms, multipliers, strict=True)):
        require(multiplier >= 0, f"multiplier {index} is negative")
        constant += multiplier * term.offset
        for output, point, factor in term.entries:
            u[output][point] -= multiplier * factor
        for name, factor in term.scalars.items():
            slopes[name] += multiplier * factor
    return u, slopes, constant


def require_stationary_scalars(program: Program, slopes: Scalars) -> None:
    """Require that slopes.z is at least 0 for all feasible scalars z."""
    for name, slope in slopes.items():
        is_satisfied = slope >= 0 if name in program.nonnegative_scalars else slope == 0
        require(is_satisfied, f"the multipliers violate the dual constraint of the scalar {name}")


def bound_dual_norm(program: Program, u: Vector) -> Fraction:
    """Return an upper bound on the size of v = sum_i u_i phi(x_i): |v|^2 if R is quadratic, and otherwise the
    largest <w, v> over the feasible coefficients of 1-norm at most 1. If it is 0, <w, v> <= 0 for every feasible w."""
    kernel = program.kernel
    values, error = (kernel.combine_points(u), ZERO) if program.has_explicit_w else kernel.multiply_vector(u)
    if program.regularizer == "quadratic":
        return bound_squared_norm(values if program.has_explicit_w else u, values, error)
    if program.regularizer == "signed_l1":
        return max(ZERO, *(y * value + error for y, value in zip(program.signs, values, strict=True)))
    return max(abs(value) + error for value in values)


def compute_lower_bound(program: Program, multipliers: Vector) -> Fraction:
    """Check that `multipliers` are dual feasible, and return a lower bound on their objective."""
    u, slopes, objective = combine_terms(program, multipliers)
    require_stationary_scalars(program, {name: slopes[name] + cost for name, cost in program.scalar_costs.items()})
    for index, (term, multiplier) in enumerate(zip(program.terms, multipliers, strict=True)):
        limit = term.max_multiplier
        require(limit is None or multiplier <= limit, f"multiplier {index} exceeds its upper bound")
        if term.cost is not None:  # rounding keeps the denominator of the sum small
            objective -= Fraction(round_up(term.cost * term.loss.bound_conjugate(multiplier / term.cost)))
    for vector in u:  # add the minimum of R(w) - <w, v> over w
        size = bound_dual_norm(program, vector)
        if program.regularizer == "quadratic":
            objective -= size / (2 * program.quadratic_weight)
        else:
            max_size = 0 if program.regularizer == "none" else 1
            require(size <= max_size, "the multipliers violate a dual constraint of w")
    return objective


def read_scalars(program: Program, value: Json, name: str) -> Scalars:
    """Return a number for each of the program's scalars."""
    require_keys(value, name, program.scalar_costs)
    return {key: read_number(number, key) for key, number in value.items()}


def read_primal_point(program: Program, candidate: Json) -> tuple[list[Vector], Scalars]:
    """Return the coefficients and the scalars of `candidate`."""
    length = program.coefficient_count
    coefficients = read_matrix(candidate["coefficients"], "coefficients", length, program.output_count)
    return coefficients, read_scalars(program, candidate["scalars"], "scalars")


def format_bound(value: Fraction, rounding: str) -> str:
    """Format `value`, rounded in the direction `rounding` so that it stays a bound."""
    return str(Context(PRINTED_DIGITS, rounding).divide(value.numerator, value.denominator))


def check_bounds(program: Program, claim: Json, candidate: Json) -> str:
    """Check the claim lower <= optimum <= upper."""
    require_keys(claim, "claim", ("kind", "lower", "upper"))
    require_keys(candidate, "candidate", ("coefficients", "scalars", "multipliers"))
    claimed_lower = read_number(claim["lower"], "lower")
    claimed_upper = read_number(claim["upper"], "upper")
    lower = compute_lower_bound(program, read_vector(candidate["multipliers"], "multipliers", len(program.terms)))
    require(claimed_lower <= lower, f"the multipliers prove only optimum >= {format_bound(lower, ROUND_FLOOR)}")
    upper = compute_upper_bound(program, *read_primal_point(program, candidate))
    require(upper <= claimed_upper, f"the primal point proves only optimum <= {format_bound(upper, ROUND_CEILING)}")
    return f"{format_bound(claimed_lower, ROUND_FLOOR)} <= optimum <= {format_bound(claimed_upper, ROUND_CEILING)}"


def check_infeasible(program: Program, claim: Json, candidate: Json) -> str:
    """Check that the multipliers combine the constraints t <= 0 into a contradiction (Farkas' lemma)."""
    require_keys(claim, "claim", ("kind",))
    require_keys(candidate, "candidate", ("multipliers",))
    multipliers = read_vector(candidate["multipliers"], "multipliers", len(program.terms))
    for index, (term, multiplier) in enumerate(zip(program.terms, multipliers, strict=True)):
        require(term.cost is None or multiplier == 0, f"term {index} has a multiplier but is not a constraint")
    u, slopes, constant = combine_terms(program, multipliers)
    require_stationary_scalars(program, slopes)
    require(all(bound_dual_norm(program, vector) == 0 for vector in u), "the multipliers do not cancel w")
    require(constant > 0, "the combination of the constraints is not a contradiction")
    return "the problem is infeasible: no point satisfies its constraints"


def check_unbounded(program: Program, claim: Json, candidate: Json) -> str:
    """Check that the objective tends to -inf from a feasible point, along a ray that changes only the scalars."""
    require_keys(claim, "claim", ("kind",))
    require_keys(candidate, "candidate", ("coefficients", "scalars", "ray"))
    compute_upper_bound(program, *read_primal_point(program, candidate))
    ray = read_scalars(program, candidate["ray"], "ray")
    require(all(ray[name] >= 0 for name in program.nonnegative_scalars), "the ray makes a non-negative scalar negative")
    slope = sum_scalars(program.scalar_costs, ray)
    for index, term in enumerate(program.terms):
        if (growth := sum_scalars(term.scalars, ray)) > 0:
            if term.max_multiplier is None:
                raise ProofError(f"term {index} grows faster than linearly along the ray")
            slope += term.max_multiplier * growth
    require(slope < 0, "the objective does not decrease along the ray")
    return "the problem is unbounded: its objective has no lower bound"


def check_proof(text: str) -> str:
    """Return a report of what the JSON `text` proves about which problem, or raise `ProofError`."""
    try:
        proof = json.loads(text, object_pairs_hook=build_unique_object, parse_int=float)
    except (ValueError, RecursionError) as error:
        raise ProofError(f"the file is not valid JSON: {error}") from error
    read_choice(proof, "format", [FORMAT])
    require_keys(proof, "the file", ("format", "problem", "claim", "candidate"))
    checks = {"bounds": check_bounds, "infeasible": check_infeasible, "unbounded": check_unbounded}
    check_claim = checks[read_choice(proof["claim"], "kind", checks)]
    problem = proof["problem"]
    conclusion = check_claim(build_program(problem), proof["claim"], proof["candidate"])
    weights = problem["sample_weight"]
    digest = hashlib.sha256(json.dumps(problem, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
    lines = [
        f"PROVED: {conclusion}",
        f"formulation: {problem['formulation']}",
        f"minimise:    {FORMULATIONS[problem['formulation']][2]}",
        f"parameters:  {textwrap.shorten(json.dumps(problem['parameters']), MAX_PRINTED_LENGTH)}",
        f"kernel:      {json.dumps(problem['kernel'])}",
        f"data:        {len(weights)} rows, {len(problem['X'][0])} features, weights s = {reprlib.repr(weights)}",
        f"SHA-256 of the problem: {digest}",
    ]
    return "\n".join(lines)


def main(arguments: list[str]) -> int:
    """Check the file named in `arguments`, print the result and return the exit code."""
    if len(arguments) != 1 or arguments[0] in ("-h", "--help"):
        print("usage: python check_proof.py FILE\nExit code 0 means that the claim in FILE is true.", file=sys.stderr)
        return 2
    try:
        with open(arguments[0], encoding="utf-8") as file:
            print(check_proof(file.read()))
    except (ProofError, OSError, UnicodeDecodeError) as error:
        print(f"NOT PROVED: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
