"""`fit` and `forecast` with no options, beside the peers: python benchmarks/forecasting.py [COLLECTION ...].

Run forecasting_peers.py first. Times are processor seconds on one thread, with the reading and the tuning.
"""

import logging
import sys
import time

import numpy as np
from forecasting_peers import kept
from forecasting_series import COLLECTIONS, FURTHER, LEVELS, MAIN

import certune as ct

MEASURES = ("quantile loss", "MASE")


def measured(data, **options):
    start = time.process_time()
    fitted = ct.fit(
        data.history, instance="id", target="y", order="time", horizon=data.horizon, threads=1, **options
    )
    found = fitted.forecast(data.future if data.known else None, LEVELS, threads=1)
    seconds, bias = time.process_time() - start, found["mean"].sum() / data.truth.sum() - 1
    return data.scores(found.iloc[:, 3:].to_numpy()) | {"seconds": seconds, "bias": bias}


def compare(collections, **options):
    peers, own, ratios = kept(), {}, {}
    measured(next(iter(collections.values())))  # so that loading the kernels is not timed
    print(
        "collection, quantile loss, the best peer's, both ratios, coverage, the nearest peer's, bias, seconds"
    )
    for name, data in collections.items():
        found = own[name] = measured(data, **options)
        best = [min(each[measure] for each in peers[name].values()) for measure in MEASURES]
        ratios[name] = [found[measure] / each for measure, each in zip(MEASURES, best, strict=True)]
        nearest = min((each["coverage"] for each in peers[name].values()), key=lambda share: abs(share - 0.8))
        print(
            f"{name:18} {found[MEASURES[0]]:6.3f} {best[0]:6.3f} {ratios[name][0]:6.3f} {ratios[name][1]:6.3f} "
            f"{found['coverage']:6.1%} {nearest:6.1%} {found['bias']:+6.1%} {found['seconds']:5.1f}",
            flush=True,
        )
    for group in (MAIN, FURTHER):
        if names := [name for name in group if name in own]:
            means = np.exp(np.log([ratios[name] for name in names]).mean(axis=0))
            seconds = {"certune": sum(own[name]["seconds"] for name in names)}
            seconds |= {
                peer: sum(peers[name][peer]["seconds"] for name in names) for peer in ("AutoETS", "Chronos-2")
            }
            times = ", ".join(f"{who} {each:.1f} s" for who, each in seconds.items())
            print(f"{len(names)} collections: geometric means {means[0]:.3f} and {means[1]:.3f}; {times}")


if __name__ == "__main__":
    logging.getLogger("certune").setLevel(logging.ERROR)
    compare({name: COLLECTIONS[name]() for name in sys.argv[1:] or COLLECTIONS})
