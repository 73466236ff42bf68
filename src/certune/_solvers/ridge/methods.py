"""The choice of a ridge solver, from the batch's shape."""

from certune._arrays import Floats
from certune._data.batch import Batch
from certune._design.multi_target import MultiTargetBatch
from certune._memory import check_memory
from certune._solvers.ridge.designs import Design, Targets, levelled, stacks_of
from certune._solvers.ridge.penalties import Entries

_WIDEST_IN_LANES = 256
_MOST_WORK_IN_ONE_LANE = 1e9  # rows × d²


def suits_lanes(batch: Batch) -> bool:
    """Whether these are many small problems, which are fastest side by side."""
    rows, width = batch.train.features.shape
    few_and_tall = len(batch.train) < 4 and rows * width**2 > _MOST_WORK_IN_ONE_LANE
    return not isinstance(batch, MultiTargetBatch) and width <= _WIDEST_IN_LANES and not few_and_tall


def as_targets(batch: Batch, entries: Entries, intercept: bool) -> Targets:
    from certune._solvers.ridge.dual import Dual
    from certune._solvers.ridge.primal import Primal

    stacks, shared = stacks_of(batch), isinstance(batch, MultiTargetBatch)

    def designed() -> tuple[Design, Floats]:
        (count, rows), width = stacks[0].root_weight.shape, batch.train.features.shape[1]
        wide = width > 1.5 * rows and entries.is_diagonal
        remedy = (
            "Use fewer columns." if wide else "Use fewer columns, or groups in place of penalty matrices."
        )
        check_memory(
            8 * count * (2 * rows * width + 7 * (rows if wide else width) ** 2),
            f"ridge on {width:,} columns",
            remedy,
        )
        train, held = stacks[0].features(), stacks[1].features()
        centres = levelled(stacks, train, held, intercept)
        return (Dual if wide else Primal)(train, held, entries, shared), centres

    design, feature_centres = (
        batch.once("ridge", designed) if isinstance(batch, MultiTargetBatch) else designed()
    )
    train, held = stacks[0].targets(), stacks[1].targets()
    target_centres = levelled(stacks, train, held, intercept)
    return Targets(
        design, design.statistics(train.swapaxes(1, 2), held.swapaxes(1, 2)), feature_centres, target_centres
    )
