"""Pickling through schemas, so that a pickle names no internal module, attribute or cache.

A pickle calls `svmatlas.restore_object(tag)` for an empty instance and then sets its state. The state holds a
`Record` under `RECORD_KEY`, beside any attributes that a user or a subclass has added.
"""

from collections.abc import Mapping
from dataclasses import MISSING, fields, is_dataclass
from functools import cache, cached_property
from typing import Any

from ... import __version__
from ..errors import InvalidInput
from . import restore_object
from .migration import migrate_state
from .schema import Schema, find_schema, get_schema, is_library_class

RECORD_KEY = "svmatlas"
PENDING_ATTRIBUTE = "_pending_rebuild"  # holds the result of `Schema.describe` until `Schema.rebuild` has run

type Record = tuple[int, dict[str, Any]]  # the schema's version, and the values by stored key


def persistent[T](cls: type[T]) -> type[T]:
    """Class decorator: pickle `cls` and its subclasses through their schemas."""
    hooks: dict[str, object] = {"__reduce_ex__": _reduce_named_tuple}
    if not issubclass(cls, tuple):
        hooks = {
            "__reduce_ex__": _reduce_instance,
            "__getstate__": _get_state,
            "__setstate__": _set_state,
            "__copy__": _copy_instance,
        }
    for name, hook in hooks.items():
        setattr(cls, name, hook)
    return cls


def lazily_persistent[T](cls: type[T]) -> type[T]:
    """Class decorator: `persistent`, for a schema with `rebuild`, which runs when a derived attribute is first read."""
    setattr(cls, "__getattr__", _get_derived_attribute)  # noqa: B010
    return persistent(cls)


def create_instance(tag: str, record: Record | None) -> object:
    """An instance of the class stored as `tag`: empty, or for a named tuple, filled from `record`."""
    schema = get_schema(tag)
    if record is None:
        return _allocate_instance(schema.cls)
    return schema.cls(**schema.rename_keys(_read_record(schema, record)))


def _allocate_instance(cls: Any) -> Any:
    return cls.__new__(cls)


def _require_schema(instance: object) -> Schema[Any]:
    schema = find_schema(type(instance))
    if schema is None:
        raise TypeError(f"{type(instance).__name__} is marked as persistent, but no table lists its schema.")
    return schema


def _read_record(schema: Schema[Any], record: Record) -> dict[str, Any]:
    version, values = record
    if version > schema.version:
        raise InvalidInput(
            f"The pickled {schema.tag} has version {version}; svmatlas {__version__} reads up to "
            f"version {schema.version}. Upgrade svmatlas."
        )
    return values


def _reduce_named_tuple(self: object, protocol: int) -> tuple[Any, ...]:
    schema = _require_schema(self)
    values = {key: getattr(self, name) for key, name in schema.attributes.items()}
    return restore_object, (schema.tag, (schema.version, values))


def _reduce_instance(self: object, protocol: int) -> str | tuple[Any, ...]:
    schema = _require_schema(self)
    reduced = object.__reduce_ex__(self, max(protocol, 2))
    if type(self) is not schema.cls:
        return reduced  # a user's subclass is stored under its own name
    return restore_object, (schema.tag,), *reduced[2:]


def _copy_instance(self: object) -> object:
    """A shallow copy shares the derived attributes and caches, which a pickle leaves out."""
    duplicate = _allocate_instance(type(self))
    vars(duplicate).update(vars(self))
    if isinstance(self, dict):
        duplicate.update(self)
    return duplicate


@cache
def _list_owned_attributes(cls: type) -> frozenset[str]:
    """The attributes that the library class `cls` stores or recomputes."""
    schema = find_schema(cls)
    assert schema is not None
    names = {PENDING_ATTRIBUTE, *schema.attributes.values(), *schema.derived_attributes}
    for base in cls.__mro__:
        names.update(name for name, member in vars(base).items() if isinstance(member, cached_property))
    if is_dataclass(cls):
        names.update(field.name for field in fields(cls) if not field.init and field.default is MISSING)
    return frozenset(names)


def _get_state(self: object) -> dict[str, Any]:
    attributes = dict(vars(self))
    if getattr(type(self), "__setstate__") is not _set_state:  # noqa: B009
        return attributes  # a subclass that sets its own state expects plain attributes
    schema = _require_schema(self)
    values = {key: attributes[name] for key, name in schema.attributes.items() if name in attributes}
    values |= attributes[PENDING_ATTRIBUTE] if PENDING_ATTRIBUTE in attributes else schema.describe(self)
    owned = _list_owned_attributes(next(filter(is_library_class, type(self).__mro__)))
    added = {name: value for name, value in attributes.items() if name not in owned}
    return {RECORD_KEY: (schema.version, values), **added}


def _set_state(self: object, state: Mapping[str, Any]) -> None:
    schema = _require_schema(self)
    added = dict(state)
    if RECORD_KEY in added:
        values = _read_record(schema, added.pop(RECORD_KEY))
    else:
        values, added = migrate_state(schema.tag, schema.attributes.keys(), state)
    attributes = vars(self)
    attributes.update(added)
    attributes.update({name: values[key] for key, name in schema.attributes.items() if key in values})
    if schema.rebuild is not None:
        described = {key: value for key, value in values.items() if key not in schema.attributes}
        attributes.setdefault(PENDING_ATTRIBUTE, described)
    for field in fields(self) if is_dataclass(self) else ():
        if field.name not in attributes and callable(field.default_factory):
            attributes[field.name] = field.default_factory()  # the field is newer than the pickle


def _get_derived_attribute(self: object, name: str) -> Any:
    attributes = dict(vars(self))
    if PENDING_ATTRIBUTE in attributes and not name.startswith("__"):
        schema = _require_schema(self)
        assert schema.rebuild is not None
        # Other threads may read `self` meanwhile, so a copy is rebuilt and then published in one update.
        described = attributes.pop(PENDING_ATTRIBUTE)
        rebuilt = object.__new__(type(self))
        vars(rebuilt).update(attributes)
        schema.rebuild(rebuilt, described)
        vars(self).update(vars(rebuilt))
        vars(self).pop(PENDING_ATTRIBUTE, None)
    return object.__getattribute__(self, name)
