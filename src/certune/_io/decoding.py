"""A text file's bytes as UTF-8 with one kind of line end."""

import codecs
import re

import chardet

from certune._errors import InputError
from certune._memory import check_memory
from certune._notices import option

_START = 2**16
_MARKED = ("utf-8-sig", "utf-16", "utf-32")
# A table has too few words to tell one 8-bit encoding from another, so only Western Excel's is a candidate.
_CANDIDATES = (*_MARKED, "ascii", "utf-8", "utf-16-le", "utf-16-be", "cp1252")
# That one reads nearly any bytes, and would garble these: accents in UTF-8, and words of another script.
_NOT_WESTERN = re.compile(rb"[\xc2\xc3][\x80-\xbf]|[\x80-\xff]{4}")


def to_utf8(content: bytes, name: str, encoding: str | None, above: int = 0) -> tuple[bytes, list[str]]:
    """The text, and a note if its encoding was assumed. `above` counts the file's earlier lines."""
    check_memory(3 * len(content), name)  # for the copies below
    # ASCII is the same all through, so its start tells as much as the whole.
    looked_at = _START if (is_ascii := content.isascii()) else len(content) + 1
    found = chardet.detect(content, max_bytes=looked_at, include_encodings=_CANDIDATES, compat_names=False)[
        "encoding"
    ]
    found = None if found == "cp1252" and _NOT_WESTERN.search(content) else found
    # A byte-order mark outranks the option, so that one option can serve a folder of mixed files.
    used = (found if found in _MARKED else encoding or found) or "utf-8"
    try:
        content = content if used == "ascii" and is_ascii else content.decode(used).encode()
    except UnicodeError as error:
        line = above + content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(
            f"Line {line} of {name} is not {used.upper().removesuffix('-SIG')} text. Give the file's "
            f"{option('encoding')} (such as cp1252, cp1251 or shift_jis), or save all of it as UTF-8."
        ) from None
    if b"\r" in content:
        content = content.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    note = f"Read {name} as Windows-1252. If its accents look wrong, give {option('encoding')}."
    notes = [note] if used == "cp1252" and not encoding else []
    return content.removeprefix(codecs.BOM_UTF8).removesuffix(b"\x1a"), notes
