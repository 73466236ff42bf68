"""What was learned, and its baselines, on held-out draws: their losses, the risk and the gains."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from certune import _progress
from certune._certify.scores import Scores, score
from certune._certify.statements import (
    STOPPED,
    DrawLosses,
    draw_means,
    heavy_clipping,
    held_out_statements,
    withheld,
)
from certune._data.shards import Shards
from certune._models.learned import Learned
from certune._notices import Notice
from certune._store.certificate import HeldOutStatements
from certune._store.record import MeanLosses
from certune._wording import counted, is_rounding

UNSEEN = "Your own predictions must not have been fitted on the rows that they are scored on."


@dataclass
class Assessment:
    """It fills in step by step, so that an interrupted run can report what it has."""

    learned: Learned
    baselines: Mapping[str, str]  # labels by name
    clip: float
    data: Shards
    given: Sequence[str] = ()
    """The baselines that are columns of the user's own predictions."""
    scores: dict[str, Scores] = field(default_factory=dict)

    def run(self, finished: Callable[[Learned], Learned]) -> None:
        # A second pass would read the shards again, which costs more than waiting for the baselines.
        if self.learned.pending and not self.data.is_at_hand:
            self.learned = finished(self.learned)
        self._score(f"Scoring {counted(len(self.data), 'held-out instance')}")
        if self.learned.pending:
            self.learned = finished(self.learned)
            self._score("Letting each held-out instance tune itself")

    def _score(self, stage: str) -> None:
        left_out = {*self.scores, *self.learned.pending, *self.learned.withheld}
        methods = [name for name in ("tuned", *self.baselines) if name not in left_out]
        if len(self.data) and methods:
            _progress.stage(stage)
            self.scores |= score(self.learned, self.data, methods, self.given, self.clip)

    def by_draw(self, name: str) -> DrawLosses:
        """Empty if the method was not scored."""
        if name not in self.scores:
            return DrawLosses(np.empty(0), np.empty(0))
        scores, draws = self.scores[name], self.data.draws()
        return DrawLosses(
            draw_means(scores.clipped, draws, self.clip), draw_means(scores.unclipped, draws, None)
        )

    def losses(self) -> dict[str, MeanLosses]:
        return {
            name: self.scores[name].summary(self.data, self.clip)
            if name in self.scores
            else MeanLosses(None, None)
            for name in ("tuned", *self.baselines)
        }

    def statements(self, delta: float, notices: Sequence[Notice], tuning: MeanLosses) -> HeldOutStatements:
        absent = STOPPED if len(self.data) else "Nothing is certified: no draws were held out."
        refusal = absent if "tuned" not in self.scores else withheld(notices)
        others = {
            name: self.by_draw(name) if name in self.scores else self.learned.withheld.get(name, absent)
            for name in self.baselines
        }
        floor, expected = self.learned.floor, None
        if tuning.loss is not None and tuning.spread:
            expected = max(self.clip - tuning.loss, 0) / tuning.spread
        made = held_out_statements(self.by_draw("tuned"), others, self.clip, delta, refusal, floor, expected)
        return replace(made, assumptions=[*made.assumptions, *[UNSEEN] * bool(self.given)])

    def notices(self) -> list[Notice]:
        found, losses = [], self.losses()
        tuned = losses["tuned"]
        if tuned.loss is None or tuned.unclipped_loss is None:
            return []
        if failures := list(dict.fromkeys(text for each in self.scores.values() for text in each.failures)):
            message = f"{counted(len(failures), 'held-out evaluation')} failed, at the loss that a failure counts as."
            found.append(Notice.of("failures", f"{message} {failures[0]}"))
        for name, label in self.baselines.items():
            if (other := losses[name]).loss is None or other.unclipped_loss is None:
                continue
            clipped, unclipped = other.loss - tuned.loss, other.unclipped_loss - tuned.unclipped_loss
            if clipped * unclipped < 0 and not is_rounding(
                min(abs(clipped), abs(unclipped)), tuned.loss, self.clip
            ):
                message = (
                    f"Clipping reverses the comparison with {label}: the tuned model is "
                    f"{'better' if clipped > 0 else 'worse'} with it, and {'worse' if clipped > 0 else 'better'} "
                    "without. A few instances with large losses decide; the certificate is about the clipped loss."
                )
                found.append(Notice.of("clipping", message))
        return found + heavy_clipping(tuned.clipped_share)
