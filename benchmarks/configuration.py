"""Function beside Optuna and SMAC3 on three examples: python benchmarks/configuration.py [METHOD ...].

Every method tunes on the same 100 instances, and is scored on 1,000 others. It counts evaluations, not time.
"""

import logging
import runpy
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
from scipy.stats import rankdata, wilcoxon

EXAMPLES = ("knapsack", "linkage", "highs")
SEEDS, INSTANCES, HELD_OUT, TRIALS = range(10), 100, 1000, 100
BUDGET = TRIALS * INSTANCES // 5


def certune(example, loss, instances, seed):
    import certune as ct

    problem = ct.Function(
        loss, example["SPACE"], default=example["DEFAULT"], loss_range=example["LOSS_RANGE"]
    )
    return ct.tune(problem, instances, evaluations=BUDGET, holdout=0, seed=seed, threads=1).alpha


def default(example, loss, instances, seed):
    return example["DEFAULT"]


def _suggested(trial, space):
    return {
        name: trial.suggest_categorical(name, each.options)
        if hasattr(each, "options")
        else trial.suggest_float(name, each.low, each.high, log=each.log)
        for name, each in space.items()
    }


def _study(example, seed, pruned=False):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    pruner = optuna.pruners.WilcoxonPruner() if pruned else None
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed), pruner=pruner)
    study.enqueue_trial(example["DEFAULT"])
    return study


def optuna_in_full(example, loss, instances, seed):
    def objective(trial):
        values = _suggested(trial, example["SPACE"])
        return np.mean([loss(values, each) for each in instances])

    study = _study(example, seed)
    study.optimize(objective, n_trials=TRIALS)
    return study.best_params


def _signed_ranks(differences, **options):
    """SciPy's p-value, without the seconds that it takes to permute a small sample with ties."""
    if len(differences) > 13:
        return wilcoxon(differences, **options)
    ranks, sums = rankdata(np.abs(differences)), np.zeros(1)
    for rank in ranks[differences != 0]:
        sums = np.append(sums, sums + rank)
    return SimpleNamespace(pvalue=np.mean(sums >= ranks[differences > 0].sum()))


@mock.patch("scipy.stats.wilcoxon", _signed_ranks)
def optuna_wilcoxon(example, loss, instances, seed):
    """As its manual advises: shuffled instances, and a pruned trial returns its mean so far."""
    study, rng, spent, complete = _study(example, seed, pruned=True), np.random.default_rng(seed), 0, []
    while spent < BUDGET:
        trial, losses = study.ask(), []
        values = _suggested(trial, example["SPACE"])
        for at in rng.permutation(len(instances))[: BUDGET - spent].tolist():
            losses.append(loss(values, instances[at]))
            trial.report(losses[-1], at)
            if trial.should_prune():
                break
        spent += len(losses)
        study.tell(trial, np.mean(losses))
        complete += [(np.mean(losses), values)] * (len(losses) == len(instances))
    return min(complete, key=lambda each: each[0])[1]


def smac(example, loss, instances, seed):
    from ConfigSpace import Categorical, ConfigurationSpace, Float
    from joblib import parallel_config
    from smac import AlgorithmConfigurationFacade, Scenario
    from smac.acquisition.maximizer import LocalAndSortedRandomSearch

    space, usual = ConfigurationSpace(seed=seed), example["DEFAULT"]
    for name, each in example["SPACE"].items():
        if hasattr(each, "options"):
            space.add(Categorical(name, each.options, default=usual[name]))
        else:
            space.add(Float(name, (each.low, each.high), log=each.log, default=usual[name]))

    def plain(configuration):
        return {name: np.asarray(value).item() for name, value in configuration.items()}

    def target(configuration, instance, seed=0):
        return loss(plain(configuration), instances[int(instance)])

    names = [str(at) for at in range(len(instances))]
    with tempfile.TemporaryDirectory() as folder:
        scenario = Scenario(
            space,
            output_directory=Path(folder),
            deterministic=True,
            instances=names,
            n_trials=BUDGET,
            seed=seed,
        )
        # To take seconds and not many minutes, it refits and searches its model less than by default.
        selector = AlgorithmConfigurationFacade.get_config_selector(scenario, retrain_after=32)
        maximizer = LocalAndSortedRandomSearch(space, challengers=1000, local_search_iterations=2, seed=seed)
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
        selector._get_x_best, model._rf_opts["max_leaf_nodes"] = best_at_once, BUDGET
        facade.optimizer.save = facade.runhistory._update_objective_bounds = lambda: None
        with parallel_config(backend="sequential"):  # its small forests are slower on threads
            return plain(facade.optimize())


METHODS = {each.__name__: each for each in (default, certune, optuna_in_full, optuna_wilcoxon, smac)}


def held_out_loss(name, method, seed):
    example = runpy.run_path(Path(__file__).parents[1] / "examples" / f"{name}.py")
    worst = example["LOSS_RANGE"][1]

    def loss(values, instance):
        try:
            return example["loss"](values, instance)
        except RuntimeError:
            return worst

    values = METHODS[method](example, loss, example["instances"](INSTANCES, seed), seed)
    return np.mean([loss(values, each) for each in example["instances"](HELD_OUT, 1000)])


if __name__ == "__main__":
    for name in EXAMPLES:
        for method in sys.argv[1:] or METHODS:
            losses = np.array([held_out_loss(name, method, seed) for seed in SEEDS])
            error = losses.std(ddof=1) / np.sqrt(len(losses))
            print(
                f"{name:9} {method:16} {losses.mean():.5g} ± {error:.2g}",
                losses.round(5).tolist(),
                flush=True,
            )
