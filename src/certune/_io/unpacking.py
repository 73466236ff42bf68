"""A file's bytes, decompressed within the limits. Formats are told by content, since names mislead."""

import bz2
import gzip
import importlib
import io
import lzma
import re
import sys
import zipfile
import zlib
from typing import Protocol

from certune._errors import InputError, listed
from certune._io.limits import check_file_size
from certune._memory import check_memory

DAMAGE = (OSError, EOFError, ValueError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
"""What the standard library raises for an archive that is cut short, corrupt or encrypted."""

_CHUNK_BYTES = 2**24
_MOST_LAYERS = 3
_WORKBOOK_MEMBERS = {"xl/workbook.xml", "xl/workbook.bin", "content.xml"}
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_ZSTANDARD = b"\x28\xb5\x2f\xfd"


class _Stream(Protocol):
    def read(self, size: int, /) -> bytes: ...


def first_line(error: BaseException) -> str:
    """A library's message, cut to fit inside one of ours."""
    return " ".join((str(error).strip().splitlines() or [type(error).__name__])[0][:160].split())


def read_all(stream: _Stream, name: str) -> bytes:
    content = io.BytesIO()
    while chunk := stream.read(_CHUNK_BYTES):
        content.write(chunk)
        check_file_size(content.tell(), name)
        # Decoding makes up to three copies, so stop while there is still room to say so.
        check_memory(3 * content.tell(), name)
    return content.getvalue()


def unpack(content: bytes, name: str) -> tuple[bytes, bool]:
    """The file inside any compression, and whether it is a workbook."""
    try:
        for _ in range(_MOST_LAYERS + 1):
            stream: _Stream
            if content.startswith(b"\x1f\x8b"):
                stream = gzip.GzipFile(fileobj=io.BytesIO(content))
            elif re.match(rb"BZh[1-9](?:1AY&SY|\x17rE8P)", content):
                stream = bz2.BZ2File(io.BytesIO(content))
            elif content.startswith(b"\xfd7zXZ\0"):
                stream = lzma.LZMAFile(io.BytesIO(content))  # noqa: SIM115 (it wraps memory)
            elif content.startswith(_ZSTANDARD):
                content = _from_zstandard(content, name)
                continue
            elif content.startswith((b"PK\x03\x04", b"PK\x05\x06")):
                archive = zipfile.ZipFile(io.BytesIO(content))
                if _WORKBOOK_MEMBERS & set(archive.namelist()):
                    return content, True
                stream = archive.open(_only_member(archive, name))
            else:
                _refuse_tar(content, name)
                return content, content.startswith(_OLD_EXCEL)
            content = read_all(stream, name)
    except InputError:
        raise
    except DAMAGE as error:
        raise InputError(f"Cannot unpack {name} ({first_line(error)}). Write or copy it again.") from None
    raise InputError(f"{name} is compressed more than {_MOST_LAYERS} times over. Unpack it first.")


def _only_member(archive: zipfile.ZipFile, name: str) -> zipfile.ZipInfo:
    members = [
        member
        for member in archive.infolist()
        if member.filename
        and not member.is_dir()
        and not re.search(r"(?:^|/)(?:\.[^./]|__MACOSX)", member.filename)
    ]
    if len(members) != 1:
        held = listed(member.filename for member in members) or "nothing"
        raise InputError(
            f"{name} should hold one table but holds {held}. Unpack it and give the files or folder."
        )
    check_file_size(members[0].file_size, name)
    return members[0]


def _from_zstandard(content: bytes, name: str) -> bytes:
    try:
        zstd = importlib.import_module(
            "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
        )
    except ImportError:
        raise InputError(
            f"{name} is compressed with Zstandard. Install backports.zstd, or pipe it in with zstd -dc."
        ) from None
    try:
        return read_all(zstd.ZstdFile(io.BytesIO(content)), name)
    except zstd.ZstdError as error:
        raise OSError(error) from None


def _refuse_tar(content: bytes, name: str) -> None:
    if content[257:263] in (b"ustar\0", b"ustar ") and b"\0" in content[:257]:
        raise InputError(f"{name} is a tar archive. Unpack it and give the files or folder.")
