"""Completes an estimator's numpydoc sections from its base classes, so that each entry is written once."""

import inspect
import re

INHERITED_SECTIONS = ("Parameters", "Attributes")
SECTION_HEADER = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
ENTRY = re.compile(r"^(\w+) : .*(?:\n +.*)*", re.MULTILINE)


def inherit_docstring[T](cls: type[T]) -> type[T]:
    """Class decorator: append the parameters and attributes that only the base classes of `cls` document."""
    summary, own_sections = _split_sections(cls)
    library_classes = [base for base in cls.__mro__ if base.__module__.startswith(__package__)]
    sections = {}
    for title in INHERITED_SECTIONS:
        entries: dict[str, str] = {}
        for base in library_classes:
            for entry in ENTRY.finditer(_split_sections(base)[1].get(title, "")):
                entries.setdefault(entry[1], entry[0])
        sections[title] = "\n".join(entries.values())
    sections |= {title: body for title, body in own_sections.items() if title not in sections}
    formatted = [f"{title}\n{'-' * len(title)}\n{body.strip()}" for title, body in sections.items()]
    cls.__doc__ = "\n\n".join([summary.strip(), *formatted]) + "\n"
    return cls


def _split_sections(cls: type) -> tuple[str, dict[str, str]]:
    """Return the summary of the docstring of `cls`, and the body of each section by title."""
    summary, *parts = SECTION_HEADER.split(inspect.cleandoc(cls.__doc__ or ""))
    return summary, dict(zip(parts[::2], parts[1::2], strict=True))
