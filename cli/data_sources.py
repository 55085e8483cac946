"""The DATA argument: a file, or a data set that ships with scikit-learn."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from ..core.arrays import Vector
from ..core.errors import InvalidInput
from ..core.validation import as_weights
from ..files import Dataset, Layout, read_data
from ..files.archive import is_archive
from ..files.atomic_write import resolve_writable_path
from .column_errors import list_rejected_columns, resolve_column_errors
from .options.groups import Options, ProblemOptions
from .terminal import print_notice

BUNDLED_PREFIX = "sklearn:"
BUNDLED_NAMES = ("breast_cancer", "digits", "iris", "wine")


def read_data_source(source: str, read_options: Options, **requirements: Any) -> Dataset:
    """Read DATA and print the reader's notes. `requirements` are the command's own keywords for `read_data`."""
    if is_archive(source):
        raise InvalidInput(f"{source} is a saved model, not data. To apply it: svmatlas predict DATA {source}")
    if source.startswith(BUNDLED_PREFIX):
        if any(read_options.values()):
            raise InvalidInput(f"{source} is not a file: omit the options for reading one.")
        return _load_bundled_data(source, requirements.get("labeled", True), requirements.get("like"))
    data = read_data(source, **read_options, **requirements)
    _print_notes(source, data.notes)
    return data


def read_training_source(
    source: str, read_options: Options, requirements: Options, ignore_identifiers: bool
) -> Dataset:
    """Read DATA for training, with one error for all the columns that need a decision.

    `ignore_identifiers` excludes the columns that identify rows, with a note, where they would be an error.
    """
    try:
        return read_data_source(source, read_options, **requirements)
    except InvalidInput as error:
        if not list_rejected_columns(error):
            raise
        data = resolve_column_errors(error, source, read_options | requirements, ignore_identifiers)
    _print_notes(source, data.notes)
    return data


def _print_notes(source: str, notes: Iterable[str]) -> None:
    for note in notes:
        print_notice(f"Note: {source}: {note}")


def _load_bundled_data(source: str, is_labeled: bool, training_layout: Layout | None) -> Dataset:
    name = source.removeprefix(BUNDLED_PREFIX)
    if name not in BUNDLED_NAMES:
        choices = ", ".join(BUNDLED_PREFIX + choice for choice in BUNDLED_NAMES)
        raise InvalidInput(f"There is no data set {source!r}. Try {choices}.")
    from sklearn import datasets

    bunch = getattr(datasets, f"load_{name}")()
    y = bunch.target_names[bunch.target]
    names = tuple(map(str, bunch.feature_names))
    layout = training_layout or Layout(len(names), names, "class", len(names) + 1, text_labels=y.dtype.kind == "U")
    required_names = layout.feature_names or names
    if missing_names := [name for name in required_names if name not in names]:
        raise InvalidInput(f"{source} has no column {missing_names[0]!r}, which the model was trained on.")
    X = bunch.data[:, [names.index(name) for name in required_names]]
    return Dataset(X, y if is_labeled else None, np.zeros(len(X), bool), layout)


def resolve_kernel(data: Dataset, problem_options: ProblemOptions) -> ProblemOptions:
    """Return `problem_options` with the precomputed kernel selected if `data` is a Gram matrix."""
    if not data.is_precomputed:
        return problem_options
    kernel = problem_options.get("kernel", "precomputed")
    if kernel != "precomputed" or problem_options.get("standardize"):
        option = "--standardize" if kernel == "precomputed" else f"--kernel {kernel}"
        raise InvalidInput(
            f"{option} needs features, but the file is in LIBSVM's precomputed format. "
            "Omit that option, or pass --index-base 0 to read each index as a feature."
        )
    return problem_options | {"kernel": "precomputed"}


def check_output_paths(output_paths: Iterable[str | None], *input_paths: str) -> None:
    """Reject, before any work, a path that cannot be written or that the command also reads or writes."""
    used_paths = [Path(os.path.realpath(path)) for path in input_paths]
    for path in filter(None, output_paths):
        resolved_path = resolve_writable_path(path)
        if resolved_path in used_paths:
            raise InvalidInput(f"Writing {path} would overwrite another file of this command. Choose another name.")
        used_paths.append(resolved_path)


def extract_weight_column(data: Dataset, column_name: str) -> tuple[Dataset, Vector]:
    """Return `data` without the feature `column_name`, and that feature's values as row weights."""
    try:
        data, values = data.split_column(column_name)
    except InvalidInput as error:
        error.add_prefix("--weights ")
        raise
    return data, as_weights(values, len(values))
