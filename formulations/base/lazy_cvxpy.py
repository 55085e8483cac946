"""`cp` is cvxpy, imported at its first attribute access. Until then `sys.modules` has no entry for it."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["cp"]


class _LazyCvxpy:
    """A proxy that forwards public attributes to the cvxpy module."""

    def __getattr__(self, name: str) -> object:
        if name.startswith("_"):  # doctest and inspect probe every global for names such as __wrapped__
            raise AttributeError(name)
        return getattr(import_module("cvxpy"), name)


if TYPE_CHECKING:
    import cvxpy as cp
else:
    cp = _LazyCvxpy()
