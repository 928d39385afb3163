"""Text in any encoding, as UTF-8 with plain line ends."""

import io
import re
from itertools import chain, filterfalse, islice

from gaussmix.io._errors import TableError

# With all encodings allowed, a third of short Windows-1252 headers are taken for another.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gb18030", "cp932"]
_ENCODINGS += ["cp1250", "cp1251", "cp1252"]


def to_utf8(data: bytes, encoding: str | None = None) -> tuple[bytes, list[str]]:
    """The text, and a note if its encoding is a guess."""
    name = encoding or _detect(_sample(data))
    if not name:
        raise TableError("it is in no known format; if it is text, give an encoding", ("encoding",))
    data = data.decode(name).removeprefix("\N{BYTE ORDER MARK}").encode().rstrip(b"\x1a")
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    note = f"read as {name} text; if that garbles it, give --encoding (encoding= in Python)"
    return data, [] if encoding or re.match("(?i)utf|ascii", name) else [note]


def _detect(sample: bytes) -> str | None:
    if not sample:
        return "utf-8"
    import chardet  # slow to import, and ASCII does without

    return chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"]


def _sample(data: bytes) -> bytes:
    """Numbers and repeats mislead the detector, so it sees each word that is not ASCII once."""
    lines = io.BytesIO(data)
    telling = chain(islice(lines, 9), islice(filterfalse(bytes.isascii, lines), 10_000))
    words = dict.fromkeys(re.split(rb"[,;\s]", b"".join(telling)))
    return b"".join(word + b" " for word in words if 0 in word or not word.isascii())
