"""The SVM test set: named, versioned problems of every formulation, with proved bounds on their optima."""

import json
from os import PathLike
from pathlib import Path

import numpy as np

from .core.errors import InvalidInput, Unsupported
from .core.libsvm.text_format import format_rows
from .files.atomic_write import write_atomically
from .files.export import export
from .verify.instances.catalogue import Instance, list_instances, load_instance
from .verify.problem_file import encode_problem, encode_targets

__all__ = ["Instance", "export_instance", "list_instances", "load_instance"]


def export_instance(name: str, path: str | PathLike[str], form: str = "primal") -> None:
    """Write an instance for another solver.

    Parameters
    ----------
    name : str
        A name from `list_instances`.
    path : str or path-like
        The output file. ".mps", ".lp" and ".npz" hold one form of the problem, ".libsvm" its rows and targets, and
        ".json" the whole problem file.
    form : {"primal", "dual"}
        The form to write as ".mps", ".lp" or ".npz".
    """
    problem = load_instance(name).problem
    suffix = Path(path).suffix.lower()
    if suffix in (".mps", ".lp", ".npz"):
        export(problem, path, form)
        return
    if suffix == ".json":
        text = json.dumps(encode_problem(problem))
    elif suffix == ".libsvm":
        has_unit_weights = np.array_equal(problem.weights, np.ones(problem.X.shape[0]))
        if not has_unit_weights or problem.space.size != problem.X.shape[0]:
            raise Unsupported(f"{name} has row weights or unlabelled rows, which a LIBSVM file cannot hold; use .json.")
        targets = encode_targets(problem) or [1] * problem.X.shape[0]
        text = "".join(format_rows(np.array(targets)[:, None], problem.X, index_base=1))
    else:
        raise InvalidInput(f"{path} must end in .mps, .lp, .npz, .libsvm or .json, which selects the format.")
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="ascii")
