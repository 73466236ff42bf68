"""An outside program, run once for each evaluation. Its arguments go as a list, never through a shell."""

import hashlib
import math
import re
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import msgspec
import psutil

from certune._data.objects import Item, ObjectReader
from certune._errors import InputError
from certune._models.custom.custom import Custom, FailedError, Run
from certune._models.custom.specification import Specification
from certune._search.parameters import Values

_RUNNING: dict[subprocess.Popen[bytes], "Program"] = {}


class Program(Custom):
    """Its instances are files."""

    kind = "program"

    def __init__(self, specification: Specification, folder: Path) -> None:
        """It runs in `folder`."""
        self._specification, self._folder = specification, folder.resolve()
        limit, failure = specification.time_limit, specification.failure
        usual = (0, max(limit, failure or 0) if specification.loss == "seconds" else math.inf)
        space, default = specification.declared()
        name = Path(specification.command[0]).name
        super().__init__(name, space, default, specification.loss_range or usual, failure, None)

    @property
    def identity(self) -> Any:
        named = [self._folder / word for word in self._specification.command]
        options = msgspec.structs.replace(self._specification, failure=None)
        return [repr(options), [file_digest(each) for each in named if _is_file(each)]]

    def reader(self, data: Any) -> ObjectReader:
        return ObjectReader(data, file_digest)

    @contextmanager
    def running(self, threads: int, gradient: bool = False) -> Iterator[Run]:
        try:
            with super().running(threads) as run:
                yield run
        except KeyboardInterrupt:
            for process, owner in list(_RUNNING.items()):
                if owner is self:
                    _kill(process)
            raise

    def evaluate(self, values: Values, item: Item, gradient: bool) -> tuple[float, None]:
        specification = self._specification
        with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
            status, seconds = self._run(specification.arguments(values, item.value), output, errors)
            if seconds >= specification.time_limit:
                raise FailedError(
                    f"{self.name} was stopped at the time limit of {specification.time_limit:g} s"
                )
            if status not in specification.success:
                said = _last_line(_text(errors) or _text(output))
                raise FailedError(
                    f"{self.name} ended with the status {status}{said and f', saying {said!r:.200}'}"
                )
            return seconds if specification.loss == "seconds" else self._printed(_text(output)), None

    def _run(self, arguments: list[str], output: IO[bytes], errors: IO[bytes]) -> tuple[int, float]:
        start = time.perf_counter()
        try:
            process = subprocess.Popen(
                arguments, stdin=subprocess.DEVNULL, stdout=output, stderr=errors, cwd=self._folder
            )
        except OSError as error:
            raise InputError(
                f"Cannot run {arguments[0]!r}: {error.strerror}. Give each argument as an item of its own, and "
                "write ./NAME for a program beside the specification."
            ) from None
        _RUNNING[process] = self
        timer = threading.Timer(self._specification.time_limit, _kill, [process])
        timer.daemon = True
        timer.start()
        try:
            return process.wait(), time.perf_counter() - start
        finally:
            timer.cancel()
            del _RUNNING[process]
            _kill(process)

    def _printed(self, output: str) -> float:
        pattern, text = self._specification.pattern, _last_line(output)
        if pattern is not None:
            if not (matches := re.findall(pattern, output, re.MULTILINE)):
                raise FailedError(f"nothing that {self.name} printed matches the pattern")
            text = matches[-1]
        try:
            return float(text)
        except ValueError:
            where = "its last line of output" if pattern is None else "the pattern's match"
            raise FailedError(f"{self.name} gave no loss: {where}, {text!r:.200}, is not a number") from None


def file_digest(file: Path) -> str:
    try:
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"Cannot read {file}: {error.strerror}.") from None


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # an argument may be too long to be a name
        return False


def _kill(process: subprocess.Popen[bytes]) -> None:
    """With all that it has started, as a wrapper script does."""
    if process.returncode is not None:
        return
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(process.pid)
        for each in (parent, *parent.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                each.kill()


def _text(stream: IO[bytes]) -> str:
    stream.seek(0)
    return stream.read().decode("utf-8-sig", errors="replace").replace("\r\n", "\n").strip()


def _last_line(text: str) -> str:
    return text.rpartition("\n")[2].strip()
