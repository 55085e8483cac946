"""Column names that are distinct, and that LP and MPS readers parse as names."""

import re
from collections.abc import Sequence

MAX_NAME_LENGTH = 200  # the LP format allows 255 characters, including any prefix and suffix added here
ESCAPE_PREFIX = "x_"
_LP_KEYWORDS = (
    "min minimize minimise minimum max maximize maximise maximum st subject such to that bound bounds free "
    "bin binary binaries gen general generals int integer integers semi semis sos sos1 sos2 s1 s2 lazy user obj"
)
_MPS_KEYWORDS = (
    "name objsense objsence objname rows columns rhs rhs_v range ranges marker quadobj qsection qmatrix qcmatrix "
    "csection delayedrows modelcuts usercuts lazycons indicators sets gencons pwlobj pwlnam pwlcon"
)
_KEYWORDS = frozenset(f"{_LP_KEYWORDS} {_MPS_KEYWORDS}".split())
# LP readers take a leading digit, e, inf or nan for part of a number. That also covers `end` and `ENDATA`.
_NUMBER_PREFIX = re.compile(r"[\d_e]|inf|nan|$", re.IGNORECASE)


def escape_names(names: Sequence[str]) -> list[str]:
    """Return distinct names for a text format. A name that is already valid and distinct is kept."""
    escaped_names = [_escape_name(name) for name in names]
    order = sorted(range(len(names)), key=lambda index: escaped_names[index] != names[index])
    unique_names = deduplicate_names([escaped_names[index] for index in order])
    return [name for _, name in sorted(zip(order, unique_names, strict=True))]


def deduplicate_names(names: Sequence[str]) -> list[str]:
    """Return `names` with a numeric suffix on each repetition."""
    original_names = set(names)
    last_suffixes: dict[str, int] = {}
    unique_names = []
    for name in names:
        if name not in last_suffixes:
            last_suffixes[name] = 1
            unique_names.append(name)
            continue
        last_suffixes[name] += 1
        while f"{name}__{last_suffixes[name]}" in original_names:
            last_suffixes[name] += 1
        unique_names.append(f"{name}__{last_suffixes[name]}")
    return unique_names


def _escape_name(name: str) -> str:
    """Return `name` truncated, in ASCII, and with a prefix if a reader would parse it as a keyword or a number."""
    name = re.sub(r"\W", "_", name[:MAX_NAME_LENGTH], flags=re.ASCII)
    is_reserved = name.lower() in _KEYWORDS or _NUMBER_PREFIX.match(name)
    return ESCAPE_PREFIX + name if is_reserved else name
