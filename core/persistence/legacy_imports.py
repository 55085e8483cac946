"""Resolves the class paths in the pickles of 0.1.0 and 0.2.0, wherever those classes are defined today.

`pickle.load` imports a module and reads a name from it. For each module in the migration table, this import hook
supplies an empty module if the path does not exist, and a module `__getattr__` for the class names that it lacks.
"""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from .migration import LEGACY_CLASSES, DiscardedObject

# With their parent packages, which `pickle.load` imports first.
LEGACY_MODULES = frozenset(
    module.rsplit(".", depth)[0] for module in LEGACY_CLASSES for depth in range(module.count("."))
)


class LegacyFinder:
    """A meta path finder for the modules in `LEGACY_MODULES`."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in LEGACY_MODULES:
            return None
        for finder in sys.meta_path:
            spec = None if type(finder).__name__ == type(self).__name__ else finder.find_spec(name, path, target)
            if spec is not None and spec.loader is not None:
                spec.loader = _LegacyLoader(spec.loader)  # type: ignore[assignment]
                return spec
        return ModuleSpec(name, _LegacyLoader(None), is_package=True)  # type: ignore[arg-type]


class _LegacyLoader:
    """Executes a module with its own loader, if it has one, and then adds the lookup of legacy class names."""

    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if self._loader is not None:
            assert module.__spec__ is not None
            module.__loader__ = module.__spec__.loader = self._loader
            self._loader.exec_module(module)
        if module.__name__ in LEGACY_CLASSES:
            _add_legacy_lookup(module)


def _add_legacy_lookup(module: ModuleType) -> None:
    legacy_classes = LEGACY_CLASSES[module.__name__]
    own_lookup = vars(module).get("__getattr__")

    def get_attribute(name: str) -> Any:
        if name in legacy_classes:
            from .schema import get_schema

            tag = legacy_classes[name]
            return DiscardedObject if tag is None else get_schema(tag).cls
        if own_lookup is not None:
            return own_lookup(name)
        raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

    vars(module)["__getattr__"] = get_attribute


def install_legacy_finder() -> None:
    """Install the import hook. It must precede the import of every module in `LEGACY_MODULES`."""
    sys.meta_path.insert(0, LegacyFinder())
