"""The MODEL argument: a model file of ours or of LIBSVM's, and the data to apply it to."""

from dataclasses import replace
from typing import NamedTuple

from ..core.errors import InvalidInput
from ..core.kernels import Precomputed
from ..core.libsvm.model import LibsvmModel
from ..core.tasks import REGRESSION
from ..files import Dataset, Layout
from ..files.archive import is_archive
from ..files.libsvm_model import is_libsvm_model, load_libsvm
from ..files.remedies import DROP_UNSEEN
from ..learn.persistence.native import SavedModel, load_model
from .data_sources import read_data_source
from .options.groups import Options
from .terminal import ExitCode, get_exit_code, print_notice

type Predictor = SavedModel | LibsvmModel


class ModelAndData(NamedTuple):
    """A model, and the rows of the file `source` with the model's features."""

    source: str
    predictor: Predictor
    data: Dataset


def load_model_and_data(source: str, model_path: str, read_options: Options) -> ModelAndData:
    """Load the model and read the data. The two paths may be in either order."""
    if _is_model_file(source) and not _is_model_file(model_path):
        source, model_path = model_path, source
    if is_libsvm_model(model_path):
        return _read_for_libsvm_model(
            source, load_libsvm(model_path, index_base=read_options.get("index_base")), read_options
        )
    model = load_model(model_path)
    if get_exit_code(model.status) is not ExitCode.OK:
        print_notice(f"Warning: {model_path} was not certified when it was trained ({model.status}).")
    return ModelAndData(source, model, _read_rows(source, model, model.layout, read_options))


def get_target_quantile(predictor: Predictor) -> float | None:
    """Return the conditional quantile that a regression estimates, if its file records one."""
    return predictor.parameters.get("quantile") if isinstance(predictor, SavedModel) else None


def _is_model_file(path: str) -> bool:
    return is_archive(path) or is_libsvm_model(path)


def _read_rows(source: str, predictor: Predictor, layout: Layout | None, read_options: Options) -> Dataset:
    task = predictor.task
    return read_data_source(
        source,
        read_options,
        like=layout,
        labeled=task.requires_targets,
        allow_unlabeled=True,
        numeric_target=task is REGRESSION,
        precomputed=isinstance(predictor.kernel, Precomputed),
    )


def _read_for_libsvm_model(source: str, model: LibsvmModel, read_options: Options) -> ModelAndData:
    """Read the features up to the last that a support vector has. A table's one extra column is the label."""
    if model.vectors is None:
        assert model.support is not None
        layout = Layout(int(model.support.max(initial=0)) + 1, index_base=1)
        return ModelAndData(source, model, _read_rows(source, model, layout, read_options | {"drop_unseen": True}))
    feature_count = max(model.vectors.shape[1] - model.index_base, 1)
    layout = Layout(feature_count, target_position=feature_count + 1, index_base=model.index_base)
    try:
        return ModelAndData(source, model, _read_rows(source, model, layout, read_options))
    except InvalidInput as error:
        if DROP_UNSEEN not in error.remedies:
            raise
    # LIBSVM's kernels also count the features that no support vector has.
    data = _read_rows(source, model, None, read_options | {"index_base": 0})
    return ModelAndData(source, replace(model, index_base=0), data)
