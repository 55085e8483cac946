"""A timeout for cvxpy solvers that have no option for one: solve in a child process, and kill it at the deadline.

The child runs this file as a script, so it imports nothing from the package.
"""

import math
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import cvxpy as cp
from cvxpy.lin_ops import lin_utils
from cvxpy.reductions.solution import Solution

STARTUP_SECONDS = 5.0  # added to the time limit, for the child to import cvxpy


def solve_in_subprocess(program: cp.Problem, solver: str, seconds: float) -> str:
    """Solve `program` in place and return its status, which is "user_limit" with no point after a timeout."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "exchange.pickle"
        path.write_bytes(pickle.dumps((program.objective, program.constraints, solver, lin_utils.ID_COUNTER.count)))
        timeout = seconds + STARTUP_SECONDS if math.isfinite(seconds) else None
        try:
            subprocess.run([sys.executable, "-P", __file__, path], capture_output=True, timeout=timeout, check=True)
        except subprocess.TimeoutExpired:
            return "user_limit"
        except subprocess.CalledProcessError:
            return "solver_error"
        program.unpack(pickle.loads(path.read_bytes()))
    return str(program.status)


def _solve_file(path: Path) -> None:
    objective, constraints, solver, next_id = pickle.loads(path.read_bytes())
    lin_utils.ID_COUNTER.count = next_id  # new variables must not reuse the ids of the unpickled ones
    program = cp.Problem(objective, constraints)
    program.solve(solver)
    found = program.solution
    path.write_bytes(pickle.dumps(Solution(found.status, found.opt_val, found.primal_vars, found.dual_vars, {})))


if __name__ == "__main__":
    _solve_file(Path(sys.argv[1]))
