"""The script that `svmatlas show NAME --code` prints: a formulation's cvxpy functions, copied from its source."""

import inspect
import sys

from ...core.errors import Unsupported
from .formulation import Formulation

SHARED_FUNCTIONS = ("build_primal", "build_dual")  # a module may import these
HEADER = '''"""{statement}
"""

from __future__ import annotations

import cvxpy as cp
import numpy as np'''

FOOTER = """for form, program in build_example().items():
    program.solve(cp.SCIP if program.is_mixed_integer() else cp.CLARABEL)
    print(f"{form}: {program.status}, objective {program.value:.6f}")
    for name, variable in program.var_dict.items():
        print(f"  {name} = {(np.round(variable.value, 4) + 0.0).tolist()}")"""


def generate_reference_script(formulation_class: type[Formulation]) -> str:
    """Return a script that solves a formulation's cvxpy forms on a small example, without svmatlas.

    Parameters
    ----------
    formulation_class : type
        The script holds the functions of its module, from the first through `build_example`.
    """
    module = sys.modules[formulation_class.__module__]
    functions = {
        name: member
        for name, member in vars(module).items()
        if inspect.isfunction(member) and (member.__module__ == module.__name__ or name in SHARED_FUNCTIONS)
    }
    if "build_example" not in functions:
        raise Unsupported(f"{formulation_class.name} has no reference script: its module defines no build_example().")
    names = list(functions)
    sources = [inspect.getsource(functions[name]).rstrip() for name in names[: names.index("build_example") + 1]]
    return "\n\n\n".join([HEADER.format(statement=formulation_class.statement()), *sources, FOOTER])
