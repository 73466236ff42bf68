"""Whole searches, preparation included, against Optuna and against hypergradients by hand."""

from functools import partial

import numpy as np
import peers
import workloads
from measuring import SEEDS, drawn, objective, timed
from scipy import optimize

import certune as ct


def ours(kind, workload):
    def search():
        return ct.minimize(objective(kind, workload), workloads.BOX)

    search()
    return timed(search, 5 if kind == "ridge" else 2)


def optuna(kind, workload, seed):
    if kind == "group-lasso":
        return peers.ask_adelie(seed=seed)
    if kind == "ridge":
        return peers.optuna_searches(
            lambda: partial(peers.NumpyRidge(workload), gradient=False), len(workload.truth), seed
        )
    peer = peers.Liblinear(workload)
    peer.iterations = 1000  # scikit-learn's defaults, which stop it early where it is slow
    return peers.optuna_searches(lambda: partial(peer.loss, tolerance=1e-4), len(workload.truth), seed)


def against_optuna(kind, seed):
    workload = drawn(kind, seed)
    (seconds, found), judge = ours(kind, workload), objective(kind, workload)
    print(f"{kind}, seed {seed}: loss {found.loss:.6f} in {seconds:.3f} s, {found.evaluations} evaluations")
    for name, (theirs, alpha) in optuna(kind, workload, seed).items():
        above = judge(alpha).loss / found.loss - 1
        print(f"  Optuna {name}: {above:+.2%} in {theirs:.2f} s: {theirs / seconds:.1f}x", flush=True)


def against_hypergradients(seed):
    workload = drawn("ridge", seed)
    seconds, found = ours("ridge", workload)

    def by_hand():
        peer, count = peers.NumpyRidge(workload), len(workload.truth)

        def in_logs(logs):
            loss, gradient = peer(np.exp(logs))
            return loss, gradient * np.exp(logs)

        def stop_at_our_loss(intermediate_result):
            if intermediate_result.fun <= found.loss * (1 + peers.ACCURACY):
                raise StopIteration

        box = [np.log(workloads.BOX)] * count
        return optimize.minimize(
            in_logs, np.zeros(count), jac=True, bounds=box, callback=stop_at_our_loss, method="L-BFGS-B"
        )

    theirs, reached = timed(by_hand, 5)
    print(
        f"ridge by NumPy and L-BFGS, seed {seed}: "
        f"{reached.fun / found.loss - 1:+.4%} in {theirs:.3f} s: {theirs / seconds:.1f}x"
    )


def weighted_lasso():
    workload = drawn("group-lasso", 0)
    seconds, found = ours("group-lasso", workload._replace(groups=np.arange(40)))
    print(
        f"weighted lasso, 40 hyperparameters: loss {found.loss:.4f} (the goal is 1.5006) in {seconds:.2f} s"
    )


if __name__ == "__main__":
    weighted_lasso()
    for seed in SEEDS:
        against_hypergradients(seed)
        for kind in ("ridge", "group-lasso", "svm"):
            against_optuna(kind, seed)
