"""Text in any supported encoding, as UTF-8 with plain line ends."""

import codecs
import io
from itertools import islice

import chardet

from gaussmix.io._errors import TableError

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "gb18030"]
_LINES_TO_DETECT = 10_000


def to_utf8(data: bytes, encoding: str | None = None) -> bytes:
    if encoding or not data.isascii() or b"\0" in data:  # plain ASCII is UTF-8 already
        encoding = encoding or _detected_encoding(data)
        if encoding is None:
            message = "it is in no known format; if it is text, give its encoding"
            raise TableError(message, ("encoding",))
        try:
            data = data.decode(encoding).encode()
        except UnicodeError as error:
            message = f"it is not {encoding} text; give its encoding"
            raise TableError(message, ("encoding",)) from error
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data.removeprefix(codecs.BOM_UTF8).rstrip(b"\x1a") or b"\n"


def _detected_encoding(data: bytes) -> str | None:
    """Digits and repeats mislead the detector, so it is shown each non-ASCII word once."""
    if b"\0" not in data:  # UTF-16 cannot be cut at single bytes.
        lines = islice((line for line in io.BytesIO(data) if not line.isascii()), _LINES_TO_DETECT)
        words = b" ".join(lines).translate(bytes.maketrans(b",;", b"  ")).split()
        data = b" ".join(dict.fromkeys(word for word in words if not word.isascii())) + b"\n"
    return chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data))["encoding"]
