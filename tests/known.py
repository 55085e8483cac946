"""Problems with known answers, and inputs that break other tools, as formulations."""

import json
from fractions import Fraction
from pathlib import Path

import numpy as np
import svmatlas as sa

CASES_DIRECTORY = Path(__file__).parent / "cases"
KERNELS = {"linear": sa.Linear, "polynomial": sa.Polynomial, "rbf": sa.RBF, "sigmoid": sa.Sigmoid}


def _load_cases(name, key):
    cases = json.loads((CASES_DIRECTORY / name).read_text(encoding="utf-8"))[key]
    return {case["id"]: case for case in cases if case["formulation"] in sa.catalogue}


KNOWN = _load_cases("known_answers.json", "problems")
FIELD = _load_cases("field_cases.json", "cases")


def parse_number(value):
    if isinstance(value, list):
        return [parse_number(item) for item in value]
    if isinstance(value, str) and value not in ("full", "pairwise"):
        return float(value) if "inf" in value else float(Fraction(value))
    return value


def parse_ranges(expected):
    """(lower, upper) arrays for a value, a {min, max} range, or nested lists of them."""
    if isinstance(expected, list):
        return tuple(np.array(side) for side in zip(*map(parse_ranges, expected), strict=True))
    if isinstance(expected, dict):
        return parse_number(expected["min"]), parse_number(expected["max"])
    return parse_number(expected), parse_number(expected)


def build_problem(case, **changes):
    params = {name: parse_number(value) for name, value in case["params"].items()}
    if "kernel" in params:
        arguments = {name: parse_number(value) for name, value in params["kernel"].items() if name != "name"}
        params["kernel"] = KERNELS[params["kernel"]["name"]](**arguments)
    if case.get("sample_weight") is not None:
        params["sample_weight"] = case["sample_weight"]
    X, y = case["X"], case["y"]
    if y is not None and None in y:
        params["X_unlabeled"] = [row for row, label in zip(X, y, strict=True) if label is None]
        X = [row for row, label in zip(X, y, strict=True) if label is not None]
        y = [label for label in y if label is not None]
    return sa.catalogue[case["formulation"]](*([X] if y is None else [X, y]), **(params | changes))
