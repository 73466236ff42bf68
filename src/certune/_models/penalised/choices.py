"""A penalised model's design, from the training rows of its pilot and from nothing else."""

import numpy as np
from msgspec.structs import replace

from certune._data.dataset import Dataset
from certune._design import choices, scales
from certune._design.centre import pooled_centre
from certune._design.design import Design, target_variances
from certune._design.term import Sample
from certune._models.penalised.model import Penalised

_FLOOR_PERCENTILE = 5


def learned_design(model: Penalised, data: Dataset, relative: bool) -> Design:
    features, floor = data.features, None
    if relative:
        variances = np.concatenate([target_variances(chunk, "training") for chunk in data.chunks(0)])
        varying = variances[variances > 0]
        floor = float(np.percentile(varying, _FLOOR_PERCENTILE)) if len(varying) else 1.0
    if data.is_multi_target:
        data = data.averaged(np.ones(len(data)))
    rows = data.training().rows

    def sample_of(name: str) -> Sample:
        """A sparse matrix has too many columns to look at each."""
        return choices.sample(name, np.empty(0) if features.is_sparse else features.column(name, rows))

    fills = choices.medians(data, rows) if features.has_gaps else None
    design = replace(choices.chosen(data, rows, sample_of), fills=fills, variance_floor=floor)
    if model.scale:
        shift, scale = scales.within_instances(design, data)
        if (same := design.is_numeric & np.isin(design.layout.sources, list(model.same_scale))).any():
            scale[same] = np.sqrt(np.mean(np.square(scale[same])))
        # Only a penalised intercept, the classifier's, cares where the features' zero is.
        design = replace(design, shift=shift if model.intercept and data.classes else None, scale=scale)
    if model.shrink_to == "pooled":
        design = replace(design, centre=pooled_centre(design, data, model.intercept))
    return design
