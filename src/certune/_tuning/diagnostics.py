"""What the report shows besides the losses. None of it enters a certificate."""

from typing import Any

import numpy as np

from certune._arrays import Floats
from certune._data.dataset import Dataset
from certune._search.mean_loss import MeanLoss
from certune._search.task import Box, Task

_PROFILE_POINTS = 9
_MOST_PROFILES = 12


def diagnostics(
    task: Task, alpha: Floats, box: Box, sample: MeanLoss, held_out: Dataset, threads: int
) -> dict[str, Any]:
    profiles = {}
    for place, name in enumerate(task.names[:_MOST_PROFILES]):
        values = np.unique([*np.geomspace(box.lower[place], box.upper[place], _PROFILE_POINTS), alpha[place]])
        losses = [sample(np.where(np.arange(len(alpha)) == place, value, alpha)).loss for value in values]
        profiles[name] = {"alpha": values.tolist(), "loss": losses}
    return {"profiles": profiles}
