"""The one way in which a command line names a solver."""

import pkgutil
import shlex
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import click

from ...core.errors import InvalidInput

if TYPE_CHECKING:
    from ...formulations import Formulation

LIBSVM_PREFIX = "libsvm:"
SOLVER_HELP = """\b
A SOLVER is one of:
  smo, clarabel, ...               a built-in solver or a cvxpy back end
  module:function, file.py:function
  './solver {problem} {solution}'  a program that reads and writes JSON; no shell runs it
  'libsvm:svm-train -h 0'          a program with LIBSVM's options and files"""


class NamedSolver(NamedTuple):
    """A solver, with the text that named it."""

    name: str
    solver: str | Callable[[Formulation], object]  # a built-in solver stays a name, as `crosscheck` takes it

    def create_function(self, tol: float) -> Callable[[Formulation], object]:
        """Return a solver function. A built-in solver is run at `tol`."""
        from ...solvers.solve import solve_without_warning

        if callable(self.solver):
            return self.solver
        function = partial(solve_without_warning, solver=self.solver, tol=tol)
        vars(function)["__name__"] = self.solver
        return function


class SolverType(click.ParamType[NamedSolver]):
    """Converts an argument with `parse_solver`."""

    name = "solver"

    def convert(
        self, value: str | NamedSolver, param: click.Parameter | None, ctx: click.Context | None
    ) -> NamedSolver:
        return value if isinstance(value, NamedSolver) else parse_solver(value)


def parse_solver(text: str) -> NamedSolver:
    """Return the solver that `text` names, as `SOLVER_HELP` describes, or raise `InvalidInput`."""
    from ...solvers.cvxpy_backend import get_cvxpy_solver_name
    from ...solvers.dispatch import NATIVE_SOLVERS
    from ...verify.programs.command import PLACEHOLDERS, CommandSolver
    from ...verify.programs.libsvm import LibsvmSolver

    if text.startswith(LIBSVM_PREFIX):
        executable, *options = _split_arguments(text.removeprefix(LIBSVM_PREFIX)) or ["svm-train"]
        return NamedSolver(text, LibsvmSolver(executable, options))
    if any(placeholder in text for placeholder in PLACEHOLDERS):
        return NamedSolver(text, CommandSolver(_split_arguments(text)))
    if ":" in text:
        return NamedSolver(text, _import_function(text))
    if text.lower() not in NATIVE_SOLVERS:
        try:
            get_cvxpy_solver_name(text)
        except InvalidInput as error:
            raise InvalidInput(f"{error}\n{SOLVER_HELP.removeprefix('\b\n')}") from None
    return NamedSolver(text, text)


def _split_arguments(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise InvalidInput(f"Cannot split {text!r} into arguments: {error}.") from None


def _import_function(text: str) -> Callable[[Formulation], object]:
    """Import `module:function`, searching the working directory first, or `path/file.py:function`."""
    module_name, _, function_name = text.rpartition(":")
    directory = Path.cwd()
    if module_name.endswith(".py"):
        directory = Path(module_name).resolve().parent
        module_name = Path(module_name).stem
    sys.path.insert(0, str(directory))  # it stays, so that child processes can import the function too
    try:
        function: object = pkgutil.resolve_name(f"{module_name}:{function_name}")
    except Exception as error:  # importing runs the module's code
        raise InvalidInput(f"Cannot import the solver {text}: {type(error).__name__}: {error}") from error
    if not callable(function):
        raise InvalidInput(f"The solver {text} must be a function of a problem, not {type(function).__name__}.")
    return function
