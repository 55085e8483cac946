"""Estimators, multiclass schemes, model selection and bounds. Names load when first used."""

from importlib import import_module
from typing import Any

_EXPORTS = {
    "estimators": "SVC NuSVC L1SVC RLPClassifier LPSVC MSVC S3VC SVDD",
    "kernel_selection": "select_kernel",
    "bounds.leave_one_out": "leave_one_out_bounds",
    "multiclass.fit": "fit_multiclass MulticlassFit",
    "selection.paths": "grid path Grid Path",
    "bounds.risk": "risk_bounds minimize_structural_risk",
    "persistence.native": "save load",
    "multiclass.voting": "Classifier clipped",
}
_HOME = {name: module for module, names in _EXPORTS.items() for name in names.split()}
__all__ = list(_HOME)


def __getattr__(name: str) -> Any:
    if name not in _HOME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOME[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
