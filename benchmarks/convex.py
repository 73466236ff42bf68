"""Convex beside Optuna around CVXPY, and cvxpylayers, with 8 hyperparameters.

    python benchmarks/convex.py [INSTANCES [METHOD ...]]

Times are processor seconds on one thread, with compilation. Every answer is scored by the built-in model.
"""

import sys
import time
import warnings

import cvxpy as cp
import numpy as np
import workloads
from scipy import optimize

import certune as ct

SIZES = {"n": 60, "nv": 40, "d": 40, "p": 8}
TRIALS = 200
NAMES = [str(group) for group in range(SIZES["p"])]
MODELS = {"ridge": (ct.Ridge, cp.sum_squares), "group lasso": (ct.GroupLasso, cp.norm2)}


def builder(data, norm):
    def build(alpha, number):
        A, b, A_held, b_held = (each[number] for each in data[:4])
        theta = cp.Variable(A.shape[1], name="theta")
        penalty = sum(alpha[name] * norm(theta[data.groups == int(name)]) for name in NAMES)
        problem = cp.Problem(cp.Minimize(cp.sum_squares(A @ theta - b) + penalty))
        return problem, cp.sum_squares(A_held @ theta - b_held) / len(b_held)

    return build


def certune(build, data, **budget):
    space = {name: ct.Range(*workloads.BOX, log=True) for name in NAMES}
    problem = ct.Convex(build, space)
    return ct.tune(problem, range(len(data.A)), holdout=0, clip=1e9, threads=1, **budget).alpha


def budgeted(build, data):
    """certune with a tenth of Optuna's solves."""
    return certune(build, data, evaluations=TRIALS * len(data.A) // 10)


def optuna(build, data):
    """Each problem is compiled once here too."""
    import optuna

    parameters = {name: cp.Parameter(nonneg=True) for name in NAMES}
    built = [build(parameters, number) for number in range(len(data.A))]

    def objective(trial):
        for name, parameter in parameters.items():
            parameter.value = trial.suggest_float(name, *workloads.BOX, log=True)
        for problem, _ in built:
            problem.solve(solver=cp.CLARABEL)
        return np.mean([validation.value for _, validation in built])

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(objective, n_trials=TRIALS)
    return study.best_params


def cvxpylayers(build, data):
    """L-BFGS-B in log alpha from the middle of the box, for at most 30 evaluations."""
    import jax
    import jax.numpy as jnp
    from cvxpylayers.jax import CvxpyLayer

    jax.config.update("jax_enable_x64", True)
    parameters = {name: cp.Parameter(nonneg=True) for name in NAMES}
    problems = [build(parameters, number)[0] for number in range(len(data.A))]
    layers = [CvxpyLayer(each, [*parameters.values()], [each.var_dict["theta"]]) for each in problems]

    def loss(logs):
        alpha = list(jnp.exp(logs))
        fitted = jnp.stack([layer(*alpha)[0] for layer in layers])
        return jnp.mean((jnp.einsum("nrd,nd->nr", data.Av, fitted) - data.bv) ** 2)

    box, both = np.log(workloads.BOX), jax.value_and_grad(loss)
    found = optimize.minimize(
        lambda logs: tuple(map(np.asarray, both(jnp.asarray(logs)))),
        np.full(len(NAMES), box.mean()),
        jac=True,
        bounds=[box] * len(NAMES),
        options={"maxfun": 30},
    )
    return dict(zip(NAMES, np.exp(found.x), strict=True))


METHODS = {each.__name__: each for each in (certune, budgeted, optuna, cvxpylayers)}

if __name__ == "__main__":
    warnings.filterwarnings("ignore", "Solution may be inaccurate")
    data = workloads.regression(N=int(sys.argv[1]) if sys.argv[1:] else 30, **SIZES)
    instances = ct.Instances.from_arrays(*data[:4])
    for name, (model, norm) in MODELS.items():
        objective = ct.Objective(model(data.groups, intercept=False, scale=False), instances)
        best = ct.minimize(objective, workloads.BOX).loss
        for method in sys.argv[2:] or METHODS:
            start = time.process_time()
            alpha = METHODS[method](builder(data, norm), data)
            seconds, loss = time.process_time() - start, objective(alpha).loss
            print(
                f"{name:12} {method:12} {seconds:6.1f} s, loss {loss / best - 1:+.3%} of the built-in's",
                flush=True,
            )
