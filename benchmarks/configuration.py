"""certune beside SMAC3, irace, Optuna and a local search, at equal numbers of evaluations.

    python benchmarks/configuration.py [--methods NAME ...] [--problems NAME ...] [--keep FILE]

Every method starts from the default, tunes on the same 100 instances, and is scored on others. It needs the extra
`bench`, and `minisat` and R's irace 4 on the path. Runs that are in the file of `--keep` are not made again.
"""

import argparse
import functools
import json
import logging
import subprocess
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
from configuration_problems import PROBLEMS
from scipy.stats import rankdata, wilcoxon

import certune as ct

INSTANCES = 100


def default(problem, instances, seed):
    return problem.default


def certune(problem, instances, seed, share=1):
    function = ct.Function(
        problem.loss, problem.space, default=problem.default, loss_range=(0, problem.worst)
    )
    budget = int(share * problem.budget)
    return ct.tune(function, instances, evaluations=budget, holdout=0, seed=seed, threads=1).alpha


def certune_half(problem, instances, seed):
    return certune(problem, instances, seed, 0.5)


def local_search(problem, instances, seed):
    """Change one or two values of the leader, and race the two on samples that double."""
    rng, known, leader = np.random.default_rng(seed), {}, problem.default

    def mean(values, sample):
        for at in sample:
            if (key := (*values.values(), at)) not in known and len(known) < problem.budget:
                known[key] = problem.loss(values, instances[at])
        return np.mean([known.get((*values.values(), at), np.nan) for at in sample])

    def moved(each, value):
        if hasattr(each, "options"):
            return each.options[rng.integers(len(each.options))]
        scale, back = (np.log, np.exp) if each.log else (float, float)
        step = rng.normal(0, 0.25) * (scale(each.high) - scale(each.low))
        value = float(np.clip(back(scale(value) + step), each.low, each.high))
        return round(value) if each.integer else value

    for _ in range(problem.budget):
        names, order = rng.permutation(list(leader))[: rng.integers(1, 3)], rng.permutation(len(instances))
        new = leader | {str(name): moved(problem.space[name], leader[name]) for name in names}
        if all(mean(new, order[:size]) < mean(leader, order[:size]) for size in (4, 8, 16, 32, 64)):
            leader = new
    return leader


def _signed_ranks(differences, **options):
    """SciPy's p-value, without the seconds that it takes to permute a small sample with ties."""
    if len(differences) > 13:
        return wilcoxon(differences, **options)
    ranks, sums = rankdata(np.abs(differences)), np.zeros(1)
    for rank in ranks[differences != 0]:
        sums = np.append(sums, sums + rank)
    return SimpleNamespace(pvalue=np.mean(sums >= ranks[differences > 0].sum()))


@mock.patch("scipy.stats.wilcoxon", _signed_ranks)
def optuna(problem, instances, seed):
    """TPE with the Wilcoxon pruner, as its manual advises: shuffled instances, and a pruned trial returns its mean."""
    import optuna

    def suggested(name, each):
        if hasattr(each, "options"):
            return trial.suggest_categorical(name, each.options)
        suggest = trial.suggest_int if each.integer else trial.suggest_float
        return suggest(name, each.low, each.high, log=each.log)

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(
        sampler=optuna.samplers.TPESampler(seed=seed), pruner=optuna.pruners.WilcoxonPruner()
    )
    study.enqueue_trial(problem.default)
    rng, spent, complete = np.random.default_rng(seed), 0, []
    while spent < problem.budget:
        trial, losses = study.ask(), []
        values = {name: suggested(name, each) for name, each in problem.space.items()}
        for at in rng.permutation(len(instances))[: problem.budget - spent].tolist():
            losses.append(problem.loss(values, instances[at]))
            trial.report(losses[-1], at)
            if trial.should_prune():
                break
        spent += len(losses)
        study.tell(trial, np.mean(losses))
        complete += [(np.mean(losses), values)] * (len(losses) == len(instances))
    return min(complete, key=lambda each: each[0])[1]


def smac(problem, instances, seed):
    from ConfigSpace import Categorical, Configuration, ConfigurationSpace, Float, Integer
    from joblib import parallel_config
    from smac import AlgorithmConfigurationFacade, Scenario
    from smac.acquisition.maximizer import LocalAndSortedRandomSearch

    space, usual = ConfigurationSpace(seed=seed), problem.default
    for name, each in problem.space.items():
        if hasattr(each, "options"):
            space.add(Categorical(name, each.options, default=usual[name]))
        else:
            kind = Integer if each.integer else Float
            space.add(kind(name, (each.low, each.high), log=each.log, default=usual[name]))

    def plain(configuration):
        return {name: np.asarray(value).item() for name, value in configuration.items()}

    def target(configuration, instance, seed=0):
        return problem.loss(plain(configuration), instances[int(instance)])

    names = [str(at) for at in range(len(instances))]
    with tempfile.TemporaryDirectory() as folder:
        scenario = Scenario(
            space,
            output_directory=Path(folder),
            deterministic=True,
            instances=names,
            n_trials=problem.budget,
            seed=seed,
            use_default_config=True,
        )
        # To take seconds and not many minutes, it refits and searches its model less than by default.
        selector = AlgorithmConfigurationFacade.get_config_selector(scenario, retrain_after=32)
        maximizer = LocalAndSortedRandomSearch(
            space, challengers=500, local_search_iterations=2, n_steps_plateau_walk=2, seed=seed
        )
        model = AlgorithmConfigurationFacade.get_model(scenario)
        facade = AlgorithmConfigurationFacade(
            scenario,
            target,
            model=model,
            config_selector=selector,
            acquisition_maximizer=maximizer,
            logging_level=logging.ERROR,
        )

        def best_at_once(points):
            means = model.predict_marginalized(points)[0]
            return points[means.argmin()], means.min()

        # These change no result. It would predict one point at a time, allocate a million leaves for each tree,
        # and go over its whole history after every evaluation, to save it and to scale several objectives.
        selector._get_x_best, model._rf_opts["max_leaf_nodes"] = best_at_once, problem.budget
        facade.optimizer.save = facade.runhistory._update_objective_bounds = lambda: None
        # It would also compare settings name by name. Its small forests are slower on threads.
        same = mock.patch.object(
            Configuration, "__eq__", lambda a, b: b is not None and a._vector.tobytes() == b._vector.tobytes()
        )
        with same, parallel_config(backend="sequential"):
            return plain(facade.optimize())


_IRACE = """
library(irace); given <- commandArgs(TRUE); answers <- file("stdin", "r")
say <- function(...) { cat("@", ..., "\\n"); flush(stdout()) }
parameters <- readParameters(text = given[1], digits = 8)
runner <- function(experiment, scenario) {
  say(experiment$instance, unlist(experiment$configuration[parameters$names]))
  list(cost = as.numeric(readLines(answers, 1)))
}
best <- irace(list(
  parameters = parameters, initConfigurations = readConfigurationsFile(text = given[2], parameters = parameters),
  instances = seq_len(as.integer(given[3])) - 1, maxExperiments = as.integer(given[4]), seed = as.integer(given[5]),
  targetRunner = runner, deterministic = TRUE, logFile = "", quiet = TRUE))
say(-1, unlist(best[1, parameters$names]))
"""


def irace(problem, instances, seed):
    """With its own defaults. R asks for each loss through a pipe."""

    def line(at, each):
        if hasattr(each, "options"):
            return f'p{at} "" c ({",".join(map(str, range(len(each.options))))})'
        return f'p{at} "" {"ri"[each.integer]}{",log" * each.log} ({each.low:.8f}, {each.high:.8f})'

    def value(each, word):
        if hasattr(each, "options"):
            return each.options[int(word)]
        return int(float(word)) if each.integer else float(word)

    kinds = list(problem.space.values())
    usual = (
        each.options.index(own) if hasattr(each, "options") else own
        for each, own in zip(kinds, problem.default.values(), strict=True)
    )
    first = " ".join(f"p{at}" for at in range(len(kinds))) + "\n" + " ".join(map(str, usual))
    given = ["\n".join(map(line, range(len(kinds)), kinds)), first, len(instances), problem.budget, seed + 1]
    with tempfile.TemporaryDirectory() as folder:
        (script := Path(folder, "tune.R")).write_text(_IRACE)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(["Rscript", script, *map(str, given)], cwd=folder, **pipes) as process:
            for _, at, *words in (each.split() for each in process.stdout if each.startswith("@")):
                values = dict(zip(problem.space, map(value, kinds, words), strict=True))
                if at == "-1":
                    return values
                print(problem.loss(values, instances[int(at)]), file=process.stdin, flush=True)
    raise RuntimeError("irace gave no answer.")


METHODS = {
    each.__name__: each for each in (default, certune, certune_half, local_search, optuna, irace, smac)
}


@functools.lru_cache(1)
def _held_out(name, seed):
    problem = PROBLEMS[name](seed)
    return problem.instances(problem.held_out, 10_000)


def measured(name, method, seed):
    """The held-out loss, and the method's own milliseconds of this process for each evaluation."""
    problem, inside = PROBLEMS[name](seed), []

    def timed(values, instance):
        start = time.process_time()
        loss = problem.loss(values, instance)
        inside.append(time.process_time() - start)
        return loss

    instances, start = problem.instances(INSTANCES, seed), time.process_time()
    values = METHODS[method](problem._replace(loss=timed), instances, seed)
    own = 1000 * (time.process_time() - start - sum(inside)) / max(len(inside), 1)
    return np.mean([problem.loss(values, each) for each in _held_out(name, seed)]), own, len(inside)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--problems", nargs="+", choices=PROBLEMS, default=PROBLEMS)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--keep", type=Path)
    options = parser.parse_args()
    kept = options.keep.read_text().splitlines() if options.keep and options.keep.exists() else []
    done = {tuple(row[:3]): row[3:] for row in map(json.loads, kept)}
    for name in options.problems:
        for method in options.methods:
            for key in (keys := [(name, method, seed) for seed in range(options.seeds)]):
                if key not in done:
                    done[key] = measured(*key)
                    if options.keep:
                        with options.keep.open("a") as file:
                            print(json.dumps([*key, *done[key]]), file=file)
            losses, own, made = np.array([done[key] for key in keys]).T
            print(
                f"{name:16} {method:13} {losses.mean():.5g} ± {losses.std() / np.sqrt(max(len(keys) - 1, 1)):.2g}, "
                f"in {made.mean():.0f} evaluations, with {np.median(own):.2f} ms of its own for each",
                flush=True,
            )
