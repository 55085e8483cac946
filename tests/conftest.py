import importlib
import os
import pkgutil

import pytest
import svmatlas
from hypothesis import HealthCheck, settings

# Hypothesis draws from the constants of the imported modules, so its examples repeat only if all are imported first.
for layer in ("core", "formulations", "solvers", "verify", "files", "plots", "learn", "cli"):
    for module in pkgutil.walk_packages([os.path.join(svmatlas.__path__[0], layer)], f"svmatlas.{layer}."):
        importlib.import_module(module.name)

# Only the checks on elapsed time are off. Excessive filtering of examples fails a test.
_untimed = {"deadline": None, "suppress_health_check": [HealthCheck.too_slow], "database": None}
settings.register_profile("quick", max_examples=25, derandomize=True, **_untimed)
settings.register_profile("long", max_examples=10_000, derandomize=False, print_blob=True, **_untimed)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


class PlainDirectories:
    """The repository root has an __init__.py, but pytest must not import it a second time."""

    @pytest.hookimpl(tryfirst=True)
    def pytest_collect_directory(self, path, parent):
        return pytest.Dir.from_parent(parent, path=path)


def pytest_configure(config):
    config.pluginmanager.register(PlainDirectories())
