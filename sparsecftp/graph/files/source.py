"""A file's bytes, unpacked if they are compressed."""

import bz2
import codecs
import gzip
import lzma
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sparsecftp import limits
from sparsecftp.errors import InputError, TooLargeError

PathLike = str | os.PathLike[str]

_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"BZh": bz2, b"\xfd7zXZ": lzma}
_CHUNK = 2**26


@contextmanager
def reading(path: PathLike) -> Iterator[bytes]:
    """The content of the file. Errors that are raised meanwhile gain the file's name."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must be the name of a file, not {type(path).__name__}")
    try:
        yield _content(path)
    except (InputError, TooLargeError) as error:
        raise type(error)(f"{os.fspath(path)}: {error}") from None


def as_text(content: bytes) -> bytes:
    """`content` without a byte-order mark, and with every line ended by a newline."""
    if b"\0" in content:
        raise InputError(
            "the file is not UTF-8 text: it is UTF-16, or a binary format; save it as UTF-8 text"
        )
    text = content.removeprefix(codecs.BOM_UTF8)
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if not text or text.isspace():
        raise InputError("line 1: the file is empty; check that it was written or copied in full")
    return text if text.endswith(b"\n") else text + b"\n"


def require_size(size: int) -> None:
    """Refuse content of more bytes than a table can index."""
    limits.require(size, limits.MAX_FILE_BYTES, "bytes", "use a smaller graph")


def _content(path: PathLike) -> bytes:
    try:
        with open(os.path.expanduser(path), "rb") as file:
            require_size(os.fstat(file.fileno()).st_size)
            start = file.peek(8)
            for magic, unpacker in _UNPACKERS.items():
                if start.startswith(magic):
                    return _unpack(unpacker.open(file))
            return file.read()
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        if cause := getattr(error, "strerror", None):
            raise InputError(f"the file cannot be read ({cause}); check the path") from None
        raise InputError(f"the file is damaged or cut short ({error}); fetch it again") from None


def _unpack(stream: Any) -> bytes:
    chunks: list[bytes] = []
    with stream:
        while chunk := stream.read(_CHUNK):
            chunks.append(chunk)
            require_size(sum(map(len, chunks)))
    return b"".join(chunks)
