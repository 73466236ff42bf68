"""A text file's bytes, in whatever encoding, as UTF-8 with one kind of line end."""

import codecs
import re

from certune._errors import InputError

# UTF-32 comes first because its little-endian mark starts with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_UTF8_LETTER = re.compile(rb"[\xc2-\xd7][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}")
# Western European words have an accent here and there. Other scripts have nothing else.
_OTHER_SCRIPT = re.compile(rb"[\x80-\xff]{4}")
_CONTROL = re.compile(rb"[\x01-\x08\x0e-\x19]")


def to_utf8(content: bytes, name: str, encoding: str | None) -> tuple[bytes, list[str]]:
    """The text, and a note if its encoding was assumed."""
    notes = []
    # A byte-order mark outranks the flag, so that one flag can serve a folder of mixed files.
    known = next((marked for mark, marked in _MARKS if content.startswith(mark)), encoding)
    known = known or _unmarked_utf16(content[:4096])
    if known is None and len(_CONTROL.findall(head := content[:4096])) > max(len(head) // 50, 2):
        raise InputError(
            f"{name} is not a kind of table that certune reads. Save it as CSV, Excel, Parquet or JSON Lines."
        )
    if known not in (None, "utf-8") or not content.isascii():
        try:
            content = content.decode(known or "utf-8").encode()
        except UnicodeError as error:
            if known or _UTF8_LETTER.search(content) or _OTHER_SCRIPT.search(content):
                raise _undecodable(content, name, known, error) from None
            try:
                content = content.decode("cp1252").encode()
            except UnicodeError:
                raise _undecodable(content, name, known, error) from None
            notes.append(f"Read {name} as Windows-1252. If its accents look wrong, give --encoding.")
    if b"\r" in content:
        content = content.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return content.removeprefix(codecs.BOM_UTF8).removesuffix(b"\x1a"), notes


def _unmarked_utf16(head: bytes) -> str | None:
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 4 and min(even, odd) <= len(head) / 20:
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def _undecodable(content: bytes, name: str, encoding: str | None, error: UnicodeError) -> InputError:
    line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
    return InputError(
        f"Line {line} of {name} is not {(encoding or 'utf-8').upper()} text. Give the file's --encoding "
        "(such as cp1252, cp1251 or shift_jis), or save all of it as UTF-8."
    )
