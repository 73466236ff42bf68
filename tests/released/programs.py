"""Programs written against the first release, each of which returns plain data. They are never to be edited."""

import json
import pickle

import numpy as np
import polars as pl

import certune as ct

GROUPS = {"price": ["price", "discount"], "noise": ["noise*"], "region": ["kind"]}
FEATURES = ["price", "discount", "kind"]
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


def arrays():
    each = stores().partition_by("store", maintain_order=True)
    return [part.select(NUMBERS).to_numpy() for part in each], [part["sales"].to_numpy() for part in each]


def one_design():
    rng = np.random.RandomState(1)
    x = rng.standard_normal((24, 4)).round(3)
    return x, (x @ rng.normal(0, [[1], [1], [0.3], [0.3]], (4, 50)) + rng.standard_normal((24, 50))).round(3)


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


class Voting(Shrunk):
    classifier = True

    def loss(self, predictions, rows):
        return np.logaddexp(0, -rows.target * predictions)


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


class Named(ct.Ridge):
    """It changes no mathematics, so it keeps ridge's gradient, structure and minorant."""

    @property
    def name(self):
        return "named"

    def default_bounds(self, batch):
        return 0.1, 50.0


class Robust(ct.Ridge):
    """It changes the loss, so it keeps none of them."""

    def loss(self, predictions, rows):
        return np.abs(predictions - rows.target)


class Halved(ct.GroupLasso):
    def fit(self, state, alpha):
        return super().fit(state, alpha / 2)


class Smooth(ct.CostSensitiveSVM):
    def loss(self, predictions, rows):
        return super().loss(predictions, rows) ** 2


def svm(**options):
    return ct.CostSensitiveSVM(features=FEATURES, **options)


def penalised():
    penalties = {
        "smooth": ct.Penalty.difference("noise*"),
        "pair": ct.Penalty([[1, 2], [0, 1]], ["noise0", "noise1"]),
    }
    return ct.Ridge({"region": "kind"}, penalties=penalties, fixed={"pair": 3}, unpenalized="price")


def with_gaps():
    frame = stores().with_columns(pl.when(pl.col("week") % 40 > 0).then(pl.col("price")))
    return frame.filter((pl.col("store") != "s7") | (pl.int_range(pl.len()).over("store") == 0))


ALL = {"folds": 3, "unit": "chain", "weight": "visits"}
CLASSES = {"positive": ">=10"}
ONE = {"price": ["price", "discount"]}
BOX = {"bounds": (0.1, 50)}

# Each gives a model, its data, and tune's options.
RUNS = {
    "ridge": lambda: (ct.Ridge(GROUPS), table(), {}),
    "ridge-many": lambda: (ct.Ridge(GROUPS), table(stores(330)), {"seed": 2}),
    "ridge-folds": lambda: (ct.Ridge(GROUPS), table(folds=3), {}),
    "ridge-units": lambda: (ct.Ridge(GROUPS), table(unit="chain"), {"holdout": 0.5}),
    "ridge-weights": lambda: (ct.Ridge(GROUPS), table(weight="visits"), {}),
    "ridge-pooled": lambda: (ct.Ridge(GROUPS, shrink_to="pooled"), table(), {}),
    "ridge-all": lambda: (ct.Ridge(GROUPS, shrink_to="pooled"), table(**ALL), {"holdout": 0.5}),
    "ridge-penalties": lambda: (penalised(), table(order="week", validation=0.4), {"loss": "relative"}),
    "ridge-plain": lambda: (
        ct.Ridge(GROUPS, intercept=False, scale=False),
        table(split="part", instance=["chain", "store"]),
        {"bounds": {"price": (0.01, 5), "noise": (1, 99), "region": (1, 2)}, "clip": 20, "delta": 0.1},
    ),
    "ridge-gaps": lambda: (ct.Ridge(GROUPS), table(with_gaps(), seed=5), {"holdout": 0}),
    "ridge-arrays": lambda: (ct.Ridge([0, 0, 1, 1]), ct.Instances.from_arrays(*arrays()), {}),
    "ridge-targets": lambda: (ct.Ridge(), ct.Instances.from_targets(*one_design(), folds=3), {}),
    "ridge-proved": lambda: (ct.Ridge(ONE), table(), {**BOX, "prove": 60}),
    "lasso": lambda: (ct.GroupLasso(GROUPS), table(), {}),
    "lasso-folds": lambda: (ct.GroupLasso(GROUPS), table(folds=3), {}),
    "lasso-all": lambda: (ct.GroupLasso(GROUPS, shrink_to="pooled"), table(**ALL), {"holdout": 0.5}),
    "svm": lambda: (svm(), table(**CLASSES), {}),
    "svm-all": lambda: (svm(lam=2), table(**CLASSES, **ALL), {"holdout": 0.5, "size_limits": (30, 12)}),
    "svm-costs": lambda: (svm(fixed={"bulk": 5}), table(**CLASSES, cost_group="kind"), BOX),
    "compared": lambda: ([ct.GroupLasso(ONE), ct.Ridge(ONE), ct.Ridge(ONE, shrink_to="pooled")], table(), {}),
    "own": lambda: (Shrunk(), table(), BOX),
    "own-all": lambda: (Shrunk(), table(**ALL), {**BOX, "holdout": 0.5}),
    "own-classifier": lambda: (Voting(), table(**CLASSES), BOX),
    "own-minorant": lambda: (Bowl(), table(), {"prove": 60}),
    "subclass": lambda: (Named(GROUPS), table(), {}),
    "subclass-loss": lambda: (Robust(ONE), table(), BOX),
    "subclass-fit": lambda: (Halved(ONE), table(), BOX),
    "subclass-svm": lambda: (Smooth(features=FEATURES, fixed={">=10": 5}), table(**CLASSES), BOX),
}


def tuned(name):
    model, data, options = RUNS[name]()
    return ct.tune(model, data, threads=1, **options)


def use(result):
    """A result's record and losses, and what it does with new instances."""
    kind = result.settings.data.kind
    if kind == "table":
        new = rows = stores(3, seed=1, first=900)
    elif kind == "arrays":
        new, rows = ct.Instances.from_arrays(*(each[:3] for each in arrays())), arrays()[0][:3]
    else:
        new, rows = ct.Instances.from_targets(one_design()[0], one_design()[1][:, :3]), one_design()[0]
    fitted = result.fit(new)
    return {
        "record": result.to_dict(),
        "losses": result.losses.to_dict(as_series=False),
        "types": {column: str(dtype) for column, dtype in result.losses.schema.items()},
        "coefficients": fitted.coefficients().to_dict(as_series=False),
        "predictions": fitted.predict(rows)[:12],
        "scores": fitted.decision_function(rows)[:12],
        "training_scores": result.fit(new, training_only=True).decision_function(rows)[:12],
    }


def objective(name):
    """The layer below, at an α that no search chose."""
    model, data, options = RUNS[name]()
    mean = ct.Objective(
        model, data, threads=1, clip=options.get("clip"), loss=options.get("loss", "absolute")
    )
    alpha = {each: 1.5 + place for place, each in enumerate(mean.names)}
    point = mean(alpha)
    try:
        optimistic = mean.optimistic(alpha).loss
    except ct.InputError:
        optimistic = "refused"
    return {
        "names": mean.names,
        "columns": mean.columns,
        "ids": mean.ids[:5],
        "skipped": mean.skipped,
        "loss": point.loss,
        "by_array": mean(np.array(list(alpha.values()))).loss,
        "losses": point.losses[:5],
        "gradient": point.gradient,
        "optimistic": optimistic,
        "coefficients": mean.coefficients(alpha)[:2],
        "intercepts": mean.intercepts(alpha)[:2],
    }


def searches():
    found = {}
    for model, options in ((ct.Ridge(ONE), {}), (ct.GroupLasso(ONE), {}), (Named(ONE), {}), (Bowl(), {})):
        mean = ct.Objective(model, table(stores(20), **options), threads=1)
        box = None if isinstance(model, Bowl) else (0.1, 50)
        least, proved = ct.minimize(mean, box, seed=1), ct.lower_bound(mean, box, 0.01, 120)
        found[model.name] = {
            "alpha": least.alpha,
            "loss": least.loss,
            "edges": least.edges,
            "counted": least.evaluations > 0 and proved.boxes > 0,
            "closed": proved.closed and proved.lower <= least.loss <= 1.01 * proved.lower,
            "upper": proved.upper,
            "names": list(proved.alpha),
            "reason": proved.reason,
        }
    unproved = ct.lower_bound(ct.Objective(Robust(ONE), table(stores(20)), threads=1), (0.1, 50), seconds=120)
    return {**found, "robust": {"lower": unproved.lower, "closed": unproved.closed}}


def operations():
    """The built-in models' own operations, called as a user's model that wraps one would call them."""
    a, b = arrays()
    layout = ct.Layout(tuple(NUMBERS), tuple(NUMBERS), ("no", "yes"))

    def rows(first, last, signs):
        y = np.concatenate([each[first:last] for each in b[:2]])
        x = np.concatenate([each[first:last] for each in a[:2]])
        target, starts = np.sign(y - 10) if signs else y, np.arange(3) * (last - first)
        return ct.Rows(x, target, np.ones(len(y)), (y > 10).astype(np.int64), starts)

    found = {}
    for model in (ct.Ridge([0, 0, 1, 1]), ct.GroupLasso([0, 0, 1, 1]), ct.CostSensitiveSVM()):
        batch = ct.Batch(rows(0, 7, model.classifier), rows(7, 10, model.classifier), layout)
        state, alpha = pickle.loads(pickle.dumps(model.prepare(batch))), np.array([1.5, 2.5])
        fitted = model.fit(state, alpha)
        found[model.name] = {
            "attributes": [
                model.classifier,
                model.intercept,
                model.scale,
                model.shrink_to,
                dict(model.fixed),
            ],
            "hyperparameters": model.hyperparameters(layout),
            "fit": fitted,
            "loss": model.loss(model.predict(fitted, batch.validation), batch.validation),
            "evaluate": model.evaluate(state, alpha, {}),
            "default_bounds": model.default_bounds(batch),
            "structure": type(model.structure(layout, 7, 3)).__name__,
            "corners": model.minorant(batch).at_corners(alpha[None], 1.1 * alpha[None], np.arange(2)).shape,
        }
    return found


def standalone():
    rng = np.random.RandomState(3)
    losses = rng.uniform(0, 1.2, (300, 2))
    baselines = {"worse": losses + 0.3, "same": losses[::-1]}
    found = ct.certify(losses, clip=1, baselines=baselines, units=np.arange(300) // 2, delta=0.1)
    return {
        "certificate": found.to_dict(),
        "held_out": {"tuned": {"loss": np.minimum(losses, 1).mean()}},
        "few": ct.certify([0.1] * 5, clip=1).risk.status,
        "status": found.gain["worse"].status,
    }


def estimators():
    frame, found, family = stores(4), {}, ct.estimators
    x, y, weight = frame.select(NUMBERS), frame["sales"].to_numpy(), frame["visits"].to_numpy()
    groups, labels = {"price": ["price", "discount"], "noise": "noise*"}, np.where(y > 10, "high", "low")
    search = {"cv": 3, "bounds": (0.1, 20), "threads": 1}
    for estimator, target in (
        (family.MultiRidge({"price": 1, "noise": 5}, groups=groups), y),
        (family.WeightedGroupLasso([1, 5], groups=groups), y),
        (family.CostSensitiveSVC([2, 3], lam=0.5), labels),
        (family.MultiRidgeCV(groups=groups, **search), np.column_stack([y, y + x["noise0"].to_numpy()])),
        (family.WeightedGroupLassoCV(groups=groups, fixed={"noise": 4}, **search), y),
        (family.CostSensitiveSVCCV(fixed={"low": 3}, **search), labels),
    ):
        estimator.fit(x, target, sample_weight=weight)
        learned = {
            name: value for name, value in vars(estimator).items() if name[-1] == "_" and name[0] != "_"
        }
        found[type(estimator).__name__] = {**learned, "predictions": estimator.predict(x)[:5]}
    for name in ("ridge-pooled", "svm"):
        estimator = tuned(name).estimator().fit(frame, y)
        found[name] = {
            "class": type(estimator).__name__,
            "preprocessing": estimator.preprocessing,
            "coef_": estimator.coef_,
            "predictions": estimator.predict(frame)[:5],
        }
    return found


def plain(value):
    """As JSON holds it, with ten digits."""
    text = json.dumps(value, default=lambda each: each.tolist())
    return json.loads(text, parse_float=lambda digits: float(f"{float(digits):.10g}"))
