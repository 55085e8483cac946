"""A schema maps the stored keys of one class to its attributes. Tags and keys are a file format and never change.

Each layer lists its schemas in a table, a module with a `SCHEMAS` tuple. A table is imported on first use.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from importlib import import_module
from typing import Any, cast

from ... import __version__
from ..errors import InvalidInput
from . import schema_tables

PACKAGE_PREFIX = "svmatlas."


class _AttributeRecorder:
    """Returns the name of whichever attribute is read."""

    def __getattr__(self, name: str) -> str:
        return name


@dataclass(frozen=True)
class Schema[T]:
    """The stored form of one class.

    Parameters
    ----------
    tag : str
        The name under which the class is stored.
    cls : type
        The class.
    fields : callable
        Maps an instance to {stored key: one attribute}. Attributes are written as code and not as strings,
        so that a type checker and a refactoring tool see them.
    derived : callable, optional
        Maps an instance to a tuple of the attributes that are recomputed and not stored. Cached properties and
        dataclass fields with `init=False` and no default need no entry.
    rebuild : callable, optional
        Sets the derived attributes of an instance, given the result of `describe`. It runs when one is first read.
    describe : callable, optional
        Maps an instance to the stored values that `rebuild` needs and that no attribute in `fields` holds.
    version : int
        Raised when a key changes its meaning, so that older releases refuse the state.
    """

    tag: str
    cls: type[T]
    fields: Callable[[T], Mapping[str, object]] = lambda _: {}
    derived: Callable[[T], tuple[object, ...]] = lambda _: ()
    rebuild: Callable[[T, Mapping[str, Any]], None] | None = None
    describe: Callable[[T], Mapping[str, object]] = lambda _: {}
    version: int = 1

    @cached_property
    def attributes(self) -> dict[str, str]:
        """The attribute name for each stored key."""
        return cast(dict[str, str], self.fields(cast(T, _AttributeRecorder())))

    @cached_property
    def derived_attributes(self) -> tuple[str, ...]:
        """The attribute names in `derived`."""
        return cast(tuple[str, ...], self.derived(cast(T, _AttributeRecorder())))

    def rename_keys(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """`values` by attribute name instead of by stored key. An unknown key raises `KeyError`."""
        return {self.attributes[key]: value for key, value in values.items()}


def iterate_schemas(module_name: str | None = None) -> Iterator[Schema[Any]]:
    """Every schema, or only those in the tables of the layer that contains `module_name`."""
    for table in schema_tables:
        if module_name is None or module_name.split(".")[1] == table.split(".")[0]:
            yield from import_module(PACKAGE_PREFIX + table).SCHEMAS


@cache
def get_schema(tag: str) -> Schema[Any]:
    """The schema with this tag."""
    for schema in iterate_schemas():
        if schema.tag == tag:
            return schema
    raise InvalidInput(f"svmatlas {__version__} has no stored class {tag!r}. Upgrade svmatlas.")


def find_schema(cls: type) -> Schema[Any] | None:
    """The schema of `cls`, or else of its nearest base class that has one."""
    for base in cls.__mro__:
        if is_library_class(base) and (schema := _find_exact_schema(base)):
            return schema
    return None


def is_library_class(cls: type) -> bool:
    """Whether svmatlas defines `cls`, as opposed to a user or another library."""
    return cls.__module__.startswith(PACKAGE_PREFIX)


@cache
def _find_exact_schema(cls: type) -> Schema[Any] | None:
    return next((schema for schema in iterate_schemas(cls.__module__) if schema.cls is cls), None)
