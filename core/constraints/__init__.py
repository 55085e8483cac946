"""Linear constraints on the weights and on the decision values."""

from .linear import Constraint, DecisionConstraint, WeightConstraint, validate_constraints
from .system import ConstraintSystem, build_constraint_system

__all__ = [
    "Constraint",
    "ConstraintSystem",
    "DecisionConstraint",
    "WeightConstraint",
    "build_constraint_system",
    "validate_constraints",
]
