"""statsforecast, Chronos-2 and mlforecast on the collections: python benchmarks/forecasting_peers.py [NAME ...].

They need PyTorch, so they have an environment of their own. Each has its default settings and
one thread, and is told the season. Their scores are kept in build/forecasting-peers.json.
"""

import json
import sys
import time
import warnings
from functools import cache, partial
from pathlib import Path

import numpy as np
from forecasting_series import COLLECTIONS, LEVELS

KEPT = Path(__file__).parents[1] / "build/forecasting-peers.json"
_NAMES = {"id_col": "id", "time_col": "time", "target_col": "y"}
_INTERVALS = [20, 40, 60, 80]


def _deciles(table, name):
    ends = [f"-lo-{each}" for each in _INTERVALS[::-1]] + [""] + [f"-hi-{each}" for each in _INTERVALS]
    return table.sort_values(["id", "time"])[[name + each for each in ends]].to_numpy()


def classical(name, data):
    from statsforecast import StatsForecast, models

    model = getattr(models, name)(season_length=data.season)
    forecaster = StatsForecast([model], data.frequency, fallback_model=models.Naive())
    history = data.history[["id", "time", "y"]]
    return _deciles(forecaster.forecast(data.horizon, history, level=_INTERVALS, **_NAMES), name)


@cache
def _pretrained():
    import torch
    from chronos import Chronos2Pipeline

    torch.set_num_threads(1)
    return Chronos2Pipeline.from_pretrained("amazon/chronos-2")


def chronos(data):
    found = _pretrained().predict_df(
        data.history,
        data.future if data.known else None,
        id_column="id",
        timestamp_column="time",
        target="y",
        prediction_length=data.horizon,
        quantile_levels=LEVELS.tolist(),
    )
    return found.sort_values(["id", "time"])[list(map(str, LEVELS))].to_numpy()


def boosted(data):
    """mlforecast has no default features: these are four lags and two moving means, on each series' own scale."""
    from lightgbm import LGBMRegressor
    from mlforecast import MLForecast, lag_transforms, target_transforms, utils

    forecaster = MLForecast(
        [LGBMRegressor(verbose=-1, n_jobs=1)],
        data.frequency,
        lags=[1, 2, 3, 4],
        lag_transforms={1: [lag_transforms.RollingMean(8, min_samples=1), lag_transforms.ExpandingMean()]},
        target_transforms=[target_transforms.LocalStandardScaler()],
    )
    intervals = utils.PredictionIntervals(n_windows=3, h=data.horizon)
    forecaster.fit(data.history, static_features=[], prediction_intervals=intervals, **_NAMES)
    return _deciles(forecaster.predict(data.horizon, X_df=data.future, level=_INTERVALS), "LGBMRegressor")


PEERS = {name: partial(classical, name) for name in ("SeasonalNaive", "AutoETS", "AutoTheta")}
PEERS |= {"Chronos-2": chronos, "LightGBM": boosted}


def kept():
    return json.loads(KEPT.read_text()) if KEPT.exists() else {}


def measured(data):
    found, quantiles = {}, {}
    for name, forecast in PEERS.items():
        if name != "LightGBM" or data.known:
            start = time.process_time()
            quantiles[name] = forecast(data)
            found[name] = {"seconds": time.process_time() - start} | data.scores(quantiles[name])
    both = ("AutoETS", "AutoTheta")
    seconds = sum(found[name]["seconds"] for name in both)
    return found | {
        "their mean": {"seconds": seconds} | data.scores(np.mean([quantiles[n] for n in both], 0))
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    _pretrained()  # loading it is not timed
    KEPT.parent.mkdir(exist_ok=True)
    for name in sys.argv[1:] or COLLECTIONS:
        found = measured(COLLECTIONS[name]())
        KEPT.write_text(json.dumps(kept() | {name: found}, indent=1))
        print(name, found, flush=True)
