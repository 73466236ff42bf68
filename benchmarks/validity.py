"""How often a default `fit` states what is false: python benchmarks/validity.py [RUNS] [NAME ...].

Each run fits a simulated table, and checks its certificate on thousands of fresh instances of the same population.
Then it measures the 90% intervals where they are hardest to get right, and the monitor's false alarms.
"""

import logging
import sys
import warnings
from collections import Counter

import numpy as np
import pandas as pd

import certune as ct

ROWS, FRESH = 10, 2500


def stores(rng, count, rows=ROWS, noise=None):
    """Each has a level and a slope of its own."""
    store = np.arange(count).repeat(rows)
    x, z = rng.normal(size=(2, len(store)))
    mean = rng.normal(size=count)[store] + rng.normal(1, 0.5, count)[store] * x
    noise = rng.normal(size=len(store)) if noise is None else noise
    return pd.DataFrame({"store": store, "x": x, "z": z, "y": mean + noise})


def days(count, first="2020-01-01"):
    return pd.date_range(first, periods=count).strftime("%Y-%m-%d").to_numpy()


def clean(rng, fresh):
    return stores(rng, FRESH if fresh else 400)


def copied_instances(rng, fresh):
    once = stores(rng, FRESH if fresh else 150)
    return pd.concat(once.assign(store=once.store + 1000 * copy) for copy in range(1 if fresh else 6))


def copied_rows(rng, fresh):
    return pd.concat([clean(rng, fresh)] * (1 if fresh else 3))


def _clustered(rng, fresh, clusters=150, size=6):
    """A fifth of the clusters are far noisier than the rest."""
    clusters, size = (FRESH, 1) if fresh else (clusters, size)
    cluster = np.arange(clusters).repeat(size * ROWS)
    noise = np.where(rng.random(clusters) < 0.2, 2.5, 1)[cluster] * rng.normal(size=len(cluster))
    return stores(rng, clusters * size, noise=noise), cluster


def daily_shocks(rng, fresh, **sizes):
    table, day = _clustered(rng, fresh, **sizes)
    return table.assign(day=days(FRESH, "2030-01-01" if fresh else "2020-01-01")[day])


def few_days(rng, fresh):
    return daily_shocks(rng, fresh, clusters=25, size=40)


def clusters_in_the_id(rng, fresh):
    table, batch = _clustered(rng, fresh)
    return table.assign(batch=batch + 1000 * fresh)


def clusters_in_a_trait(rng, fresh):
    table, region = _clustered(rng, fresh)
    return table.assign(region=[f"{'new' * fresh}r{each}" for each in region])


def drift(rng, fresh):
    count = FRESH if fresh else 400
    walk = rng.normal(0, 0.7, (count, ROWS)).cumsum(axis=1).ravel()
    return stores(rng, count, noise=walk).assign(date=np.tile(days(ROWS), count))


def lags(rng, fresh):
    series = rng.normal(size=(FRESH if fresh else 400, ROWS + 1))
    store = np.arange(len(series)).repeat(ROWS)
    return pd.DataFrame({"store": store, "last": series[:, :-1].ravel(), "y": series[:, 1:].ravel()})


def heavy_tails(rng, fresh):
    count = FRESH if fresh else 400
    return stores(
        rng, count, noise=rng.standard_t(2.5, count * ROWS) * rng.lognormal(0, 0.7, count).repeat(ROWS)
    )


POPULATIONS = {
    each.__name__: each
    for each in (
        *(clean, copied_instances, copied_rows, daily_shocks, few_days),
        *(clusters_in_the_id, clusters_in_a_trait, drift, lags, heavy_tails),
    )
}


def verdict(population, seed):
    """ "withheld", "false" if the bound, a gain or the intervals' coverage is, or else "true"."""
    table, fresh = (population(np.random.default_rng([seed, each]), each) for each in (False, True))
    instance = [name for name in ("day", "batch", "store") if name in table]
    result = ct.fit(table, instance=instance, target="y", threads=1).result
    if (certificate := result.certificate).risk.status != "certified":
        return "withheld"
    # The first rows train, as many as did in the fit. The bound is checked on what users get: predictions.
    fresh = fresh.assign(store=fresh.store + 10**6)
    trains = fresh.groupby("store").cumcount() < result.losses["train_rows"].max()
    fitted, later = result.fit(fresh[trains], threads=1), fresh[~trains]
    losses = np.square(fitted.predict(later) - later.y).groupby(later.store).mean()
    holds = [losses.clip(upper=certificate.clip).mean() <= certificate.risk.bound]
    if certificate.coverage.status == "certified":
        holds.append(_coverage(fitted, later) >= 0.9)
    means = result.certify(fresh, threads=1).held_out
    for name, gain in certificate.gain.items():
        holds.append(gain.status != "certified" or means[name].loss - means.tuned.loss >= gain.bound)
    return "true" if all(holds) else "false"


def _fit(table, **options):
    return ct.fit(table, instance="store", target="y", threads=1, **options)


def _coverage(fitted, rows):
    low, high = fitted.predict_interval(rows).T
    return float(np.mean((low <= rows.y) & (rows.y <= high)))


def _split(table, known):
    is_known = table.groupby("store").cumcount() < known
    return table[is_known], table[~is_known]


def new_instances_whose_features_shift(rng):
    table = stores(rng, 1500)
    usual = rng.normal(size=1500)[table.store]
    table = table.assign(x=table.x + usual, y=table.y + 3 * usual)
    return _coverage(_fit(table[table.store < 400]), table[table.store >= 400])


def unseen_levels(rng):
    table = stores(rng, 300, 16)
    clerk = rng.integers(40, size=len(table)) + 40 * (np.arange(len(table)) % 16 >= 12) * rng.integers(
        1, 9, len(table)
    )
    old, new = _split(
        table.assign(clerk=[f"c{each}" for each in clerk], y=table.y + rng.normal(0, 3, 360)[clerk]), 12
    )
    return _coverage(_fit(old), new)


def eight_instances(rng):
    old, new = _split(stores(rng, 8, 108), 8)
    return _coverage(_fit(old), new)


def a_noisy_category(rng):
    is_sale = rng.random(400 * 24) < 0.15
    table = stores(rng, 400, 24, rng.normal(size=len(is_sale)) * (1 + 4 * is_sale))
    old, new = _split(table.assign(kind=np.where(is_sale, "sale", "usual")), 16)
    return _coverage(_fit(old), new[new.kind == "sale"])


def _ahead(rng, steps):
    table = stores(rng, 500, 30 + steps, rng.normal(size=(500, 30 + steps)).cumsum(axis=1).ravel())
    old, new = _split(table.assign(week=table.groupby("store").cumcount()), 30)
    return _coverage(_fit(old, order="week"), new[new.week == new.week.max()])


def one_period_ahead(rng):
    return _ahead(rng, 1)


def twelve_periods_ahead(rng):
    return _ahead(rng, 12)


HARD_INTERVALS = {
    each.__name__: each
    for each in (
        *(new_instances_whose_features_shift, unseen_levels, eight_instances, a_noisy_category),
        *(one_period_ahead, twelve_periods_ahead),
    )
}


def periods_to_a_false_alarm(rng, shock, watched=52):
    """None if there is none. In each week all stores share a shock with this deviation, where their own noise has 1."""
    week = np.tile(np.arange(52 + watched), 150)
    table = stores(
        rng, 150, 52 + watched, rng.normal(size=len(week)) + rng.normal(0, shock, 52 + watched)[week]
    )
    old, new = _split(table.assign(week=week), 52)
    watch = _fit(old, order="week", shared="linear").monitor(new)
    return int(watch.alarm_period) - 51 if watch.alarm else None


if __name__ == "__main__":
    logging.getLogger("certune").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    runs = int(sys.argv[1]) if sys.argv[1:] else 200
    for name in sys.argv[2:] or (*POPULATIONS, *HARD_INTERVALS, "monitor"):
        generators = [np.random.default_rng(seed) for seed in range(max(runs // 5, 1))]
        if name in POPULATIONS:
            found = Counter(verdict(POPULATIONS[name], seed) for seed in range(runs))
            print(
                f"{name}: of {runs} runs, {found['false']} false and {found['withheld']} withheld", flush=True
            )
        elif name in HARD_INTERVALS:
            held = list(map(HARD_INTERVALS[name], generators))
            print(
                f"{name}: {np.mean(held):.1%} held, and {min(held):.1%} in the worst of {len(held)}",
                flush=True,
            )
        else:
            for shock in (0, 0.5, 1):
                waits = [periods_to_a_false_alarm(each, shock) for each in generators]
                alarms, periods = sum(map(bool, waits)), sum(each or 52 for each in waits)
                print(f"shocks of {shock}: {alarms} false alarms in {periods:,} periods", flush=True)
