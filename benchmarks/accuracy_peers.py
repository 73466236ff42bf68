"""lme4, GPBoost, LightGBM and mixedlm-rs on the accuracy tables: python benchmarks/accuracy_peers.py [TABLE ...].

Each runs on one thread, in several settings, and once: its losses and processor seconds are kept in
build/accuracy-peers.jsonl. lme4 needs `Rscript` (Debian's r-cran-lme4).
"""

import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy_tables import TABLES, panel
from threadpoolctl import threadpool_limits

KEPT = Path(__file__).parents[1] / "build/accuracy-peers.jsonl"
SEEDS = (0, 1, 2)
OBJECTIVES = {"gaussian": "regression", "binomial": "binary", "poisson": "poisson"}
LARGE_TREES = {"num_leaves": 31, "min_data_in_leaf": 40, "learning_rate": 0.05, "lambda_l2": 5}
SMALL_TREES = {"num_leaves": 6, "min_data_in_leaf": 40, "learning_rate": 0.05, "lambda_l2": 5}

LME4 = """
suppressMessages(library(lme4)); given <- commandArgs(TRUE); setwd(given[1])
past <- read.csv("past.csv"); future <- read.csv("future.csv"); formula <- as.formula(given[2])
seconds <- system.time(fit <- if (given[3] == "gaussian")
  lmer(formula, past, control = lmerControl(calc.derivs = FALSE)) else
  glmer(formula, past, given[3], nAGQ = 0, control = glmerControl("nloptwrap", calc.derivs = FALSE)))
means <- predict(fit, future, type = "response", allow.new.levels = TRUE)
if (given[3] == "poisson") {  # a new instance's mean count is above its median
  new <- !(future$id %in% past$id)
  means[new] <- means[new] * sum(past$y) / sum(predict(fit, past, type = "response", re.form = NA))
}
writeLines(format(c(seconds[1] + seconds[2], means), digits = 12), "means.txt")
"""


def design(data):
    """Standardised columns of the past and the future, and those that come from a number or a two-level feature."""
    both = pd.concat([data.past, data.future], ignore_index=True)
    columns, sloped = [], []
    for name in (*data.features, *data.traits):
        block = pd.get_dummies(both[[name]], drop_first=True).to_numpy(float)
        sloped += [len(columns)] if name in data.features and block.shape[1] == 1 else []
        columns += list(block.T)
    past, future = np.split(np.column_stack(columns), [len(data.past)])
    mean, spread = past.mean(axis=0), np.where(past.std(axis=0) > 0, past.std(axis=0), 1)
    return (past - mean) / spread, (future - mean) / spread, sloped


def lme4(data, slopes):
    """With random slopes for the first `slopes` features, or for all if it is None."""
    past, future, sloped = design(data)
    names = [f"x{j}" for j in range(past.shape[1])]
    formula = " + ".join([*names, "(1 | id)", *(f"(0 + x{j} | id)" for j in sloped[:slopes])])
    with tempfile.TemporaryDirectory() as folder:
        for name, x, rows in (("past", past, data.past), ("future", future, data.future)):
            pd.DataFrame(x, columns=names).assign(id=rows.id, y=rows.y).to_csv(f"{folder}/{name}.csv")
        Path(folder, "fit.R").write_text(LME4)
        command = ["env", "OMP_NUM_THREADS=1", "OPENBLAS_NUM_THREADS=1", "Rscript", f"{folder}/fit.R"]
        subprocess.run([*command, folder, f"y ~ {formula}", data.family], check=True, capture_output=True)
        seconds, *means = np.loadtxt(f"{folder}/means.txt")
    return means, seconds


def mixedlm(data):
    """A full covariance of the intercept and the slopes."""
    from mixedlm_rs import MixedLM

    past, future, sloped = design(data)
    past, future = (np.column_stack([x, np.ones(len(x))]) for x in (past, future))
    start = time.process_time()
    fit = MixedLM(data.past.y.to_numpy(float), past, data.past.id.to_numpy(), past[:, [*sloped, -1]]).fit()
    effects = pd.DataFrame({id: np.asarray(each) for id, each in fit.random_effects.items()}).T
    own = effects.reindex(data.future.id, fill_value=0.0).to_numpy()
    means = future @ np.asarray(fit.fe_params) + (future[:, [*sloped, -1]] * own).sum(axis=1)
    return means, time.process_time() - start


def stopping_rows(data):
    """The rows of the past on which boosting is stopped: the last 30% of the order, or a random fifth."""
    if data.order:
        return (data.past[data.order] > np.quantile(data.past[data.order], 0.7, method="lower")).to_numpy()
    return np.random.default_rng(0).random(len(data.past)) < 0.2


def _history(known, asked):
    """The mean target and the row count, among the known rows, of each asked row's instance."""
    return known.groupby("id").y.agg(["mean", "size"]).reindex(asked.id).fillna({"size": 0}).to_numpy(float)


def _out_of_fold_history(rows):
    """A twentieth of the instances get no history, so that the trees learn what to do without one."""
    random, history = np.random.default_rng(0), np.empty((len(rows), 2))
    fold = random.integers(5, size=len(rows))
    for k in range(5):
        history[fold == k] = _history(rows[fold != k], rows[fold == k])
    history[random.random(rows.id.max() + 1)[rows.id] < 0.05] = np.nan, 0
    return history


def lightgbm(data, trees, history=True):
    """Without the instances' histories it is worse for those that have one, and often better for new ones."""
    import lightgbm as lgb

    (past, future, _), stop, rows = design(data), stopping_rows(data), data.past
    settings = {
        "objective": OBJECTIVES[data.family],
        "num_threads": 1,
        "verbose": -1,
        "feature_fraction": 0.8,
    }
    if not history:  # stop on whole instances, as those to predict are new
        stop = (np.random.default_rng(0).random(rows.id.max() + 1) < 0.2)[rows.id]

    def joined(x, more):
        return np.hstack([x, more]) if history else x

    start = time.process_time()
    early = lgb.Dataset(joined(past[~stop], _out_of_fold_history(rows[~stop])), rows.y[~stop])
    late = early.create_valid(joined(past[stop], _history(rows[~stop], rows[stop])), rows.y[stop])
    stopping = [lgb.early_stopping(50, verbose=False)]
    rounds = lgb.train(settings | trees, early, 2000, [late], callbacks=stopping).best_iteration
    whole = lgb.Dataset(joined(past, _out_of_fold_history(rows)), rows.y)
    fit = lgb.train(settings | trees, whole, rounds)
    means = fit.predict(joined(future, _history(rows, data.future)), num_threads=1)
    return means, time.process_time() - start


def gpboost(data, trees):
    import gpboost as gpb

    (past, future, _), stop = design(data), stopping_rows(data)
    y, ids = data.past.y.to_numpy(float), data.past.id.to_numpy()
    likelihood = "bernoulli_logit" if data.family == "binomial" else data.family
    settings = trees | {
        "learning_rate": 0.1,
        "line_search_step_length": True,
        "num_threads": 1,
        "verbose": -1,
    }

    def effects(keep):
        return gpb.GPModel(group_data=ids[keep], likelihood=likelihood, num_parallel_threads=1)

    start = time.process_time()
    early, model = gpb.Dataset(past[~stop], y[~stop]), effects(~stop)
    model.set_prediction_data(group_data_pred=ids[stop])
    late = gpb.Dataset(past[stop], y[stop], reference=early)
    metric = {"metric": "mse"} if data.family == "gaussian" else {}
    rounds = gpb.train(
        settings | metric, early, 500, model, valid_sets=[late], early_stopping_rounds=20, verbose_eval=False
    ).best_iteration
    fit = gpb.train(settings, gpb.Dataset(past, y), rounds, effects(slice(None)))
    means = fit.predict(future, group_data_pred=data.future.id.to_numpy(), pred_latent=False)["response_mean"]
    return means, time.process_time() - start


PEERS = {
    ("LightGBM", "large trees"): partial(lightgbm, trees=LARGE_TREES),
    ("LightGBM", "small trees"): partial(lightgbm, trees=SMALL_TREES),
    ("lme4", "intercepts"): partial(lme4, slopes=0),
    ("GPBoost", "large trees"): partial(gpboost, trees=LARGE_TREES),
    ("GPBoost", "small trees"): partial(gpboost, trees=SMALL_TREES),
    ("lme4", "slopes"): partial(lme4, slopes=None),
    ("mixedlm-rs", "correlated slopes"): mixedlm,
    ("LightGBM", "no history"): partial(lightgbm, trees=LARGE_TREES, history=False),
}
# mixedlm-rs is here for its time. Small trees take minutes on the large tables, and do worse there.
SMALL_TABLES = ["wages", "schools", "lectures", "airfare", "anger", "visits"]
ONLY_ON = {
    ("mixedlm-rs", "correlated slopes"): ["movielens"],
    ("LightGBM", "small trees"): SMALL_TABLES,
    ("GPBoost", "small trees"): [*SMALL_TABLES, "grocery"],
}


def kept(table, seed):
    """The runs so far, by peer and setting."""
    runs = map(json.loads, KEPT.read_text().splitlines()) if KEPT.exists() else ()
    return {
        (run["peer"], run["setting"]): run for run in runs if (run["table"], run["seed"]) == (table, seed)
    }


def run_missing(table, seed, peers=PEERS):
    wanted = [each for each in peers if table in ONLY_ON.get(each, [table])]
    missing = [each for each in wanted if each not in kept(table, seed)]
    data = panel(table, seed) if missing else None
    for peer, setting in missing:
        with threadpool_limits(1):
            means, seconds = PEERS[peer, setting](data)
        known, new = data.score(means)
        run = {"table": table, "seed": seed, "peer": peer, "setting": setting}
        run |= {"known": known, "new": new, "seconds": seconds}
        KEPT.parent.mkdir(exist_ok=True)
        with KEPT.open("a") as file:
            print(json.dumps(run), file=file)
        print(run, flush=True)


if __name__ == "__main__":
    for seed in SEEDS:
        for table in sys.argv[1:] or TABLES:
            run_missing(table, seed)
