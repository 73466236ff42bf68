"""Other solvers on the workloads, with all that does not depend on alpha done beforehand.

Each peer maps (instance, alpha, tolerance) to coefficients, and lists its tolerances from the loosest.
Run as a script, this serves adelie from its own environment: a JSON request in, and a JSON answer out.
"""

import json
import subprocess
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import workloads
from measuring import drawn, timed

ACCURACY = 1e-6  # of the mean loss, relative to certune's


class NumpyRidge:
    """Batched NumPy on cached Gram matrices."""

    def __init__(self, workload):
        a, b, a_val, b_val, self.groups = workload[:5]
        self.gram, self.moment = a.mT @ a, a.mT @ b[..., None]
        self.held_gram, self.held_moment = (
            a_val.mT @ a_val / b_val.shape[1],
            a_val.mT @ b_val[..., None] / b_val.shape[1],
        )
        self.square = np.mean(b_val**2)

    def __call__(self, alpha, gradient=True):
        system = self.gram + np.diag(alpha[self.groups])
        theta = np.linalg.solve(system, self.moment)
        half_slope = self.held_gram @ theta - self.held_moment
        loss = self.square + np.sum(theta * (half_slope - self.held_moment)) / len(theta)
        if not gradient:
            return loss
        return loss, np.bincount(
            self.groups, -2 * (np.linalg.solve(system, half_slope) * theta).mean(axis=0)[:, 0]
        )


class Peer:
    def __init__(self, workload):
        self.workload, self.rows = workload, workload.A.shape[1]
        self.designs = [np.asfortranarray(a) for a in workload.A]

    def loss(self, alpha, tolerance, seconds=np.inf):
        """The mean validation loss, or NaN once it has taken longer than `seconds`."""
        workload, start, fits = self.workload, time.perf_counter(), []
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # a fit that stops early shows in the loss
            for instance in range(len(workload.A)):
                fits.append(self.fit(instance, alpha, tolerance))
                if time.perf_counter() - start > seconds:
                    return np.nan
        scores = np.einsum("krd,kd->kr", workload.Av, fits)
        return np.mean(
            np.maximum(1 - workload.bv * scores, 0) if workload.lam else (scores - workload.bv) ** 2
        )

    def seconds_to_match(self, alpha, loss, seconds=np.inf):
        """The time at the loosest tolerance that gives this loss; infinite if none does within `seconds`."""
        for tolerance in self.tolerances:
            taken, own = timed(partial(self.loss, alpha, tolerance, seconds))
            if np.isnan(own):
                break
            if abs(own - loss) <= ACCURACY * loss:
                # Noise matters most to a short run, so that gets as many tries as certune's.
                again = timed(partial(self.loss, alpha, tolerance), 2)[0] if taken < 0.2 else taken
                return min(taken, again)
        return np.inf


class Adelie(Peer):
    tolerances = (1e-10, 1e-12, 1e-14, 1e-16, 1e-18, 1e-20, 1e-24)

    def __init__(self, workload):
        import adelie

        super().__init__(workload)
        self.solve, self.starts = adelie.grpnet, np.flatnonzero(np.diff(workload.groups, prepend=-1))
        self.designs = [adelie.matrix.dense(a) for a in self.designs]
        self.targets = [adelie.glm.gaussian(b) for b in workload.b]

    def fit(self, instance, alpha, tolerance):
        state = self.solve(
            self.designs[instance],
            self.targets[instance],
            groups=self.starts,
            penalty=alpha,
            lmda_path=np.array([0.5 / self.rows]),
            intercept=False,
            tol=tolerance,
            early_exit=False,
            progress_bar=False,
        )
        return state.betas[-1].toarray()[0]


class Skglm(Peer):
    tolerances = (1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-10)

    def estimator(self, **options):
        from skglm import GroupLasso

        return GroupLasso(**options)

    def fit(self, instance, alpha, tolerance):
        size = len(self.workload.groups) // len(alpha)
        model = self.estimator(
            groups=size, alpha=0.5 / self.rows, weights=alpha, tol=tolerance, fit_intercept=False
        )
        return model.fit(self.designs[instance], self.workload.b[instance]).coef_


class Celer(Skglm):
    tolerances = (1e-4, 1e-6, 1e-8, 1e-10, 1e-12, 1e-14)

    def estimator(self, **options):
        from celer import GroupLasso

        return GroupLasso(**options)


class Liblinear(Peer):
    """Through scikit-learn's own binding, without the estimator's checks."""

    tolerances = (1e-3, 1e-4, 1e-5, 1e-6, 1e-8)
    iterations = 10**7

    def fit(self, instance, alpha, tolerance):
        from sklearn.svm import _liblinear

        workload, dual_hinge = self.workload, 3
        cost = 1 / (workload.lam * self.rows)
        _liblinear.set_verbosity_wrap(0)
        arguments = (
            workload.A[instance],
            (workload.b[instance] > 0) * 1.0,
            False,
            dual_hinge,
            tolerance,
            -1.0,
            cost,
        )
        return _liblinear.train_wrap(*arguments, np.ones(2), self.iterations, 0, 0.1, alpha[workload.groups])[
            0
        ][0]


class Clarabel(Peer):
    """The primal problem in (w, ξ), given straight to the solver."""

    tolerances = (1e-6, 1e-8, 1e-10)

    def __init__(self, workload):
        from scipy import sparse

        super().__init__(workload)
        width, slack = workload.A.shape[2], -sparse.eye_array(self.rows)
        self.quadratic = sparse.csc_matrix(np.diag(np.r_[np.full(width, workload.lam), np.zeros(self.rows)]))
        signed = workload.A * workload.b[..., None]
        self.constraints = [
            sparse.csc_matrix(sparse.block_array([[-z, slack], [None, slack]])) for z in signed
        ]
        self.limits = np.r_[-np.ones(self.rows), np.zeros(self.rows)]

    def fit(self, instance, alpha, tolerance):
        import clarabel

        width, settings = self.workload.A.shape[2], clarabel.DefaultSettings()
        settings.verbose, settings.max_threads = False, 1
        settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = tolerance
        linear = np.r_[np.zeros(width), alpha[self.workload.groups] / self.rows]
        cones = [clarabel.NonnegativeConeT(2 * self.rows)]
        solver = clarabel.DefaultSolver(
            self.quadratic, linear, self.constraints[instance], self.limits, cones, settings
        )
        return solver.solve().x[:width]


class SklearnNet(Peer):
    """It has one pair of penalties, so l2 goes into the Gram matrix and l1 into the columns' scales."""

    name, tolerances = "scikit-learn", (1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-10, 1e-12)

    def __init__(self, workload):
        from sklearn import set_config
        from sklearn.linear_model import enet_path

        set_config(skip_parameter_validation=True)
        super().__init__(workload)
        self.solve = partial(
            enet_path, l1_ratio=1.0, alphas=[0.5 / self.rows], check_input=False, max_iter=10**6
        )
        self.grams = workload.A.mT @ workload.A
        self.products = np.einsum("krd,kr->kd", workload.A, workload.b)

    def fit(self, instance, alpha, tolerance):
        l1, l2 = alpha.reshape(-1, 2)[self.workload.groups].T
        gram, products = (self.grams[instance] + np.diag(l2)) / np.outer(l1, l1), self.products[instance] / l1
        path = self.solve(
            self.designs[instance], self.workload.b[instance], precompute=gram, Xy=products, tol=tolerance
        )
        return path[1][:, 0] / l1


class SkglmNet(Peer):
    """Its weights act on both norms alike, so l2 goes into extra rows."""

    name, tolerances = "skglm", Skglm.tolerances

    def fit(self, instance, alpha, tolerance):
        from skglm.datafits import Quadratic
        from skglm.penalties import WeightedL1
        from skglm.solvers import AndersonCD

        l1, l2 = alpha.reshape(-1, 2)[self.workload.groups].T
        design = np.asfortranarray(np.vstack([self.designs[instance], np.diag(np.sqrt(l2))]))
        target = np.append(self.workload.b[instance], 0 * l2)
        solver = AndersonCD(tol=tolerance, fit_intercept=False, p0=len(l1))
        return solver.solve(design, target, Quadratic(), WeightedL1(0.5 / len(target), l1.copy()))[0]


def optuna_searches(make_loss, count, seed):
    """For TPE and CMA-ES with 200 trials: the seconds taken, preparation included, and the best alpha."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)

    def search(sampler):
        loss, study = make_loss(), optuna.create_study(sampler=sampler(seed=seed))

        def trial_loss(trial):
            return loss(
                np.array([trial.suggest_float(str(i), *workloads.BOX, log=True) for i in range(count)])
            )

        study.optimize(trial_loss, n_trials=200)
        return [study.best_params[str(i)] for i in range(count)]

    samplers = {"TPE": optuna.samplers.TPESampler, "CMA-ES": optuna.samplers.CmaEsSampler}
    return {name: timed(lambda sampler=sampler: search(sampler)) for name, sampler in samplers.items()}


def ask_adelie(**request):
    python = Path(__file__).parents[1] / ".venv-adelie/bin/python"
    answer = subprocess.run(
        [python, __file__], input=json.dumps(request), stdout=subprocess.PIPE, text=True, check=True
    )
    return json.loads(answer.stdout)


def _serve_adelie(seed, alphas=None, losses=None):
    workload = drawn("group-lasso", seed)
    peer = Adelie(workload)
    peer.loss(np.ones(len(workload.truth)), 1e-7)
    if alphas is not None:
        return [
            peer.seconds_to_match(np.array(alpha), loss) for alpha, loss in zip(alphas, losses, strict=True)
        ]
    # A search needs less accuracy than a comparison of losses, so it gets the loosest tolerance.
    return optuna_searches(
        lambda: lambda alpha: peer.loss(alpha, peer.tolerances[0]), len(workload.truth), seed
    )


if __name__ == "__main__":
    print(json.dumps(_serve_adelie(**json.load(sys.stdin))))
