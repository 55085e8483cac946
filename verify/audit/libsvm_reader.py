"""Read the `svm_model` of LIBSVM's Python interface."""

from typing import Any

import numpy as np

from ...core.errors import InvalidInput
from ...core.libsvm.model import SVM_TYPE_TASKS, SVM_TYPES, LibsvmModel
from ...core.libsvm.text_format import KERNEL_TYPES, convert_support_vectors, infer_index_base
from ...core.named_kernels import create_kernel
from ...core.tasks import CLASSIFICATION
from .external_model import ExternalModel, SolverRecord

type SvmModel = Any  # a ctypes structure of the optional package libsvm


def is_svm_model(model: object) -> bool:
    """Return whether `model` is an `svm_model`, without importing its package."""
    return hasattr(model, "sv_coef")


def read_svm_model(structure: SvmModel, index_base: int | None) -> ExternalModel:
    """Return the model in `structure`. `index_base` is inferred if it is None."""
    parameters = structure.param
    class_count = structure.nr_class
    vector_count = structure.l
    if class_count < 2:
        raise InvalidInput("This model was trained on one class, so it holds no solution.")
    svm_type = SVM_TYPES[parameters.svm_type]
    is_classifier = SVM_TYPE_TASKS[svm_type] is CLASSIFICATION
    kernel_name = list(KERNEL_TYPES.values())[parameters.kernel_type]
    kernel = create_kernel(kernel_name, degree=parameters.degree, gamma=parameters.gamma, coef0=parameters.coef0)
    rows = structure.get_SV()
    vectors, support = convert_support_vectors(rows, kernel)
    is_trained = bool(structure.sv_indices)  # a loaded model has none, and its training parameters are uninitialised
    if is_trained and support is None:
        support = np.array(structure.sv_indices[:vector_count], dtype=np.intp) - 1
    model = LibsvmModel(
        svm_type,
        kernel,
        labels=np.array(structure.label[:class_count] if is_classifier else [], dtype=np.int64),
        class_sizes=np.array(structure.nSV[:class_count] if is_classifier else [vector_count]),
        coef=np.column_stack([structure.sv_coef[column][:vector_count] for column in range(class_count - 1)]),
        intercepts=-np.array(structure.rho[: class_count * (class_count - 1) // 2]),
        vectors=vectors,
        support=support,
        index_base=infer_index_base(rows) if index_base is None else index_base,
    )
    if not is_trained:
        return ExternalModel(model)
    # The class weights belong to a parameter object that may have been freed, so only their count is read.
    class_factors = None if parameters.nr_weight else np.ones(len(model.class_sizes))
    return ExternalModel(model, SolverRecord(parameters.eps), parameters.C, parameters.nu, parameters.p, class_factors)
