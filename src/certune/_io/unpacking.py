"""A file's bytes, decompressed within the limits. Formats are told by content, since names mislead."""

import contextlib
import io
import re
import zipfile
from collections.abc import Iterator
from typing import IO

from xopen import xopen

from certune._errors import InputError, listed
from certune._io.limits import check_file_size
from certune._memory import check_memory

_CHUNK_BYTES = 2**24
_MOST_LAYERS = 3
_WORKBOOK_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"


def first_line(error: BaseException) -> str:
    """A library's message, cut to fit inside one of ours."""
    return " ".join((str(error).strip().splitlines() or [type(error).__name__])[0][:160].split())


def read_all(stream: IO[bytes], name: str) -> bytes:
    content = io.BytesIO()
    while chunk := stream.read(_CHUNK_BYTES):
        content.write(chunk)
        check_file_size(content.tell(), name)
        # Decoding makes up to three copies, so stop while there is still room to say so.
        check_memory(3 * content.tell(), name)
    return content.getvalue()


def unpack(content: bytes, name: str) -> tuple[bytes, bool]:
    """The file inside any compression, and whether it is a workbook."""
    with unpacking(name):
        for _ in range(_MOST_LAYERS + 1):
            packed = io.BytesIO(content)
            if content.startswith((b"PK\x03\x04", b"PK\x05\x06")):
                archive = zipfile.ZipFile(packed)
                if _WORKBOOK_MEMBERS & set(archive.namelist()):
                    return content, True
                stream: IO[bytes] = archive.open(_only_member(archive, name))
            elif (stream := decompressed(packed, content)) is packed:
                return content, content.startswith(_OLD_EXCEL)
            content = read_all(stream, name)
    raise InputError(f"{name} is compressed more than {_MOST_LAYERS} times over. Unpack it first.")


def decompressed(stream: IO[bytes], start: bytes) -> IO[bytes]:
    # A column's name may start as bzip2 does.
    return stream if re.match(rb"BZh(?!.1AY&SY)", start) else xopen(stream, "rb", threads=0)


@contextlib.contextmanager
def unpacking(name: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each decompressor has errors of its own
        raise InputError(f"Cannot unpack {name} ({first_line(error)}). Write or copy it again.") from None


def _only_member(archive: zipfile.ZipFile, name: str) -> str:
    members = [each for each in archive.namelist() if not re.search(r"(?:^|/)(?:\.[^./]|__MACOSX|$)", each)]
    if len(members) != 1:
        raise InputError(
            f"{name} should hold one table but holds {listed(members) or 'nothing'}. "
            "Unpack it and give the files or folder."
        )
    return members[0]
