"""Rebuild the problems that a model in LIBSVM's form solves, and undo its scalings and signs."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...core.arrays import Indices, Variables, Vector, sum_by_index
from ...core.kernels import Precomputed
from ...core.libsvm.layout import list_class_pairs
from ...core.tasks import CLASSIFICATION, REGRESSION
from ...formulations import EpsilonRegression, Formulation, NuRegression, NuSVM, OneClass, SoftMargin
from .external_model import ExternalModel, TrainingData, get_vector_classes
from .stopping_rules import FEASIBILITY_TOLERANCE, LiblinearRule, LibsvmRule

MIN_DIVISOR = 1e-300  # replaces a weight of 0


class Subproblem(NamedTuple):
    """One optimisation problem inside a model. `rows` are the indices of its rows in the training data."""

    title: str
    problem: Formulation
    variables: Variables
    rows: Indices
    stopping_rule: LibsvmRule | LiblinearRule


def build_subproblems(
    external: ExternalModel, data: TrainingData, support: Indices, notes: list[str]
) -> Iterator[Subproblem]:
    """Yield each problem with the model's variables for it, and append to `notes` the parameters that are inferred.

    Parameters
    ----------
    external : ExternalModel
        The model.
    data : TrainingData
        Its training rows.
    support : ndarray of int
        The training row of each support vector.
    notes : list of str
        The report's notes.
    """
    if external.model.task is CLASSIFICATION:
        yield from _build_class_pairs(external, data, support, notes)
    elif external.model.task is REGRESSION:
        yield _build_regression(external, data, support, notes)
    else:
        yield _build_one_class(external, data, support, notes)


def _build_class_pairs(
    external: ExternalModel, data: TrainingData, support: Indices, notes: list[str]
) -> Iterator[Subproblem]:
    model = external.model
    labels = model.labels
    if model.svm_type == "c_svc":
        external = _infer_costs(external, data.weights[support], notes)
    weights = data.weights if external.class_factors is None else data.weights * external.class_factors[data.targets]
    vector_classes = get_vector_classes(model)
    for pair, (first, second) in enumerate(list_class_pairs(len(labels))):
        rows = np.flatnonzero((data.targets == first) | (data.targets == second))
        points = data.X[rows][:, rows] if isinstance(model.kernel, Precomputed) else data.X[rows]
        signs = np.where(data.targets[rows] == first, 1, -1)
        coef = np.where(vector_classes == first, model.coef[:, second - 1], model.coef[:, first])
        alpha = signs * sum_by_index(support, coef, len(weights))[rows]
        rule = LibsvmRule(model.kernel, points, signs, alpha, weights[rows], bias=model.intercepts[pair])
        # LIBSVM's function is positive for the pair's first label, and a formulation's for the larger label.
        b = rule.bias if labels[first] > labels[second] else -rule.bias
        y = labels[data.targets[rows]]
        keywords: dict[str, Any] = {"kernel": model.kernel, "sample_weight": weights[rows], "allow_indefinite": True}
        title = "" if len(labels) == 2 else f"classes {labels[first]} and {labels[second]}"
        if model.svm_type == "c_svc":
            problem = SoftMargin(points, y, C=external.C or 1, **keywords)
            costs = np.where(weights[rows] > 0, problem.C, 0.0) * weights[rows]
            yield Subproblem(title, problem, {"alpha": alpha, "b": b}, rows, replace(rule, upper_bounds=costs))
        else:
            nu = external.nu or _infer_nu(alpha, weights[rows], notes if pair == 0 else [])
            rho = nu / (np.abs(alpha).sum() or 1)  # LIBSVM divides the solution by ρ, and Σα = ν recovers it
            scale = rho * weights[rows].sum()
            rule = replace(rule, upper_bounds=weights[rows] / scale, gradient_scale=scale, objective_scale=rho**2)
            variables = {"alpha": rho * alpha, "b": rho * b, "rho": rho}
            yield Subproblem(title, NuSVM(points, y, nu=nu, **keywords), variables, rows, rule)


def _infer_costs(external: ExternalModel, support_weights: Vector, notes: list[str]) -> ExternalModel:
    """Return `external` with C and the class weights, where they are not recorded, read from the largest α."""
    model = external.model
    vector_classes = get_vector_classes(model)
    magnitudes = np.abs(model.coef)
    max_alphas = np.zeros(len(model.labels))
    np.maximum.at(max_alphas, vector_classes, magnitudes.max(axis=1) / np.maximum(support_weights, MIN_DIVISOR))
    factors = np.ones(len(model.labels)) if external.class_factors is None else external.class_factors
    C = external.C
    if C is None:
        C = _report_inferred("C", float((max_alphas / np.maximum(factors, MIN_DIVISOR)).max()) or 1.0, notes)
    if external.class_factors is None and max_alphas.all() and np.ptp(max_alphas) > 0:
        # A class's largest α is its upper bound if several coefficients equal it.
        is_bound = [(magnitudes[vector_classes == index] == alpha).sum() > 1 for index, alpha in enumerate(max_alphas)]
        factors = np.where(is_bound, max_alphas / C, np.maximum(max_alphas / C, 1))
        if (factors != 1).any():
            listed = ", ".join(f"{label}: {factor:.6g}" for label, factor in zip(model.labels, factors, strict=True))
            notes.append(f"Its α suggest the class weights {{{listed}}}. Pass class_weight to check them.")
    return replace(external, C=C, class_factors=factors)


def _infer_nu(alpha: Vector, weights: Vector, notes: list[str]) -> float:
    """Return the ν at which the largest α is at its upper bound."""
    magnitudes = np.abs(alpha)
    upper_bound = (magnitudes / np.maximum(weights, MIN_DIVISOR)).max() or 1
    return _report_inferred("nu", _clip_nu(magnitudes.sum() / upper_bound / weights.sum()), notes)


def _build_one_class(external: ExternalModel, data: TrainingData, support: Indices, notes: list[str]) -> Subproblem:
    """LIBSVM stores α and ρ times ν·Σweight, so that the bound on α is the row's weight."""
    model = external.model
    X, _, weights = data
    alpha = sum_by_index(support, model.coef[:, 0], len(weights))
    rho = -model.intercepts[0]
    nu = external.nu or _report_inferred("nu", _clip_nu(alpha.sum() / weights.sum()), notes)
    scale = nu * weights.sum()
    problem = OneClass(X, kernel=model.kernel, nu=nu, sample_weight=weights, allow_indefinite=True)
    rule = LibsvmRule(model.kernel, X, np.ones(len(weights)), alpha, weights)
    rule = replace(rule, margin=rho, margin_scale=abs(rho), signed_total=scale, objective_scale=scale**-2)
    return Subproblem("", problem, {"alpha": alpha / scale, "rho": rho / scale}, np.arange(len(weights)), rule)


def _build_regression(external: ExternalModel, data: TrainingData, support: Indices, notes: list[str]) -> Subproblem:
    """LIBSVM stores α − α*, and not ε."""
    model = external.model
    X, y, weights = data
    b = model.intercepts[0]
    coef = sum_by_index(support, model.coef[:, 0], len(weights))
    alpha = np.stack([coef.clip(min=0), (-coef).clip(min=0)])
    mean_alpha = alpha.sum() / weights.sum()  # at most C·ν, with equality if ε > 0
    min_cost = (np.abs(coef) / np.maximum(weights, MIN_DIVISOR)).max()
    if model.svm_type == "nu_svr" and external.nu:
        min_cost = max(min_cost, mean_alpha / external.nu)
    C = external.C or _report_inferred("C", float(min_cost) or 1.0, notes)
    keywords: dict[str, Any] = {"kernel": model.kernel, "C": C, "sample_weight": weights, "allow_indefinite": True}
    signs = np.repeat([1, -1], len(y))
    rule = LibsvmRule(model.kernel, X, signs, alpha.ravel(), np.tile(C * weights, 2), bias=b)
    rule = replace(rule, margin=signs * np.tile(y, 2), margin_scale=float(y[weights > 0].std()))

    problem: Formulation
    if model.svm_type == "epsilon_svr":
        epsilon = external.epsilon
        if epsilon is None:
            epsilon = _report_inferred("epsilon", rule.estimate_epsilon(), notes)
        problem = EpsilonRegression(X, y, epsilon=epsilon, **keywords)
    else:
        nu = external.nu or _report_inferred("nu", _clip_nu(mean_alpha / C), notes)
        problem = NuRegression(X, y, nu=nu, **keywords)
        has_slack = mean_alpha < C * nu * (1 - FEASIBILITY_TOLERANCE)
        epsilon = 0.0 if has_slack else rule.estimate_epsilon()
        # The tolerance applies to the two sides of the tube separately, and so to ε too.
        rule = replace(rule, max_total=C * nu * weights.sum(), gradient_scale=0.5)
    rule = replace(rule, margin=rule.margin - epsilon)
    return Subproblem("", problem, {"alpha": alpha.T, "b": b}, np.arange(len(y)), rule)


def _clip_nu(nu: float) -> float:
    return float(nu) if 0 < nu < 1 else 1.0


def _report_inferred(name: str, value: float, notes: list[str]) -> float:
    """Return `value`, and append to `notes` that it stands for the parameter `name`."""
    notes.append(f"The model does not record {name}; its α imply {name} = {value:.9g}. Pass {name} to check it.")
    return value
