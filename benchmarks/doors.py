"""Every job through every interface, at two sizes: python benchmarks/doors.py [--small] [CASE ...].

A case gives certune's work and that of a peer or a baseline. Each runs in a fresh process on one thread, after a tiny
turn that loads the libraries, and its peak memory includes its data. A quick one is repeated.
"""

import json
import logging
import os
import resource
import subprocess
import sys
import tempfile
import warnings
from bisect import bisect
from functools import cache, partial
from pathlib import Path

import numpy as np
import polars as pl
from measuring import in_a_process

import certune as ct

ROLES = {"instance": "id", "target": "y"}
FLAGS = ["--instance", "id", "--target", "y"]
CASES = {}
folder = cache(tempfile.TemporaryDirectory)


def case(small, unit, peer):
    return lambda make: CASES.setdefault(make.__name__, (make, small, unit, peer))


def grouped(rows, each=20, features=8, levels=0, giant=0):
    """Slopes that differ by instance, one bend, and with `levels` a column of text that has an effect."""
    random = np.random.default_rng(7)
    ids = np.maximum(np.arange(rows) - giant, 0) // each
    x, count = random.normal(size=(rows, features)), ids[-1] + 1
    slopes = (random.normal(size=features) + random.normal(0, 0.3, (count, features))) / np.sqrt(features)
    y = (
        (x * slopes[ids]).sum(axis=1)
        + np.abs(x[:, 0])
        + random.normal(size=count)[ids]
        + random.normal(size=rows)
    )
    table = pl.DataFrame({"id": ids, "y": y} | {f"x{at}": x[:, at] for at in range(features)})
    if not levels:
        return table
    level = random.permutation(rows) % levels
    return table.with_columns(
        tag="t" + pl.Series(level).cast(pl.String), y=y + random.normal(0, 0.5, levels)[level]
    )


def weekly(series, length=117):
    random, weeks = np.random.default_rng(7), np.arange(length)
    means = np.exp(random.normal(3, 1, (series, 1)) + 0.2 * np.sin(weeks / 8.3))
    dates = np.tile(np.datetime64("2023-01-02") + 7 * weeks, series)
    return pl.DataFrame(
        {"id": np.arange(series).repeat(length), "t": dates, "y": random.poisson(means).ravel()}
    )


def saved(table, name):
    path = Path(folder().name) / f"{table.height}-{name}"
    (table.write_csv if name.endswith("csv") else table.write_parquet)(path)
    return path


def command(*words):
    threads = ["--threads", "1"] * (words[0] not in ("update", "monitor"))
    return python("-m", "certune", *map(str, words), *threads, "--quiet")


def script(code):
    return python("-c", f"import polars as pl; {code}")


def python(*arguments):
    """Through a small process that prints the peak memory last, since a child inherits its parent's peak."""
    launch = (
        "import os, sys; _, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0); "
    )
    launch += "print('', usage.ru_maxrss); sys.exit(status > 0)"
    words = [sys.executable, "-S", "-c", launch, sys.executable, *arguments]
    return partial(subprocess.run, words, check=True, capture_output=True)


def fit(table, **options):
    return ct.fit(table, **ROLES, threads=1, **options)


def ridge(table):
    maker = ct.Instances.from_frame if isinstance(table, pl.DataFrame) else ct.Instances.from_files
    return ct.tune(ct.Ridge(), maker(table, **ROLES), threads=1)


def trees(table, **options):
    import lightgbm

    x = table.drop("y").to_pandas()
    return lightgbm.train(
        {"verbose": -1, "num_threads": 1} | options, lightgbm.Dataset(x, table["y"].to_numpy())
    )


def stored(fitted):
    fitted.save(path := tempfile.mkdtemp(dir=folder().name))
    return path


def one_row(instances, as_given, **changes):
    table = grouped(5 * instances, each=5)
    row = table.drop("y").row(7, named=True) | changes
    yield lambda: partial(fit(table).predict, as_given(row))
    yield lambda: partial(trees(table).predict, pl.DataFrame([row]).to_pandas(), num_threads=1)


@case(20_000, "instances", "LightGBM on a row of a frame")
def predict_dict(size):
    return one_row(size, dict)


@case(20_000, "instances", "LightGBM on a row of a frame")
def predict_new_id(size):
    return one_row(size, dict, id=10**9)


@case(20_000, "instances", "LightGBM on a row of a frame")
def predict_frame(size):
    return one_row(size, lambda row: pl.DataFrame([row]).to_pandas())


@case(20_000, "instances", "that for a new id")
def update_row(size):
    def updating(first, step):
        fitted, turn = fit(table := grouped(5 * size, each=5)), iter(range(10**9))
        row = table.row(7, named=True)
        return lambda: fitted.update(
            pl.DataFrame([row | {"id": first + step * (at := next(turn)), "y": at / 99}])
        )

    return partial(updating, 1, 0), partial(updating, 10**9, 1)


@case(40_000, "rows", "LightGBM, 100 trees")
def fit_python(size):
    return (partial(partial, each, grouped(size)) for each in (fit, trees))


@case(40_000, "rows", "LightGBM, 100 trees")
def fit_estimator(size):
    table = grouped(size)
    estimator = ct.estimators.HierarchicalRegressor(instance="id", threads=1)
    return lambda: partial(estimator.fit, table.drop("y"), table["y"]), lambda: partial(trees, table)


@case(40_000, "rows", "a script with LightGBM")
def fit_command(size):
    file, out = saved(grouped(size), "table.csv"), Path(folder().name) / "model"
    training = f"import lightgbm as g; t = pl.read_csv('{file}').to_numpy(); "
    training += "g.train({'verbose': -1}, g.Dataset(t[:, 2:], t[:, 1]))"
    return lambda: command("fit", file, *FLAGS, "--out", out, "--force"), lambda: script(training)


@case(20_000, "rows, a level to 6.7", "the same without the text")
def fit_levels(size):
    table = grouped(size, levels=size * 3 // 20)
    return (partial(partial, fit, each) for each in (table, table.drop("tag")))


@case(20_000, "rows, a level to 2.2", "the same without the text")
def fit_most_levels(size):
    table = grouped(size, levels=size * 9 // 20)
    return (partial(partial, fit, each) for each in (table, table.drop("tag")))


@case(20_000, "rows, a level to 10", "the same without the text")
def effects(size):
    table = grouped(size, levels=size // 10)
    return lambda: fit(table).effects, lambda: fit(table.drop("tag")).effects


@case(30_000, "rows, half in one instance", "an even table")
def fit_giant(size):
    return (partial(partial, fit, grouped(size, giant=giant)) for giant in (size // 2, 0))


@case(6_000, "rows of 300 features", "30 features")
def fit_wide(size):
    return lambda: partial(fit, grouped(size, features=300)), lambda: partial(fit, grouped(size, features=30))


@case(10_000, "instances", "Polars' read")
def tune_parquet(size):
    file = saved(grouped(30 * size, 30, 10), "table.parquet")
    return lambda: partial(ridge, file), lambda: partial(pl.read_parquet, file)


@case(10_000, "instances", "a script that scans it")
def tune_csv(size):
    file = saved(grouped(30 * size, 30, 10), "table.csv")
    return lambda: command("tune", file, *FLAGS), lambda: script(f"pl.scan_csv('{file}').sum().collect()")


@case(10_000, "instances", "a script that scans and writes it")
def predict_csv(size):
    file, out = saved(table := grouped(30 * size, 30, 10), "table.csv"), Path(folder().name) / "out.csv"
    yield lambda: command("predict", stored(ridge(table).fit(table)), "--on", file, "--out", out, "--force")
    yield lambda: script(f"pl.scan_csv('{file}').sink_csv('{out}')")


@case(10_000, "instances", "a script that reads and writes it")
def predict_train(size):
    file, out = (
        saved(table := grouped(30 * size, 30, 10), "table.parquet"),
        Path(folder().name) / "out.parquet",
    )
    yield lambda: command(
        "predict", stored(ridge(table)), "--train", file, "--on", file, "--out", out, "--force"
    )
    yield lambda: script(
        f"pl.read_parquet('{file}'); pl.read_parquet('{file}')[:, :2].write_parquet('{out}')"
    )


@case(2_000, "instances, one row", "a script that imports LightGBM")
def predict_command(size):
    row = saved((table := grouped(5 * size, each=5)).head(1), "row.csv")
    return lambda: command("predict", stored(fit(table)), "--on", row), lambda: script("import lightgbm")


@case(2_000, "series", "their fit")
def forecast(size):
    fitting = partial(fit, weekly(size), order="t", horizon=8)
    return lambda: partial(fitting().forecast, threads=1), lambda: fitting


@case(2_000, "series", "their fit")
def forecast_update(size):
    history, last = (
        (table := weekly(size)).filter(pl.col("t") < table["t"].max()),
        table.filter(t=table["t"].max()),
    )
    fitting = partial(fit, history, order="t", horizon=8)
    return lambda: partial(fitting().update, last), lambda: fitting


@case(2_000, "series", "a script that reads their table")
def forecast_command(size):
    file, out = saved(table := weekly(size), "table.parquet"), Path(folder().name) / "out.parquet"
    yield lambda: command("forecast", stored(fit(table, order="t", horizon=8)), "--out", out, "--force")
    yield lambda: script(f"pl.read_parquet('{file}')")


@case(100, "periods ahead, of 50 series", "10 periods ahead")
def fit_horizon(size):
    fitting = partial(fit, weekly(50, 3000), order="t")
    return (partial(partial, fitting, horizon=each) for each in (size, 10))


@case(4_000, "rows", "statsmodels")
def formula(size):
    table = grouped(size, features=2)

    def peer():
        from statsmodels.formula.api import mixedlm

        return mixedlm("y ~ x0 + x1", table.to_pandas(), groups="id", re_formula="~x0").fit().summary()

    return lambda: lambda: ct.fit(table, formula="y ~ x0 + x1 + (x0 | id)", threads=1).summary(), lambda: peer


@case(20_000, "rows, a crossed level to 100", "the same without those")
def formula_crossed(size):
    fitting = partial(ct.fit, grouped(size, levels=size // 100), threads=1)
    return (partial(partial, fitting, formula=f"y ~ x0 + (1 | id){each}") for each in ("+ (1 | tag)", ""))


@case(20_000, "rows", "LightGBM, 100 trees")
def fit_classes(size):
    table = grouped(size).with_columns(y=(pl.col("y") > 1).cast(int))
    return lambda: partial(fit, table), lambda: partial(trees, table, objective="binary")


@case(20_000, "rows", "the fit alone")
def fit_and_save_classes(size):
    fitting = partial(fit, grouped(size).with_columns(y=(pl.col("y") > 1).cast(int)))
    return lambda: lambda: stored(fitting()), lambda: fitting


@case(20_000, "rows", "`predict`")
def intervals(size):
    table = grouped(size)
    return (
        lambda name=name: partial(getattr(fit(table), name), table)
        for name in ("predict_interval", "predict")
    )


@case(20_000, "rows, four origins", "one fit")
def backtest(size):
    table = grouped(size).with_columns(t=pl.int_range(size) % 20)
    data = ct.Instances.from_frame(table, **ROLES, order="t")
    yield lambda: partial(ct.backtest, ct.Hierarchical(), data, threads=1)
    yield lambda: partial(fit, table, order="t")


@case(20_000, "later rows", "`predict`")
def monitor(size):
    table = grouped(2 * size).with_columns(t=pl.int_range(2 * size) % 20)
    fitting, later = partial(fit, table.filter(pl.col("t") < 10), order="t"), table.filter(pl.col("t") >= 10)
    return lambda: partial(fitting().monitor, later, restart=True), lambda: partial(fitting().predict, later)


def cross_validated(size, own, peer, target="y"):
    table = grouped(size, features=40).with_columns(is_high=pl.col("y") > 1)
    data = table.select("^x.*$").to_numpy(), table[target].to_numpy()
    return (partial(partial, each.fit, *data) for each in (own, peer))


@case(20_000, "rows of 40 features", "RidgeCV, with three values")
def ridge_estimator(size):
    from sklearn.linear_model import RidgeCV

    return cross_validated(size, ct.estimators.MultiRidgeCV(threads=1), RidgeCV(cv=5))


@case(20_000, "rows of 40 features", "LassoCV")
def lasso_estimator(size):
    from sklearn.linear_model import LassoCV

    own = ct.estimators.WeightedGroupLassoCV(groups=np.arange(40) // 5, threads=1)
    return cross_validated(size, own, LassoCV())


@case(2_000, "rows of 40 features", "LinearSVC on a grid of nine")
def svm_estimator(size):
    from sklearn.model_selection import GridSearchCV
    from sklearn.svm import LinearSVC

    grid = {"C": [0.01, 0.1, 1], "class_weight": [{True: each} for each in (0.5, 1, 2)]}
    peer = GridSearchCV(LinearSVC(loss="hinge"), grid)
    return cross_validated(size, ct.estimators.CostSensitiveSVCCV(threads=1), peer, "is_high")


@case(2_000, "instances", "scikit-learn's 300 extra trees")
def select(size):
    from sklearn.ensemble import ExtraTreesRegressor

    random = np.random.default_rng(7)
    x = random.normal(size=(size, 30))
    costs = np.exp(x @ random.normal(0, 0.2, (30, 10)) + random.normal(0, 0.3, (size, 10)))
    forest = ExtraTreesRegressor(300, max_features=1 / 3, min_samples_leaf=2)
    return lambda: partial(ct.select, costs, x, threads=1), lambda: partial(forest.fit, x, costs)


@case(2_000, "evaluations", "Optuna's TPE, with 20 instances to a trial")
def tune_function(size):
    names, centres = [f"x{at}" for at in range(8)], np.random.default_rng(7).beta(2, 5, (size // 10, 8))

    def loss(values, centre):
        return float(np.abs([*values.values()] - centre).mean())

    def trial(asked):
        values = {name: asked.suggest_float(name, 0, 1) for name in names}
        return np.mean([loss(values, each) for each in centres[:20]])

    def peer():
        import optuna

        optuna.logging.disable_default_handler()
        optuna.create_study().optimize(trial, size // 20)

    problem = ct.Function(loss, dict.fromkeys(names, ct.Range(0, 1)), loss_range=(0, 1))
    return lambda: partial(ct.tune, problem, list(centres), evaluations=size, threads=1), lambda: peer


@case(300, "runs", "a script that makes as many")
def configure(size):
    inputs, program = Path(tempfile.mkdtemp(dir=folder().name)), ["awk", "{print ($1 - x)^2}"]
    for at in range(size // 10):
        (inputs / f"{at}.in").write_text(str(10 * at / size))
    words = [each.replace("{", "{{").replace("}", "}}") for each in program] + ["x={x}", "{instance}"]
    spec = f"command = {words}\nfiles = '*.in'\ntime-limit = 10\nspace.x = {{ low = 0, high = 3 }}"
    (inputs / "spec.toml").write_text(spec)
    run = f"s.run({[*program, 'x=1', str(inputs / '0.in')]}, capture_output=True)"
    yield lambda: command("configure", inputs / "spec.toml", inputs, "--evaluations", size)
    yield lambda: script(f"import subprocess as s; [{run} for _ in range({size})]")


@case(100, "pieces", "a grid with 1,000 points to a piece")
def exact_pieces(size):
    cuts = np.sort(np.random.default_rng(7).random(size - 1)).tolist()
    step = partial(bisect, cuts)
    yield lambda: lambda: ct.exact.pieces(lambda x: step(x**1.5), 0, 1)
    yield lambda: lambda: [step(x**1.5) for x in np.linspace(0, 1, 1000 * size).tolist()]


def _processor():
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def measure(name, size, side):
    logging.getLogger("certune").setLevel(logging.ERROR)
    warnings.simplefilter("ignore")
    make, small = CASES[name][:2]
    list(make(small // 10))[side]()()
    work, times = list(make(size))[side](), []
    while sum(times) < 1 and len(times) < 200:
        start = _processor()
        outcome = work()
        times.append(_processor() - start)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    if isinstance(outcome, subprocess.CompletedProcess):
        peak = int(outcome.stdout.split()[-1])
    print(json.dumps([float(np.median(times)), peak * 1024 / 1e9]))


if __name__ == "__main__":
    if sys.argv[1:2] == ["--measure"]:
        sys.exit(measure(sys.argv[2], *map(int, sys.argv[3:])))
    one_thread = os.environ | dict.fromkeys(
        ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"), "1"
    )
    for name in [each for each in sys.argv[1:] if each != "--small"] or CASES:
        _, small, unit, peer = CASES[name]
        for size in [small] if "--small" in sys.argv else [small, 10 * small]:
            runs = (
                in_a_process(__file__, "--measure", name, size, side, environment=one_thread)
                for side in (0, 1)
            )
            (own, memory), (other, others) = (json.loads(each.output) for each in runs)
            print(
                f"{name}, {size:,} {unit}: {own:.3g} s and {memory:.2f} GB, which is {own / other:.2f} and "
                f"{memory / others:.2f} times {peer}",
                flush=True,
            )
