"""Decompress files within a limit, so that a small file cannot exhaust the memory."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib

from ..core.errors import InvalidInput, TooLarge

MIN_SIZE_LIMIT = 2**28  # content of up to 256 MiB is accepted at any compression ratio
MAX_COMPRESSION_RATIO = 50
_CHUNK_SIZE = 2**24
_CODECS = (
    (re.compile(rb"\x1f\x8b"), "gzip", gzip),
    (re.compile(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)"), "bz2", bz2),
    (re.compile(rb"\xfd7zXZ\0"), "xz", lzma),
)


def check_expanded_size(expanded_size: int, file_size: int, min_size_limit: int = MIN_SIZE_LIMIT) -> None:
    """Raise `TooLarge` if a file of `file_size` bytes may not expand to `expanded_size` bytes."""
    size_limit = max(min_size_limit, MAX_COMPRESSION_RATIO * file_size)
    if expanded_size > size_limit:
        raise TooLarge(
            f"The file expands from {file_size:,} bytes to more than the limit of {size_limit:,}. "
            "If you trust it, store it without compression."
        )


def check_zip_size(archive: zipfile.ZipFile, file_size: int, min_size_limit: int = MIN_SIZE_LIMIT) -> None:
    """Apply `check_expanded_size` to the members' declared sizes, at which `zipfile` stops reading."""
    members = archive.infolist()
    # zipfile decompresses the other methods without a bound on the output.
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        raise InvalidInput("The zip archive uses a compression method other than deflate. Save it again.")
    check_expanded_size(sum(member.file_size for member in members), file_size, min_size_limit)


def decompress_content(content: bytes) -> bytes:
    """Return `content`, decompressed if it has the signature of gzip, bz2 or xz."""
    for signature, format_name, codec in _CODECS:
        if not signature.match(content):
            continue
        output = io.BytesIO()
        try:
            with codec.open(io.BytesIO(content)) as stream:
                while chunk := stream.read(_CHUNK_SIZE):
                    check_expanded_size(output.tell() + len(chunk), len(content))
                    output.write(chunk)
        except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
            raise InvalidInput(f"The {format_name} file is damaged or truncated ({error}). Copy it again.") from error
        return output.getvalue()
    return content
