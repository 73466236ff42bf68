"""A frozen solution and its baselines on held-out draws: their losses, the risk and the gains."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from certune import _progress
from certune._certify.scores import Scores, score
from certune._certify.statements import STOPPED, DrawLosses, draw_means, heavy_clipping, held_out_statements
from certune._data.instance_set import InstanceSet
from certune._data.sharded import ShardedSet
from certune._models.learner import Solution
from certune._store.certificate import HeldOutStatements
from certune._store.record import MeanLosses
from certune._wording import counted, is_rounding

DEPENDENT = (
    "Nothing is certified: targets recorded together are not independent. "
    "Give from_targets a unit, or independent=True."
)
UNSEEN = "Your own predictions must not have been fitted on the rows that they are scored on."


@dataclass
class Assessment:
    """It fills in step by step, so that an interrupted run can report what it has."""

    solution: Solution
    baselines: Mapping[str, str]  # labels by name
    clip: float
    data: InstanceSet
    given: Sequence[str] = ()
    """The baselines that are columns of the user's own predictions."""
    scores: dict[str, Scores] = field(default_factory=dict)

    def run(self, threads: int, finished: Callable[[Solution], Solution]) -> None:
        # A second pass would read the shards again, which costs more than waiting for the baselines.
        if self.solution.pending and isinstance(self.data, ShardedSet):
            self.solution = finished(self.solution)
        self._score(f"Scoring {counted(len(self.data), 'held-out instance')}", threads)
        if self.solution.pending:
            self.solution = finished(self.solution)
            self._score("Letting each held-out instance tune itself", threads)

    def _score(self, stage: str, threads: int) -> None:
        left_out = {*self.scores, *self.solution.pending, *self.solution.withheld}
        methods = [name for name in ("tuned", *self.baselines) if name not in left_out]
        if len(self.data) and methods:
            _progress.stage(stage)
            self.scores |= score(self.solution, self.data, methods, self.given, self.clip, threads)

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

    def statements(self, delta: float, independent: bool, tuning: MeanLosses) -> HeldOutStatements:
        absent = STOPPED if len(self.data) else "Nothing is certified: no draws were held out."
        refusal = absent if "tuned" not in self.scores else None if independent else DEPENDENT
        others = {
            name: self.by_draw(name) if name in self.scores else self.solution.withheld.get(name, absent)
            for name in self.baselines
        }
        floor, expected = self.solution.criterion.floor, None
        if tuning.loss is not None and tuning.spread:
            expected = max(self.clip - tuning.loss, 0) / tuning.spread
        made = held_out_statements(self.by_draw("tuned"), others, self.clip, delta, refusal, floor, expected)
        return replace(made, assumptions=[*made.assumptions, *[UNSEEN] * bool(self.given)])

    def warnings(self) -> list[str]:
        found, losses = [], self.losses()
        tuned = losses["tuned"]
        if tuned.loss is None or tuned.unclipped_loss is None:
            return []
        for name, label in self.baselines.items():
            if (other := losses[name]).loss is None or other.unclipped_loss is None:
                continue
            clipped, unclipped = other.loss - tuned.loss, other.unclipped_loss - tuned.unclipped_loss
            if clipped * unclipped < 0 and not is_rounding(
                min(abs(clipped), abs(unclipped)), tuned.loss, self.clip
            ):
                found.append(
                    f"Clipping reverses the comparison with {label}: the tuned model is "
                    f"{'better' if clipped > 0 else 'worse'} with it, and {'worse' if clipped > 0 else 'better'} "
                    "without. A few instances with large losses decide; the certificate is about the clipped loss."
                )
        return found + heavy_clipping(tuned.clipped_share)
