"""Data and models of a user's own, as written against the first release."""

import numpy as np
import polars as pl

import certune as ct

NUMBERS = ["price", "discount", "noise0", "noise1"]


def stores(count=60, seed=0, first=0):
    rng = np.random.RandomState(seed)  # NumPy promises this stream for good
    store = np.repeat(np.arange(count), rng.randint(10, 22, count))
    x, kind = rng.standard_normal((len(store), 5)), rng.randint(0, 3, len(store))
    slopes = rng.normal([2, -1, 0, 0, 0], [1.2, 1.2, 0.25, 0.25, 0.25], (count, 5))[store]
    sales = 10 + rng.normal(0, 1, count)[store] + (x * slopes).sum(axis=1) + 0.5 * kind
    frame = pl.DataFrame(
        {
            "store": [f"s{first + each}" for each in store],
            "chain": [f"c{(first + each) // 2}" for each in store],
            "price": 5 + 2 * x[:, 0],
            "discount": x[:, 1] / 10,
            **{f"noise{place}": x[:, 2 + place] for place in range(3)},
            "kind": np.array(["plain", "fancy", "bulk"])[kind],
            "sales": sales + rng.standard_normal(len(store)),
            "visits": rng.randint(1, 4, len(store)).astype(np.int64),
            "week": rng.permutation(len(store)).astype(np.int64),
            "part": np.where(np.arange(len(store)) % 3 == 0, "validation", "train"),
        }
    )
    return frame.with_columns(pl.col(pl.Float64).round(3))


def table(frame=None, **options):
    frame = stores() if frame is None else frame
    return ct.Instances.from_frame(frame, **{"instance": "store", "target": "sales", **options})


class Shrunk(ct.Model):
    """Ridge with one penalty, and only what a model must have."""

    features = NUMBERS

    def hyperparameters(self, layout):
        return ["strength"]

    def prepare(self, batch):
        rows = batch.train
        x = np.column_stack([rows.features, np.ones(len(rows.target))])
        squares = rows.total(np.einsum("ri,rj->rij", x, x).reshape(len(x), -1))
        return squares.reshape(len(rows), x.shape[1], -1), rows.total(x * rows.target[:, None])

    def fit(self, state, alpha):
        squares, products = state
        penalty = np.diag([alpha[0]] * (products.shape[1] - 1) + [0])
        return np.linalg.solve(squares + penalty, products[..., None])[..., 0]

    def predict(self, coefficients, rows):
        return rows.scores(coefficients)

    def loss(self, predictions, rows):
        return (predictions - rows.target) ** 2


class Bowl(ct.Model):
    """Predicts log α for every row, and has every optional operation."""

    features, intercept, scale = ("price",), False, False
    fixed = {"idle": 2.0}

    @property
    def name(self):
        return "bowl"

    def hyperparameters(self, layout):
        return ["level", "idle"]

    def prepare(self, batch):
        rows = batch.validation
        return len(batch.train), rows.mean(rows.target), rows.mean(rows.target**2)

    def fit(self, state, alpha):
        return np.tile([0, np.log(alpha[0])], (state[0], 1))

    def predict(self, coefficients, rows):
        return coefficients[rows.problem, -1]

    def loss(self, predictions, rows):
        return (predictions - rows.target) ** 2

    def evaluate(self, state, alpha, memory):
        memory["calls"] = memory.get("calls", 0) + 1
        (_, mean, square), level = state, np.log(alpha[0])
        return level**2 - 2 * level * mean + square, np.column_stack(
            [2 * (level - mean) / alpha[0], 0 * mean]
        )

    def default_bounds(self, batch):
        return 1.0, 1e8

    def structure(self, layout, train_rows, validation_rows):
        return ct.theory.Ridge(2, len(layout.columns))

    def minorant(self, batch):
        return BowlFloor(*self.prepare(batch)[1:])


class BowlFloor(ct.Minorant):
    weakness = "the bowl is too flat"

    def __init__(self, mean, square):
        self.mean, self.square = mean, square

    def at_corners(self, lower, upper, axes):
        level = np.clip(self.mean, np.log(lower[:, :1]), np.log(upper[:, :1]))
        least = level**2 - 2 * level * self.mean + self.square - 1e-9
        return np.repeat(least[..., None], 2 ** len(axes), axis=2)
