"""Checking a job's options against its formulation, and reading its training data."""

from ..core.arrays import Vector
from ..core.errors import InvalidInput
from ..core.named_kernels import KERNEL_PARAMETER_NAMES
from ..core.tasks import REGRESSION
from ..files import Dataset
from ..formulations import Formulation
from . import data_sources, features
from .options.formulation import accepts_argument
from .options.groups import Options, ProblemOptions


def get_kernel_name(problem_options: ProblemOptions) -> str:
    """Return the name that `create_kernel` takes for --kernel."""
    name = problem_options.get("kernel", "linear")
    return "poly" if name == "polynomial" else name


def check_problem_options(formulation_class: type[Formulation], read_options: Options, options: ProblemOptions) -> None:
    """Reject options that contradict each other, or that the formulation or the kernel would ignore."""
    name = formulation_class.name
    kernel_name = get_kernel_name(options)
    if options["no_label"] and formulation_class.task.requires_targets:
        raise InvalidInput(f"{name} needs labels. Omit --no-label, or pass --formulation enclosing_sphere.")
    if options["no_label"] and "target" in read_options:
        raise InvalidInput("--target names a label column, and --no-label says that there is none. Keep one of them.")
    if options["no_center"] and not options.get("standardize"):
        raise InvalidInput("--no-center modifies --standardize. Add that, or omit --no-center.")
    if options.get("standardize") and kernel_name == "precomputed":
        raise InvalidInput("--standardize is for features, not for a precomputed Gram matrix.")
    if "weights" in options and not accepts_argument(formulation_class, "sample_weight"):
        raise InvalidInput(f"{name} takes no --weights.")
    for parameter in ("gamma", "degree", "coef0"):
        if parameter in options and parameter not in KERNEL_PARAMETER_NAMES[kernel_name]:
            alternative = "rbf" if parameter == "gamma" else "poly"
            raise InvalidInput(
                f"The {kernel_name} kernel has no --{parameter}. Omit it, or pass --kernel {alternative}."
            )


def read_training_data(
    source: str,
    formulation_class: type[Formulation],
    read_options: Options,
    options: ProblemOptions,
    ignore_identifiers: bool,
) -> tuple[Dataset, Vector | None]:
    """Return the data and the row weights."""
    requires_targets = formulation_class.task.requires_targets
    requirements: Options = {
        "labeled": requires_targets,
        "allow_unlabeled": accepts_argument(formulation_class, "X_unlabeled"),
        "numeric_target": formulation_class.task is REGRESSION,
    }
    data = data_sources.read_training_source(source, read_options, requirements, ignore_identifiers)
    if requires_targets and data.y is None:
        raise InvalidInput(f"{source} has no labels, which {formulation_class.name} needs.")
    if formulation_class.task is REGRESSION and data.y is not None and data.y.dtype.kind == "U":
        raise InvalidInput(f"{source} has class labels, and {formulation_class.name} needs a number for each row.")
    weights = None
    if "weights" in options:
        data, weights = data_sources.extract_weight_column(data, options["weights"])
    if not (requires_targets or options["no_label"] or "target" in read_options):
        features.require_no_label_column(source, data, formulation_class.name)
    return data, weights
