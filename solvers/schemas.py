"""The stored form of what the solvers report."""

from typing import Any

from ..core.persistence.schema import Schema
from .cvxpy_backend import Observation

SCHEMAS: tuple[Schema[Any], ...] = (
    Schema(
        "Observation",
        Observation,
        lambda observation: {
            "status": observation.status,
            "objective": observation.objective,
            "complementarity": observation.complementarity,
            "binaries": observation.binaries,
        },
    ),
)
