"""Read and write LIBSVM's model format: header lines, a line "SV", and a line for each support vector."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from os import PathLike

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ..arrays import Array, Indices, Matrix
from ..errors import InvalidInput, Unsupported
from ..kernels import Kernel, Precomputed
from ..named_kernels import KERNEL_CLASSES, KERNEL_PARAMETER_NAMES, create_kernel
from ..tasks import CLASSIFICATION
from .model import SVM_TYPE_TASKS, SVM_TYPES, LibsvmModel, SvmType

type SparseRow = Mapping[int, float]  # by feature index, as in LIBSVM's Python interface
type Header = Mapping[str, Sequence[str]]

KERNEL_TYPES = {  # the name in `core.named_kernels` of each kernel_type, in the order of the option -t
    "linear": "linear",
    "polynomial": "poly",
    "rbf": "rbf",
    "sigmoid": "sigmoid",
    "precomputed": "precomputed",
}
MAX_INT32 = 2**31 - 1


def describe_kernel(kernel: Kernel) -> tuple[str, dict[str, float]]:
    """Return the kernel_type of `kernel` and its parameters, or raise `Unsupported` if LIBSVM has no such kernel."""
    for kernel_type, name in KERNEL_TYPES.items():
        if type(kernel) is KERNEL_CLASSES[name]:
            parameters = {parameter: getattr(kernel, parameter) for parameter in KERNEL_PARAMETER_NAMES[name]}
            if not any(map(np.ndim, parameters.values())):
                return kernel_type, parameters
    raise Unsupported(f"LIBSVM has no kernel {kernel!r:.80}, and only a scalar gamma.")


def validate_index_base(index_base: int | None) -> None:
    """Raise `InvalidInput` unless `index_base` is 0, 1 or None."""
    if index_base not in (None, 0, 1):
        raise InvalidInput(f"index_base must be 0 or 1, not {index_base!r}.")


def infer_index_base(rows: Iterable[SparseRow]) -> int:
    """Return 0 if any row uses feature index 0, and otherwise 1, which is LIBSVM's convention."""
    return 0 if any(0 in row for row in rows) else 1


def build_sparse_matrix(rows: Sequence[SparseRow], index_base: int = 0) -> Matrix:
    """Return `rows` as a CSR array with feature `index_base` in column 0."""
    indices = [index for row in rows for index in row]
    if invalid := [index for index in indices if not index_base <= index <= MAX_INT32]:
        raise InvalidInput(f"Feature {invalid[0]} is outside the range from index_base={index_base} to {MAX_INT32}.")
    columns = np.array(indices, dtype=np.intp) - index_base
    values = [value for row in rows for value in row.values()]
    row_starts = np.cumsum([0, *map(len, rows)])
    return sparse.csr_array((values, columns, row_starts), (len(rows), columns.max(initial=0) + 1), dtype=float)


def convert_support_vectors(rows: Sequence[SparseRow], kernel: Kernel) -> tuple[Matrix | None, Indices | None]:
    """Return a model's `vectors` and `support`. With a precomputed kernel, feature 0 is the one-based row number."""
    if not isinstance(kernel, Precomputed):
        return build_sparse_matrix(rows), None
    if not all(1 <= row.get(0, 0) <= MAX_INT32 for row in rows):
        raise InvalidInput("A precomputed model's support vectors must each be 0:n, with a row number n from 1.")
    return None, np.array([row[0] for row in rows], dtype=np.intp) - 1


def read_model(path: str | PathLike[str], index_base: int | None = None) -> LibsvmModel:
    """Return the model in the file `path`. Its numbers need not be finite. `index_base` is inferred by default."""
    validate_index_base(index_base)
    try:
        with open(path, encoding="ascii") as file:
            lines = (line.split() for line in file if line.strip())
            header = _read_header(lines)
            coef_rows, rows = _read_support_vectors(lines)
        return _build_model(header, coef_rows, rows, infer_index_base(rows) if index_base is None else index_base)
    except OSError as error:
        raise InvalidInput(f"Cannot read the model {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InvalidInput(f"{path}: This is not a LIBSVM model, which is ASCII text.") from None
    except InvalidInput as error:
        error.add_prefix(f"{path}: ")
        raise


def _read_header(lines: Iterator[list[str]]) -> Header:
    header: dict[str, list[str]] = {}
    for key, *values in lines:
        if key == "SV":
            return header
        header[key] = values
    raise InvalidInput('This is not a LIBSVM model, which has a line "SV".')


def _read_support_vectors(lines: Iterator[list[str]]) -> tuple[list[list[float]], list[SparseRow]]:
    """Return the coefficients and the features of each support vector."""
    coef_rows = []
    rows: list[SparseRow] = []
    for vector_index, tokens in enumerate(lines):
        try:
            coef_rows.append([float(token) for token in tokens if ":" not in token])
            entries = (token.split(":") for token in tokens if ":" in token)
            rows.append({int(index): float(value) for index, value in entries})
        except ValueError:
            raise InvalidInput(f"Cannot read support vector {vector_index}: {' '.join(tokens):.80}") from None
    return coef_rows, rows


def _parse_numbers(header: Header, key: str, dtype: type[np.generic], count: int) -> Array:
    """Return the `count` numbers in the header line `key`."""
    try:
        return np.array(header[key], dtype=dtype).reshape(count)
    except KeyError, ValueError, OverflowError:
        line = " ".join(header.get(key, ()))
        raise InvalidInput(f"The header line {key} must have {count} number(s), not {line!r:.80}.") from None


def _parse_choice[T: str](header: Header, key: str, choices: Sequence[T]) -> T:
    value = " ".join(header.get(key, ()))
    if value not in choices:
        raise InvalidInput(f"The header line {key} must be one of {', '.join(choices)}, not {value!r:.80}.")
    return choices[choices.index(value)]


def _parse_kernel(header: Header) -> Kernel:
    name = KERNEL_TYPES[_parse_choice(header, "kernel_type", list(KERNEL_TYPES))]
    parameters = {key: _parse_numbers(header, key, np.float64, 1).item() for key in KERNEL_PARAMETER_NAMES[name]}
    return create_kernel(name, **parameters)


def _build_model(header: Header, coef_rows: list[list[float]], rows: list[SparseRow], index_base: int) -> LibsvmModel:
    svm_type: SvmType = _parse_choice(header, "svm_type", SVM_TYPES)
    kernel = _parse_kernel(header)
    vector_count = _parse_numbers(header, "total_sv", np.int32, 1).item()
    if len(rows) != vector_count:
        raise InvalidInput(f"The model is truncated or inconsistent: it lists {len(rows)} of {vector_count} vectors.")
    class_count = 2
    labels = np.empty(0, np.int64)
    class_sizes = np.array([vector_count])
    if SVM_TYPE_TASKS[svm_type] is CLASSIFICATION:
        class_count = _parse_numbers(header, "nr_class", np.uint32, 1).item()
        labels = _parse_numbers(header, "label", np.int64, class_count)
        class_sizes = _parse_numbers(header, "nr_sv", np.uint32, class_count).astype(np.intp)
        if not 0 < len(set(labels)) == class_count or class_sizes.sum() != vector_count:
            raise InvalidInput(f"The labels must be distinct, and nr_sv must sum to total_sv = {vector_count}.")
    rho = _parse_numbers(header, "rho", np.float64, class_count * (class_count - 1) // 2)
    if any(len(coef_row) != class_count - 1 for coef_row in coef_rows):
        raise InvalidInput(f"With nr_class {class_count}, each support vector needs {class_count - 1} coefficient(s).")
    coef = np.reshape(coef_rows, (vector_count, class_count - 1))
    vectors, support = convert_support_vectors(rows, kernel)
    return LibsvmModel(svm_type, kernel, labels, class_sizes, coef, -rho, vectors, support, index_base)


def format_model(model: LibsvmModel) -> Iterator[str]:
    """Yield the lines of the file for `model`, at full precision."""
    kernel_type, kernel_parameters = describe_kernel(model.kernel)
    yield f"svm_type {model.svm_type}\n"
    yield f"kernel_type {kernel_type}\n"
    for name, value in kernel_parameters.items():
        yield f"{name} {value!r}\n"
    yield f"nr_class {len(model.labels) or 2}\n"
    yield f"total_sv {len(model.coef)}\n"
    yield f"rho {_format_numbers(-model.intercepts)}\n"
    if len(model.labels):
        yield f"label {_format_numbers(model.labels)}\n"
        yield f"nr_sv {_format_numbers(model.class_sizes)}\n"
    yield "SV\n"
    if model.vectors is None:
        assert model.support is not None
        yield from format_rows(model.coef, model.support[:, None] + 1, index_base=0)
    else:
        yield from format_rows(model.coef, model.vectors, index_base=0)


def format_rows(prefixes: Array, rows: Matrix, index_base: int) -> Iterator[str]:
    """Yield a line for each of `rows`: the numbers in that row of `prefixes`, then its stored `index:value` entries."""
    rows = sparse.csr_array(rows).sorted_indices()
    for prefix, start, end in zip(prefixes, rows.indptr[:-1], rows.indptr[1:], strict=True):
        entries = zip(rows.indices[start:end].tolist(), rows.data[start:end].tolist(), strict=True)
        tokens = [f"{index + index_base}:{value!r}" for index, value in entries]
        yield " ".join([_format_numbers(prefix), *tokens]) + " \n"


def _format_numbers(values: ArrayLike) -> str:
    return " ".join(map(repr, np.asarray(values).tolist()))
