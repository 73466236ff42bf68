"""Replace a file in one step, so that a kill or a full disk leaves the earlier one whole."""

import contextlib
import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path

from certune._errors import CertuneError, InputError

_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
UNCHANGED = " Any earlier file is unchanged."


@contextlib.contextmanager
def atomic_path(destination: str | Path) -> Iterator[Path]:
    """Yield a temporary path, which takes the destination's place if the block ends without an error.

    The temporary file is made on entry, so an unwritable place is found before the block runs.
    """
    target, temporary = _prepare(destination)
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    except OSError as error:
        raise _write_error(destination, error) from None
    except Exception as error:
        # Polars' Parquet writer wraps the system's error in one of its own.
        if is_disk_full(error):
            raise _write_error(destination, OSError(errno.ENOSPC, "")) from None
        raise
    finally:
        temporary.unlink(missing_ok=True)
    _sync_folder(target.parent)


def check_writable(destination: str | Path) -> None:
    """Raise now if `atomic_path` could not start, and leave nothing behind."""
    _prepare(destination)[1].unlink()


def _prepare(destination: str | Path) -> tuple[Path, Path]:
    """The file to replace, and a new empty one beside it."""
    # Renaming onto a symbolic link would replace the link and leave its file stale.
    target = Path(os.path.realpath(destination))
    # The leading dot keeps a file left by a kill out of any folder that is later read as a table.
    temporary = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.tmp")
    try:
        if target.exists() and not target.is_file():
            kind = "a folder" if target.is_dir() else "not an ordinary file"
            raise InputError(f"Cannot write {destination}: it is {kind}. Give the name of a file.")
        temporary.touch(exist_ok=False)
    except OSError as error:
        raise _write_error(destination, error) from None
    return target, temporary


def _sync_folder(folder: Path) -> None:
    # This makes the rename survive a power cut. Windows and some network disks cannot do it.
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def is_disk_full(error: Exception) -> bool:
    # Polars' errors have no errno, but their messages end with the number.
    in_message = any(f"os error {number})" in str(error) for number in _DISK_FULL)
    return in_message or getattr(error, "errno", None) in _DISK_FULL


def _write_error(destination: str | Path, error: OSError) -> CertuneError:
    if is_disk_full(error):
        return CertuneError(
            f"Cannot write {destination}: there is no room left on the disk.{UNCHANGED} "
            "Free some space or write elsewhere."
        )
    if error.errno == errno.ENOENT:
        folder = Path(destination).parent
        return InputError(f"Cannot write {destination}: the folder {folder} does not exist. Create it first.")
    return InputError(f"Cannot write {destination}: {error.strerror or error}. Choose another place.")
