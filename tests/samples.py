"""Small seeded data sets that several tests share."""

import numpy as np
import polars as pl

import certune as ct

GROUPS = {"price": ["price", "discount"], "noise": ["noise*"], "region": ["kind"]}


def stores(count=60, seed=0, first=0, sizes=(8, 24)):
    """One row for each sale: price matters, the noise columns do not, and each store has its own slopes."""
    rng = np.random.default_rng(seed)
    store = np.repeat(np.arange(count), rng.integers(*sizes, count))
    x = rng.standard_normal((len(store), 5))
    kind = rng.integers(0, 3, len(store))
    slopes = rng.normal([2, -1], 1.5, (count, 2))[store]
    sales = 10 + rng.normal(0, 3, count)[store] + (x[:, :2] * slopes).sum(axis=1) + 0.5 * kind
    return pl.DataFrame(
        {
            "store": [f"s{first + each}" for each in store],
            "chain": [f"c{(first + each) // 3}" for each in store],
            "price": 5 + 2 * x[:, 0],
            "discount": x[:, 1] / 10,
            **{f"noise{place}": x[:, 2 + place] for place in range(3)},
            "kind": np.array(["plain", "fancy", "bulk"])[kind],
            "sales": sales + rng.standard_normal(len(store)),
        }
    )


def described(frame, **options):
    return ct.Instances.from_frame(frame, instance="store", target="sales", **options)


def labelled(frame):
    """With a column `part`, in which every third row validates."""
    every_third = pl.int_range(pl.len()).over("store") % 3 == 0
    return frame.with_columns(part=pl.when(every_third).then(pl.lit("validation")).otherwise(pl.lit("train")))


def classifier(**options):
    return ct.CostSensitiveSVM(features=["price", "discount", "kind"], **options)


def every_model():
    """Each with the options that its data needs."""
    return [
        (ct.Ridge(GROUPS), {}),
        (ct.Ridge(GROUPS, shrink_to="pooled"), {}),
        (ct.GroupLasso(GROUPS), {}),
        (classifier(), {"positive": ">=10"}),
    ]


def plain(family, *arguments, **options):
    """The model that is exactly its documented objective."""
    return family(*arguments, intercept=False, scale=False, **options)
