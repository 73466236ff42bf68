"""New candidates for a race, from Optuna's tree-structured Parzen estimator."""

from collections.abc import Sequence

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from certune._search.parameters import Choice, Declared, Range, Values


def proposals(space: Declared, seen: Sequence[tuple[Values, float]], count: int, seed: int) -> list[Values]:
    """A race revises its estimates, and a study cannot be told that, so each call has a study of its own."""
    distributions = {name: _distribution(each) for name, each in space.items()}
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    try:
        study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
        study.add_trials(
            optuna.trial.create_trial(params=values, distributions=distributions, value=loss)
            for values, loss in seen
        )
        return [study.ask(distributions).params for _ in range(count)]
    finally:
        optuna.logging.set_verbosity(verbosity)


def leap(space: Declared, start: Values, rng: np.random.Generator) -> Values:
    """Redraw some values, most often near the ends of their ranges: no model can see past a plateau."""
    values, share = dict(start), rng.uniform(0.4, 1)
    for name, each in space.items():
        if rng.random() >= share:
            continue
        if isinstance(each, Choice):
            values[name] = each.options[rng.integers(len(each.options))]
        else:
            low, high = (each.box.coordinates(end) for end in (each.box.lower, each.box.upper))
            values[name] = each.value(each.box.alpha(low + (high - low) * rng.beta(0.25, 0.25)))
    return values


def _distribution(parameter: Range | Choice) -> BaseDistribution:
    if isinstance(parameter, Choice):
        return CategoricalDistribution(parameter.options)
    if parameter.integer:
        return IntDistribution(int(parameter.low), int(parameter.high), log=parameter.log)
    return FloatDistribution(parameter.low, parameter.high, log=parameter.log)
