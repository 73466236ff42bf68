"""`prove` for a user's own objective: every setting's loss, from tracing one real number or listing a finite space."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from time import monotonic, time
from typing import Any, NoReturn

import numpy as np

from certune import _progress
from certune._algebra.budget import Budget, BudgetError, spending
from certune._confidence import FEWEST_DRAWS
from certune._data.objects import Item
from certune._data.shards import Shards
from certune._errors import CertuneError, InputError
from certune._models.custom.custom import Custom, Job
from certune._models.custom.function import Function
from certune._models.learner import Covered
from certune._models.tuning import Tuning
from certune._notices import option
from certune._search.parameters import Range, Values
from certune._search.trials import Candidate, Trials
from certune._store.record import Diagnostics, WholeCurve
from certune._wording import about, counted
from certune.exact._curve import Curve
from certune.exact._pieces import Pieces
from certune.exact._steps import Table

_MOST_SETTINGS = 100_000
_TIMED_STEPS = 20
_TIMED_SHARE = 0.1  # of the draws, and of the seconds
_PLANNED = 0.7  # of the time that is left, since later draws may be slower


class Exhaustive(ABC):
    """The first draws are timed, and fix how many are used. Those that finish in time would be no fair sample."""

    verb: str
    _at_once = 1  # draws that keep every core busy
    diagnostics = Diagnostics({}, 0)

    def __init__(self, custom: Custom, tuning: Tuning) -> None:
        self._custom, self._tuning = custom, tuning
        self._seconds = self._left = tuning.settings.prove or 0.0
        self._counted: Curve | Table | None = None
        self._held_out = 0
        self.note = self._too_slow = (
            f"The losses could not be {self.verb} in {about(self._seconds)} s, so a search chose the values, and "
            "nothing is proved about the others."
        )

    @staticmethod
    def of(custom: Custom, tuning: Tuning) -> "Exhaustive":
        [first, *others] = custom.space.values()
        if tuning.settings.portfolio:
            cause = "is about one setting, and not a portfolio"
        elif custom.is_random or custom.is_time:
            cause = (
                f"needs a loss that repeats itself, not {'a random one' if custom.is_random else 'a time'}"
            )
        elif listed := custom.domain.everything(_MOST_SETTINGS):
            return _Listing(custom, tuning, listed)
        elif not isinstance(custom, Function):
            cause = f"needs at most {_MOST_SETTINGS:,} settings for a {custom.kind}, all of choices and whole numbers"
        elif others or not isinstance(first, Range) or first.integer:
            cause = f"needs one real hyperparameter and no other, or at most {_MOST_SETTINGS:,} settings"
        elif custom.domain.forbidden:
            cause = "runs the whole range, so no value in it may be forbidden"
        else:
            return _Tracing(custom, tuning)
        raise InputError(f"{option('prove')} {cause}. Leave it out to tune by search.")

    @abstractmethod
    def _cover(self, trials: Trials, instances: Shards, draws: range, seconds: float) -> Any:
        """Every setting's losses on these draws, or a `BudgetError`."""

    @abstractmethod
    def _best(self, losses: Any) -> Values:
        """Of equals, the default, or what changes the fewest of its values."""

    @abstractmethod
    def _place(self, values: Values) -> Any: ...

    @abstractmethod
    def _clock(self, trials: Trials) -> float: ...

    def _working(self) -> AbstractContextManager[None]:
        return nullcontext()

    def search(self, trials: Trials) -> tuple[list[Candidate], bool]:
        """The minimiser if there was time for one, and whether it is that of all the tuning draws."""
        _progress.stage("Finding every setting's loss on the tuning instances")
        # Apart from the search's, whose budget does not pay for the proof, and which must find settings untried.
        own = Trials(
            trials.instances, trials.evaluate, trials.journal, trials.slots, 0, failure=trials.failure
        )
        elapsed, end = trials.elapsed, self._clock(own) + self._seconds
        try:
            with self._working():
                best, is_whole = self._minimiser(own, lambda: end - self._clock(own))
        except BudgetError:
            best, is_whole = [], False
        self._left = end - self._clock(own)
        best, is_whole = trials.step(lambda: [best, is_whole])  # a resumed run must search as this one does
        trials.seconds += trials.elapsed - elapsed
        if is_whole:
            trials.absorb(own)
        return list(map(trials.enter, best)), is_whole

    def _minimiser(self, trials: Trials, left: Callable[[], float]) -> tuple[list[Values], bool]:
        tuning, count = self._tuning, trials.instances
        most, timed, marks = min(max(int(_TIMED_SHARE * count), 3), count), 0, [left()]
        step = max(min(self._at_once, most // 3), 1)
        while timed + step <= min(most, _TIMED_STEPS * step):
            self._cover(trials, tuning.instances, range(timed, timed := timed + step), left())
            marks.append(left())
            if timed > step and marks[0] - marks[-1] > _TIMED_SHARE * self._seconds:
                break
        times = np.sort(-np.diff(marks))
        pace = times[: max(len(times) - 1, 1)].mean() / step  # the longest may have started processes
        affordable = int(min(_PLANNED * left() / max(pace, 1e-9), count + tuning.held_out))
        # The regret is the sharper statement, and a search can make up for a minimiser of fewer draws.
        self._held_out = min(tuning.held_out, max(affordable // 2, affordable - count))
        if self._held_out < FEWEST_DRAWS <= tuning.held_out:
            raise BudgetError("Too few draws would fit.")
        used = max(affordable - self._held_out, timed)
        losses = self._cover(trials, tuning.instances, range(used), left())
        best = self._best(losses)
        self._counted = losses.take(np.arange(used) >= max(timed, tuning.pilot_size))
        self.note = (
            f"Every setting's loss was {self.verb} on all the tuning instances, and the best was taken."
            if used == count
            else f"In {about(self._seconds)} s, every setting's loss could be {self.verb} on {used:,} of the tuning "
            f"instances and {self._held_out:,} held-out ones, as {counted(timed, 'timed instance')} foretold. A "
            "search on all went on from their best value."
        )
        return [best], used == count

    def covered(
        self, values: Values, opened: Callable[[Shards], AbstractContextManager[Trials]], held_out: Shards
    ) -> Covered | str:
        """Once the values are frozen. Text is the reason why nothing can be proved."""
        more = f"Give {option('prove')} more seconds."
        if self._counted is None:
            return f"{self._too_slow} {more}"
        if self._counted.clip != self._tuning.clip:
            return "A model that was compared with this one changed H. Give all the same loss_range."
        losses = self._counted.take([])
        if self._held_out:
            _progress.stage("Finding every setting's loss on the held-out instances")
            try:
                with opened(held_out) as trials, self._working():
                    losses = self._cover(trials, held_out, range(self._held_out), self._left)
            except BudgetError:
                return f"The held-out instances could not be {self.verb} in the time that was left. {more}"
        return Covered(self._counted, losses, self._place(values))


class _Listing(Exhaustive):
    verb = "computed"

    def __init__(self, custom: Custom, tuning: Tuning, listed: list[Values]) -> None:
        super().__init__(custom, tuning)
        usual = custom.domain.usual
        self._listed = sorted(listed, key=lambda each: sum(each[name] != usual[name] for name in each))

    def _cover(self, trials: Trials, instances: Shards, draws: range, seconds: float) -> Table:
        field, end = list(map(trials.enter, self._listed)), trials.elapsed + seconds
        if not trials.complete([(each, at) for at in draws for each in field], end):
            raise BudgetError("The time ran out.")
        assert self._tuning.clip is not None
        return Table(trials.losses(field, np.array(draws)), self._custom.loss_range[0], self._tuning.clip)

    def _best(self, losses: Table) -> Values:
        return self._listed[losses.minimiser()]

    def _place(self, values: Values) -> int:
        return self._listed.index(values)

    def _clock(self, trials: Trials) -> float:
        return trials.elapsed


class _Calls(Function):
    """Any calls, made wherever a function's runs would be."""

    def outcome(self, job: Job, loss: Any, slopes: list[float] | None = None) -> Any:
        return loss

    def failed(self, job: Job, fault: str, cause: BaseException | None = None) -> NoReturn:
        raise InputError(f"While the loss was traced, {fault.rstrip('.')}. Mend that.") from cause


class _Tracing(Exhaustive):
    verb = "traced"
    _custom: Function

    @contextmanager
    def _working(self) -> Iterator[None]:
        calls, self._at_once = _Calls(_until, self._custom.space), self._tuning.threads
        calls.failure = self._custom.failure
        with calls.running(self._tuning.threads) as self._run:
            yield

    def _cover(self, trials: Trials, instances: Shards, draws: range, seconds: float) -> Curve:
        custom, items = self._custom, instances.take(slice(draws.start, draws.stop)).gather().items
        [span], clip, end = custom.space.values(), self._tuning.clip, time() + seconds
        assert isinstance(span, Range)
        assert clip is not None

        def run(calls: list[Callable[[], Pieces]]) -> list[Pieces]:
            found: list[Any] = self._run([Job({"end": end}, Item("", call)) for call in calls])
            if errors := [each for each in found if isinstance(each, CertuneError)]:
                raise min(errors, key=lambda each: isinstance(each, BudgetError))
            return found

        losses = {item.name: partial(_loss, custom, item.value) for item in items}
        try:
            return Curve.trace(
                losses, span.low, span.high, custom.loss_range[0], clip, None, _budget(end), run
            )
        except InputError as error:
            raise _refusal(error) from error.__cause__

    def _best(self, losses: Curve) -> Values:
        try:
            both = self._place(self._custom.default), losses.minimiser()
        except InputError as error:
            raise _refusal(error) from None
        [(name, span)] = self._custom.space.items()
        curve = WholeCurve(**losses.plot(), instances=losses.draws)
        self.diagnostics = Diagnostics({}, 0, curve=curve)
        return {name: span.checked(name, min(both, key=lambda x: losses.losses(x).mean()))}

    def _place(self, values: Values) -> float:
        [x] = values.values()
        return float(x)

    def _clock(self, trials: Trials) -> float:
        return monotonic()


def _budget(end: float) -> Budget:
    return Budget(seconds=max(end - time(), 1e-9), cells=10**12, progress=False)


def _until(values: dict[str, float], call: Callable[[], Pieces]) -> Any:
    try:
        with spending(_budget(values["end"]), "tracing"):
            return call()
    except CertuneError as error:
        return error


def _loss(custom: Function, instance: Any, x: Any) -> Any:
    loss = custom.loss(dict.fromkeys(custom.space, x), instance)
    loss = loss.item() if isinstance(loss, np.ndarray | np.generic) and loss.size == 1 else loss
    if not isinstance(loss, float | int):
        return loss
    if not math.isfinite(loss):
        return math.nan if custom.failure is None else custom.failure
    if isinstance(x, float):  # every piece is also tried on one
        custom.require_in_range(loss, lambda: f"At {x!r}")
    return loss


def _refusal(error: InputError) -> InputError:
    return type(error)(f"{error.message} Or leave out {option('prove')}, to tune it by search.")
