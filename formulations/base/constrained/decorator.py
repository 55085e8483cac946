"""The class decorator that makes a formulation accept `constraints`."""

from collections.abc import Callable
from functools import wraps
from typing import Concatenate, cast

from ..formulation import Formulation
from .statement import ConstrainedStatement

DELEGATED_METHODS = (
    "primal",
    "dual",
    "wolfe_dual",
    "from_primal",
    "from_dual",
    "box_qp",
    "from_box_qp",
    "to_box_qp",
    "from_ray",
    "detect_infeasibility",
    "find_trivial_solution",
    "compute_objective_bounds",
    "get_variable_shapes",
    "find_support",
    "build_model",
    "plant_optimum",
    "generate_constrained_results",
)


def accepts_constraints[T: Formulation](cls: type[T]) -> type[T]:
    """Class decorator for a formulation with `HasLossTerms`: given constraints, it uses a `ConstrainedStatement`.

    The class may name a subclass of that as its `constrained_statement_class`.
    """
    cls.supports_constraints = True
    statement_class = getattr(cls, "constrained_statement_class", ConstrainedStatement)
    setattr(cls, "generate_constrained_results", ConstrainedStatement.generate_constrained_results)  # noqa: B010
    for name in DELEGATED_METHODS:
        if hasattr(cls, name):
            setattr(cls, name, _delegate(getattr(cls, name), statement_class, name))
    return cls


def _delegate[**P, R](
    method: Callable[Concatenate[Formulation, P], R], statement_class: type[ConstrainedStatement], name: str
) -> Callable[Concatenate[Formulation, P], R]:
    """Return a method that calls `method`, or for a problem with constraints, `name` of its `statement_class`."""

    @wraps(method)
    def call_method(problem: Formulation, /, *args: P.args, **kwargs: P.kwargs) -> R:
        if not problem.constraints:
            return method(problem, *args, **kwargs)
        return cast(R, getattr(statement_class(problem), name)(*args, **kwargs))

    return call_method
