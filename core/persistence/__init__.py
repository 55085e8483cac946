"""Stored state that does not follow Python names: the schemas, the pickle hooks and the migration of old pickles."""

from typing import Any

schema_tables: list[str] = []


def register_schema_tables(*module_names: str) -> None:
    """Add modules that have a `SCHEMAS` tuple, named relative to the package root. Each is imported on first use."""
    schema_tables.extend(module_names)


def restore_object(tag: str, record: tuple[int, dict[str, Any]] | None = None) -> object:
    """Create an object for `pickle.load`. Every pickle names this function, so its name and signature are fixed.

    Parameters
    ----------
    tag : str
        The name under which the object's class is stored.
    record : tuple, optional
        For a named tuple, its schema's version and its values. `pickle` sets any other object's state afterwards.
    """
    from .pickling import create_instance

    return create_instance(tag, record)


restore_object.__module__ = "svmatlas"  # the path that pickles record
