"""A frozen result and its baselines on held-out draws: the losses, and statements 1 and 2."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from certune._arrays import Floats
from certune._certify.statements import draw_means, held_out_statements
from certune._data.dataset import Dataset
from certune._data.instance_set import InstanceSet
from certune._data.preprocessing import Preprocessing
from certune._search.task import Task
from certune._tuning import per_instance, pooled, progress
from certune._tuning.scores import Method, Scores, score
from certune._wording import counted

BASELINES = {
    "shared": "one shared value",
    "per_instance": "each instance tuning itself",
    "pooled": "one pooled model",
}
STOPPED = "The run was stopped before this statement was made."
DEPENDENT = (
    "Nothing is certified: targets recorded together are not independent. "
    "Give from_targets a unit, or independent=True."
)


@dataclass
class Assessment:
    """It fills in step by step, so that an interrupted run can report what it has."""

    task: Task
    alpha: Floats
    clip: float
    baselines: dict[str, Any]
    """All that the baselines learned from the tuning draws."""
    data: InstanceSet
    scores: dict[str, Scores] = field(default_factory=dict)

    def run(self, threads: int, learn_pooled: Callable[[], dict[str, Any]]) -> None:
        task, baselines = self.task, self.baselines

        def at(alpha: Floats) -> Method:
            return lambda chunk, batch, state: task.fit(chunk, batch, alpha, state)

        def add(text: str, **methods: Method) -> None:
            if len(self.data):
                progress.stage(text)
                self.scores.update(score(task, self.data, methods, self.clip, threads))

        scoring = f"Scoring {counted(len(self.data), 'held-out instance')}"
        add(scoring, tuned=at(self.alpha), shared=at(task.shared(baselines["shared"])))
        if baselines["pooled"] is None:
            baselines["pooled"] = learn_pooled()
        add(
            "Letting each held-out instance tune itself",
            per_instance=partial(per_instance.fit, task, baselines["per_instance"]),
            pooled=lambda _, batch, __: pooled.fit(task, batch, baselines["pooled"]),
        )

    def by_draw(self, name: str) -> Floats:
        return draw_means(self.scores[name].clipped, self.data.draws(), self.clip)

    def losses(self) -> dict[str, Any]:
        absent = {"loss": None, "unclipped_loss": None}
        return {
            name: self.scores[name].summary(self.data, self.clip) if name in self.scores else dict(absent)
            for name in ("tuned", *BASELINES)
        }

    def statements(self, delta: float, independent: bool) -> dict[str, Any]:
        if "tuned" not in self.scores:
            reason = STOPPED if len(self.data) else "Nothing is certified: no draws were held out."
            nothing = self.alpha[:0]
            statements = held_out_statements(
                nothing, dict.fromkeys(BASELINES, reason), self.clip, delta, reason
            )
        else:
            others = {name: self.by_draw(name) if name in self.scores else STOPPED for name in BASELINES}
            refusal = None if independent else DEPENDENT
            statements = held_out_statements(self.by_draw("tuned"), others, self.clip, delta, refusal)
        draw = "instance" if self.data.units is None else "unit"
        return {**statements, "draw": draw, "population": f"instances with {self.data.split.rule}"}

    def warnings(self) -> list[str]:
        found, losses = [], self.losses()
        tuned = losses["tuned"]
        for name, label in BASELINES.items():
            if name not in self.scores:
                continue
            clipped, unclipped = (losses[name][key] - tuned[key] for key in ("loss", "unclipped_loss"))
            if clipped * unclipped < 0 and min(abs(clipped), abs(unclipped)) > rounding(
                tuned["loss"], self.clip
            ):
                found.append(
                    f"Clipping reverses the comparison with {label}: the tuned model is "
                    f"{'better' if clipped > 0 else 'worse'} with it, and {'worse' if clipped > 0 else 'better'} "
                    "without. A few instances with large losses decide; the certificate is about the clipped loss."
                )
        if "tuned" in self.scores and tuned["clipped_share"] > 0.1:
            found.append(
                f"{tuned['clipped_share']:.0%} of the held-out instances are clipped, so the certificate "
                "says little about the unclipped loss."
            )
        return found


def rounding(loss: float, clip: float) -> float:
    """The difference of two mean losses below which neither is the better."""
    return 1e-9 * loss + 1e-15 * clip


def data_warnings(task: Task, sample: InstanceSet, rows: str) -> list[str]:
    """Where new `rows` are unlike the pilot's: they have one class only, or levels that it never saw."""
    preprocessing = task.preprocessing
    if not len(sample) or not (preprocessing.levels or preprocessing.classes):
        return []
    data = sample.gather()
    found = _unseen_levels(preprocessing, data, rows)
    if (only := data.only_class()) is not None:
        found.append(
            f"All {rows} rows of {counted(len(data), 'instance')} are of the class {only!r}, so nothing is known "
            "of the other. Check how the target is written."
        )
    return found


def _unseen_levels(preprocessing: Preprocessing, data: Dataset, whose: str) -> list[str]:
    rows = data.whole().rows
    columns = [
        (f"levels of {name!r}", data.features.text[name], levels, "They get no indicator")
        for name, levels in preprocessing.levels.items()
    ]
    if data.cost_group is not None:
        columns.append(("cost groups", data.cost_group, preprocessing.cost_groups or (), "Their cost is 1"))
    return [
        f"{share:.0%} of the {whose} rows have {what} that the pilot never saw. {effect}: merge rare ones."
        for what, labels, known, effect in columns
        if (share := (labels.recoded(rows, known) < 0).mean()) > 0.02
    ]
