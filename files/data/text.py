"""Decode a text file into lines."""

import io
from collections.abc import Iterator
from itertools import islice

from ...core.errors import InvalidInput
from ..remedies import ENCODING_ADVICE
from .dataset import Layout

_UNICODE_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_DEFAULT_CODE_PAGE = "cp1252"  # a numeric table has too few letters to distinguish several code pages
_BYTE_ORDER_MARK = "\ufeff"


class TextFile:
    """A re-iterable sequence of lines. Decoding is incremental, so only the bytes stay in memory.

    Parameters
    ----------
    content : bytes
        The file's content.
    encoding : str
        The text encoding.
    skipped_line_count : int
        The number of leading lines to skip.
    """

    def __init__(self, content: bytes, encoding: str, skipped_line_count: int) -> None:
        self.content = content
        self.encoding = encoding
        self.first_line_number = skipped_line_count + 1

    @property
    def is_unicode(self) -> bool:
        """Whether the encoding is ASCII or a UTF, which unlike a code page can be verified from the bytes."""
        return self.encoding.lower().startswith(("ascii", "utf"))

    def __iter__(self) -> Iterator[str]:
        """Yield the lines from `first_line_number` on."""
        try:
            lines = io.TextIOWrapper(io.BytesIO(self.content), self.encoding)
            for line_number, line in enumerate(lines, 1):
                if line_number < self.first_line_number:
                    continue
                if "\0" in line:
                    raise InvalidInput(t"Line {line_number} contains a NUL character. Remove it. {ENCODING_ADVICE}")
                yield line.removeprefix(_BYTE_ORDER_MARK)
        except (UnicodeError, LookupError) as error:
            raise InvalidInput(t"Cannot read the file as {self.encoding} ({error}). {ENCODING_ADVICE}") from error

    def read_first_lines(self, line_count: int) -> list[str]:
        """Return the first `line_count` lines that are neither blank nor comments."""
        data_lines = (line for line in self if line.strip()[:2] not in ("", "#", "# "))
        return list(islice(data_lines, line_count))


def detect_encoding(content: bytes, like: Layout | None) -> str:
    """Return the encoding of `content`, or raise if it is not text. A code page is that of `like`, if it has one."""
    import chardet

    code_page = like.read_options.get("encoding", _DEFAULT_CODE_PAGE) if like else _DEFAULT_CODE_PAGE
    candidates = (*_UNICODE_ENCODINGS, code_page)
    try:
        detection = chardet.detect(
            content,
            max_bytes=len(content) + 1,
            include_encodings=candidates,
            no_match_encoding=code_page,
        )
    except ValueError as error:
        raise InvalidInput(t"Cannot detect the training file's encoding, {code_page}. {ENCODING_ADVICE}") from error
    if detection["encoding"] is None:
        raise InvalidInput(t"The file has no known format and contains control characters. {ENCODING_ADVICE}")
    return detection["encoding"]
