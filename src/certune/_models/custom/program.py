"""An outside program, run once for each evaluation. Its arguments go as a list, never through a shell."""

import hashlib
import math
import os
import shlex
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import msgspec

from certune._data.objects import ObjectReader
from certune._errors import InputError
from certune._models.custom.command import Command
from certune._models.custom.custom import Custom, Job, Run
from certune._models.custom.launch import launch
from certune._models.custom.processes import Processes
from certune._models.custom.specification import Specification
from certune._search.parameters import Values
from certune._search.trials import Outcome

_PATIENCE = 4  # times the limit on processor seconds, for which a program may wait


class Program(Custom):
    """Its instances are files."""

    kind = "program"

    def __init__(self, specification: Specification, folder: Path) -> None:
        """It runs in `folder`."""
        self._specification, self._folder = specification, folder.resolve()
        domain, switches = specification.declared(self._folder)
        self._command = Command(specification.command, domain, specification.option, switches)
        limit, failure = specification.time_limit, specification.failure
        if specification.loss == "par10":
            failure = 10 * limit
        self.is_time = is_time = specification.loss != "output"
        usual = (0, max(limit, failure or 0) if is_time else math.inf)
        super().__init__(
            Path(specification.command[0]).name, domain, specification.loss_range or usual, failure, None
        )
        # A generous limit or a high price for failure says nothing of how long runs take.
        self.ceiling = self.loss_range[1] if specification.loss_range else math.inf
        self.is_random = self._command.has_seed
        # If failing were cheaper than running on, a slow run could still win.
        self.is_timed = is_time and (failure is None or failure >= limit) and self.loss_range[0] == 0

    @property
    def identity(self) -> Any:
        named = [self._folder / word for word in self._specification.command]
        options = msgspec.structs.replace(self._specification, failure=None)
        return [repr((options, self._command.words)), [file_digest(each) for each in named if _is_file(each)]]

    def reader(self, data: Any) -> ObjectReader:
        return ObjectReader(data, file_digest)

    def command_line(self, values: Values) -> str:
        """For a POSIX shell in the specification's folder."""
        return shlex.join(self._command.arguments(values, "INSTANCE", 1))

    @contextmanager
    def running(self, threads: int, gradient: bool = False) -> Iterator[Run]:
        with closing(Processes(self, launch, threads, {})) as processes:
            yield processes.run

    def arguments(self, job: Job) -> tuple[Any, ...]:
        own = self._specification
        words, limit = (
            self._command.arguments(job.values, os.fspath(job.item.value), job.seed),
            own.time_limit,
        )
        limits = (
            (_PATIENCE * limit, min(limit, job.cap)) if own.counts_processor else (min(limit, job.cap), None)
        )
        return (words, str(self._folder), *limits, own.pattern)

    def outcome(self, job: Job, loss: Any, slopes: list[float] | None = None) -> Outcome:
        own, ran = self._specification, loss
        if isinstance(ran, OSError):
            raise InputError(
                f"Cannot run {self.arguments(job)[0][0]!r}: {ran.strerror}. Give each argument as an item of its "
                "own, and write ./NAME for a program beside the specification."
            )
        seconds = ran.processor_seconds if own.counts_processor else ran.seconds
        if seconds >= own.time_limit or ran.seconds >= _PATIENCE * own.time_limit:
            return self.failed(job, f"{self.name} was stopped at the time limit of {own.time_limit:g} s")
        if ran.status not in own.success:
            if seconds >= job.cap:
                return Outcome(seconds, capped=True)
            said = ran.last_error or ran.last_line
            return self.failed(
                job, f"{self.name} ended with the status {ran.status}{said and f', saying {said!r:.200}'}"
            )
        if own.loss != "output":
            return super().outcome(job, seconds)
        if (text := ran.last_line if own.pattern is None else ran.match) is None:
            return self.failed(job, f"nothing that {self.name} printed matches the pattern")
        try:
            number = float(text)
        except ValueError:
            where = "its last line of output" if own.pattern is None else "the pattern's match"
            return self.failed(job, f"{self.name} gave no loss: {where}, {text!r:.200}, is not a number")
        return super().outcome(job, number)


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
