"""The structured parts of an error or warning message.

A message is a template string. An interpolated `Location`, `Parameter` or `Remedy` is kept as data, so that a
caller can read it, renumber it or format it differently. Every other interpolation is formatted at once.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from string.templatelib import Template, convert


@dataclass(frozen=True)
class Location:
    """The zero-based position of a value in an array."""

    row: int
    column: int | None = None

    def __str__(self) -> str:
        return f"row {self.row}" if self.column is None else f"row {self.row}, column {self.column}"


@dataclass(frozen=True)
class Parameter:
    """The argument that a message is about."""

    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Remedy:
    """A change that a message recommends.

    Parameters
    ----------
    name : str
        The keyword to set, or the action to take.
    value : bool, int or str, optional
        The keyword's recommended value.
    text : str, optional
        The wording in a message. The default is `name=value`, or `name` if there is no value.
    """

    name: str
    value: bool | int | str | None = None
    text: str | None = None

    def __str__(self) -> str:
        if self.text is not None:
            return self.text
        if self.value is None:
            return self.name
        literal = f'"{self.value}"' if isinstance(self.value, str) else self.value
        return f"{self.name}={literal}"


type MessagePart = str | Location | Parameter | Remedy

RESCALE_FEATURES = Remedy("rescale_features", text="Rescale the features")
RAISE_TIME_LIMIT = Remedy("time_limit")
USE_AUTO_SOLVER = Remedy("solver", "auto")
USE_SMO_SOLVER = Remedy("solver", "smo")


def iterate_parts(template: Template) -> Iterator[MessagePart]:
    """Yield the text and the structured parts of `template`, and of the templates nested in it, in order."""
    for item in template:
        if isinstance(item, str):
            yield item
        elif isinstance(item.value, Template):
            yield from iterate_parts(item.value)
        elif isinstance(item.value, Location | Parameter | Remedy):
            yield item.value
        else:
            yield format(convert(item.value, item.conversion), item.format_spec)
