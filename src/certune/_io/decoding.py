"""A text file's bytes, in whatever encoding, as UTF-8 with one kind of line end."""

import codecs
import math
import re

from charset_normalizer import from_bytes

from certune._errors import InputError
from certune._memory import check_memory
from certune._notices import option

_LIKELY = ["utf_8", "utf_16", "utf_32", "cp1252"]
_LIKELY_AMONG_ZEROS = ["utf_16", "utf_32", "utf_16_le", "utf_16_be"]
# A letter of UTF-8, as where files were joined, or a word of another script. Either would garble ids.
_NOT_WESTERN = re.compile(rb"^\xff\xfe|[\xc2-\xd7][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\x80-\xff]{4}")


def to_utf8(content: bytes, name: str, encoding: str | None, above: int = 0) -> tuple[bytes, list[str]]:
    """The text, and a note if its encoding was assumed. `above` counts the file's earlier lines."""
    check_memory(3 * len(content), name)  # for the copies below
    head = content[:4096]
    likely = _LIKELY_AMONG_ZEROS if head.count(0) > len(head) / 4 else _LIKELY
    # The library's scores are made for prose. On tables they can prefer Windows-1252 to valid UTF-8.
    best = max(
        from_bytes(content, cp_isolation=likely, threshold=math.inf, preemptive_behaviour=False),
        key=lambda match: (
            match.bom,
            match.encoding == "utf_8",
            "\n" in head.decode(match.encoding, "ignore"),
        ),
        default=None,
    )
    # A byte-order mark outranks the flag, so that one flag can serve a folder of mixed files.
    used = (best.encoding if best and (best.bom or not encoding) else encoding) or "utf_8"
    assumed = used == "cp1252" and not encoding
    if assumed and _NOT_WESTERN.search(content):
        used = "utf_8"
    try:
        content = content.decode(used).encode()
    except UnicodeError as error:
        line = above + content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(
            f"Line {line} of {name} is not {codecs.lookup(used).name.upper()} text. Give the file's "
            f"{option('encoding')} (such as cp1252, cp1251 or shift_jis), or save all of it as UTF-8."
        ) from None
    if b"\r" in content:
        content = content.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    notes = [f"Read {name} as Windows-1252. If its accents look wrong, give {option('encoding')}."] * assumed
    return content.removeprefix(codecs.BOM_UTF8).removesuffix(b"\x1a"), notes
