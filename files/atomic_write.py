"""Write files atomically, and escape text that a spreadsheet would evaluate."""

import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ..core.errors import InvalidInput

type PathLike = str | os.PathLike[str]

_FORMULA_PREFIXES = ("=", "+", "-", "@")
_SIGNED_NUMBER = re.compile(r"[-+]\d*\.?\d*")


def resolve_writable_path(path: PathLike) -> Path:
    """Return `path` with symbolic links resolved, or raise if it cannot be written."""
    resolved_path = Path(os.path.realpath(path))
    if os.path.exists(resolved_path) and not os.path.isfile(resolved_path):
        raise InvalidInput(f"Cannot write {os.fspath(path)}: it is a directory or a device. Pass a file name.")
    if not os.path.isdir(resolved_path.parent):
        raise InvalidInput(f"Cannot write {os.fspath(path)}: there is no directory {resolved_path.parent}.")
    is_read_only_file = os.path.exists(resolved_path) and not os.access(resolved_path, os.W_OK)
    if is_read_only_file or not os.access(resolved_path.parent, os.W_OK):
        raise InvalidInput(f"Cannot write {os.fspath(path)}: the file or its directory is read-only.")
    return resolved_path


@contextmanager
def write_atomically(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path with the directory and suffix of `path`. On success, sync it and rename it to `path`."""
    resolved_path = resolve_writable_path(path)
    temporary_path = resolved_path.with_name(f".svmatlas-{secrets.token_hex(6)}{Path(path).suffix.lower()}")
    try:
        temporary_path.touch(exist_ok=False)
        if resolved_path.exists():
            shutil.copymode(resolved_path, temporary_path)
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        temporary_path.replace(resolved_path)
    except OSError as error:
        raise InvalidInput(f"Cannot write {os.fspath(path)}: {error.strerror or error}. It is unchanged.") from error
    finally:
        with suppress(OSError):
            temporary_path.unlink()


def escape_spreadsheet_cell(value: object) -> object:
    """Return `value`, with a leading apostrophe if it is text that a spreadsheet would evaluate as a formula."""
    if not isinstance(value, str) or not value.lstrip().startswith(_FORMULA_PREFIXES):
        return value
    return value if _SIGNED_NUMBER.fullmatch(value) else f"'{value}"
