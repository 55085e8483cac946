"""Building the data, the kernel and the problem from a command's options."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..core.arrays import Array, Indices, Matrix, Vector
from ..core.errors import InvalidInput
from ..core.kernels import Kernel
from ..core.named_kernels import create_kernel
from ..core.tasks import CLASSIFICATION, REGRESSION, Task
from ..core.validation import as_matrix, as_weights
from ..files import Dataset
from ..files.data.table.feature_checks import is_label_name
from ..files.scaling import Scaling
from ..formulations import Formulation
from ..formulations.base.binary import TwoClass
from ..learn.semi_supervised import apply_semi_supervised_defaults
from . import data_sources, features
from .class_labels import check_class_sizes, require_class_labels
from .job_inputs import check_problem_options, get_kernel_name, read_training_data
from .options.formulation import accepts_argument, get_formulation_class, select_formulation_keywords
from .options.groups import Options, ProblemOptions
from .terminal import Record, announce_compilation

MAX_LISTED_CLASSES = 6
DEFAULT_POLYNOMIAL_COEF0 = 1.0


@dataclass(frozen=True, eq=False)
class Job:
    """A formulation with its data and keywords.

    Attributes
    ----------
    source : str
        The DATA argument.
    data : Dataset
        The rows as they were read.
    weights : ndarray or None
        The --weights of every row of `data`.
    formulation_class : type
        The formulation.
    problem_options, read_options : dict
        The command's options.
    parameters : dict
        The formulation's keywords that do not depend on the features.
    scaling : Scaling or None
        The standardisation of the features.
    """

    source: str
    data: Dataset
    weights: Vector | None
    formulation_class: type[Formulation]
    problem_options: ProblemOptions
    read_options: Options
    parameters: Options
    scaling: Scaling | None = None

    @classmethod
    def from_options(
        cls,
        source: str,
        read_options: Options,
        problem_options: ProblemOptions,
        formulation_options: Options,
        *,
        ignore_identifiers: bool = False,
        standardize_dense: bool = False,
    ) -> Job:
        """Read `source`, and check the options against the data and the formulation.

        `ignore_identifiers` excludes columns that identify rows, which are otherwise an error. `standardize_dense`
        makes --standardize the default for dense features.
        """
        announce_compilation()
        formulation_class = get_formulation_class(problem_options["formulation"])
        check_problem_options(formulation_class, read_options, problem_options)
        parameters = select_formulation_keywords(
            formulation_class, formulation_options | {"C": problem_options.get("C")}
        )
        data, weights = read_training_data(source, formulation_class, read_options, problem_options, ignore_identifiers)
        problem_options = data_sources.resolve_kernel(data, problem_options)
        job = cls(source, data, weights, formulation_class, problem_options, read_options, parameters)
        if job.task is CLASSIFICATION and job.y is not None:
            if not read_options.get("exact_labels"):
                is_marked = "target" in read_options or is_label_name(data.layout.target_name or "")
                is_column_inferred = data.layout.target_position is not None and not is_marked
                require_class_labels(job.y, job.describe_data(), is_column_inferred)
            check_class_sizes(job.y, job.describe_data())
        has_features = job.kernel_name != "precomputed"
        if problem_options.get("standardize", standardize_dense and has_features and isinstance(data.X, np.ndarray)):
            return job.standardize_features()
        if (
            has_features
            and "standardize" not in problem_options
            and not isinstance(problem_options.get("gamma"), tuple)
        ):
            features.warn_about_units(data)
        return job

    @property
    def task(self) -> Task:
        return self.formulation_class.task

    @property
    def kernel_name(self) -> str:
        return get_kernel_name(self.problem_options)

    @property
    def is_semi_supervised(self) -> bool:
        return accepts_argument(self.formulation_class, "X_unlabeled")

    @property
    def is_pairwise(self) -> bool:
        """Whether there are more classes than the formulation separates in one problem."""
        return issubclass(self.formulation_class, TwoClass) and not self.is_semi_supervised and len(self.classes) > 2

    @cached_property
    def scaled_rows(self) -> Matrix:
        """Every row of `data`, after `scaling`."""
        return self.data.X if self.scaling is None else self.scaling(self.data.X)

    @cached_property
    def X(self) -> Matrix:
        """The scaled rows, except the unlabelled ones."""
        return self.scaled_rows[~self.data.unlabeled] if self.is_semi_supervised else self.scaled_rows

    @cached_property
    def y(self) -> Array | None:
        """The targets of `X`, or None if the task has none."""
        if self.data.y is None or not self.is_semi_supervised:
            return self.data.y
        labels = self.data.y[~self.data.unlabeled]
        is_integral = labels.dtype.kind == "f" and not (labels % 1).any()
        return labels.astype(np.int64) if is_integral else labels

    @cached_property
    def classes(self) -> list[object]:
        return list(np.unique(self.y).tolist()) if self.task is CLASSIFICATION and self.y is not None else []

    @cached_property
    def kernel(self) -> Kernel:
        options = self.problem_options
        return create_kernel(
            self.kernel_name,
            gamma=options.get("gamma", "scale"),
            degree=options.get("degree", 3),
            coef0=options.get("coef0", DEFAULT_POLYNOMIAL_COEF0 if self.kernel_name == "poly" else 0.0),
            X=as_matrix(self.scaled_rows, copy=False),
            weights=as_weights(self.weights, len(self.data.unlabeled)),
        )

    @cached_property
    def keywords(self) -> Options:
        """Every keyword of the formulation. A kernel among `parameters` replaces that of the options."""
        keywords: Options = {"kernel": self.kernel} | self.parameters
        is_unlabeled = self.data.unlabeled
        if self.weights is not None:
            keywords["sample_weight"] = self.weights[~is_unlabeled]
        if self.y is None:
            return keywords
        if "class_weight" in keywords:
            keywords["class_weight"] = convert_class_weight_keys(keywords["class_weight"], self.y)
        if self.is_semi_supervised:
            keywords["X_unlabeled"] = self.scaled_rows[is_unlabeled]
            keywords = apply_semi_supervised_defaults(keywords, self.y, int(is_unlabeled.sum()))
        return keywords

    @cached_property
    def target_quantile(self) -> float | None:
        """The conditional quantile that a regression estimates, if any."""
        return self.build_problem().target_quantile if self.task is REGRESSION else None

    @property
    def has_preprocessing(self) -> bool:
        """Whether the features depend on statistics of the training rows."""
        return self.scaling is not None or self.data.parsed_values is not None

    def replace_kernel(self, name: str) -> Job:
        """Return a copy with the kernel called `name`."""
        return replace(self, problem_options=self.problem_options | {"kernel": name})

    def suggest_improvements(self) -> str:
        """Return advice for a model that does not beat the baseline."""
        suggestions = ["other parameters", "another --kernel"]
        if self.scaling is None:
            suggestions.append("--standardize")
        if accepts_argument(self.formulation_class, "class_weight") and "class_weight" not in self.parameters:
            suggestions.append("--class-weight balanced for a rare class")
        return f"Try {', '.join(suggestions[:-1])} or {suggestions[-1]}."

    def build_problem(self) -> Formulation:
        """Return the problem on every row."""
        self.require_single_problem()
        arrays = [self.X] if self.y is None else [self.X, self.y]
        return self.formulation_class(*arrays, **self.keywords)

    def require_single_problem(self) -> None:
        """Raise `InvalidInput` if the classes are trained in pairs."""
        if self.is_pairwise:
            raise InvalidInput(
                f"This needs one problem, and {self.formulation_class.name} separates two classes, not "
                f"{len(self.classes)}. Pass --formulation msvm, or choose another label column with --target. "
                f"({self.describe_data()})"
            )

    def standardize_features(self) -> Job:
        """Return a copy whose features have variance 1, and mean 0 wherever that affects the model."""
        center = not self.problem_options["no_center"] and features.needs_centering(
            self.data.X, self._is_translation_invariant
        )
        return replace(self, scaling=features.fit_scaling(self.data.X, self.data.layout, self.weights, center))

    def preprocess_fold(self, training_counts: Indices) -> dict[str, Matrix]:
        """Encode, impute and standardise every row by the statistics of one fold's training and unlabelled rows."""
        is_unlabeled = self.data.unlabeled
        weights = as_weights(self.weights, len(is_unlabeled)).copy()
        weights[~is_unlabeled] *= training_counts
        X = self.data.encode_fold(weights)
        if self.scaling is not None:
            X = features.fit_scaling(X, self.data.layout, weights, center=bool(self.scaling.mean.any()))(X)
        return {"X": X[~is_unlabeled], "X_unlabeled": X[is_unlabeled]} if is_unlabeled.any() else {"X": X}

    def _is_translation_invariant(self) -> bool:
        """Return whether adding a vector to every row leaves the predictions unchanged."""
        if self.kernel_name != "linear":
            return self.kernel_name == "rbf"
        if self.y is None or not self.is_pairwise:
            return self.build_problem().is_translation_invariant
        one_against_rest = replace(self.data, y=self.y == self.y[0])
        parameters = {name: value for name, value in self.parameters.items() if name != "class_weight"}
        return replace(self, data=one_against_rest, parameters=parameters)._is_translation_invariant()

    def build_record(self) -> Record:
        """Return the keys that every command's JSON object has."""
        row_count, feature_count = self.data.X.shape
        return {
            "formulation": self.formulation_class.name,
            "kernel": repr(self.keywords["kernel"]),
            "data": {
                "rows": row_count,
                "features": feature_count,
                "target": self._get_target_column(),
                "classes": self.classes,
                "feature_names": self.data.layout.feature_names,
                "encodings": features.describe_encodings(self.data.layout),
            },
        }

    def format_heading(self) -> str:
        """Return the lines that say which columns were read as the label and as the features."""
        feature_names = features.describe_features(self.data, self.read_options.get("ignore", ()))
        return f"{self.describe_data()}\nfeatures: {feature_names}"

    def describe_data(self) -> str:
        """Return one line with the size of the data and its labels."""
        row_count, feature_count = self.data.X.shape
        parts = [f"{row_count} rows", f"{feature_count} {'standardised ' if self.scaling else ''}features"]
        if self.data.unlabeled.any():
            parts.append(f"{self.data.unlabeled.sum()} unlabelled")
        parts.append(self._describe_targets())
        return f"{self.source}: {', '.join(parts)}"

    def _describe_targets(self) -> str:
        if self.y is None:
            return "no label"
        column = self._get_target_column()
        location = f" in column {column!r}" if column else ""
        if self.task is REGRESSION:
            return f"targets{location}: {self.y.min():.6g} to {self.y.max():.6g}"
        labels = ", ".join(map(str, self.classes[:MAX_LISTED_CLASSES]))
        suffix = f", … ({len(self.classes)} in all)" if len(self.classes) > MAX_LISTED_CLASSES else ""
        return f"labels{location}: {labels}{suffix}"

    def _get_target_column(self) -> str | int | None:
        layout = self.data.layout
        return None if self.y is None else layout.target_name or layout.target_position


def convert_class_weight_keys(
    class_weight: dict[str, float] | str | None, y: Array | None
) -> dict[str, float] | dict[float, float] | str | None:
    """Convert the labels in --class-weight, which are text, to the type of `y`."""
    if not isinstance(class_weight, dict) or y is None or y.dtype.kind == "U":
        return class_weight
    try:
        return {float(label): weight for label, weight in class_weight.items()}
    except ValueError:
        raise InvalidInput(f"--class-weight names {list(class_weight)}, but the labels are numbers.") from None
