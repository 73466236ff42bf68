"""The certificate on its own: Optuna tunes scikit-learn's kernel ridge, and certune only certifies.

pip install optuna
python examples/optuna_certify.py
"""

import numpy as np
import optuna
from sklearn.kernel_ridge import KernelRidge

import certune as ct

CLIP = 1.0  # H, chosen before any loss is seen: about the loss of always predicting zero


def curves(count, rng):
    """Made-up instances: 30 noisy points on a wave of its own."""
    x = rng.uniform(0, 20, (count, 30, 1))
    speed, phase = rng.uniform(0.3, 0.6, (count, 1)), rng.uniform(0, 6, (count, 1))
    return list(zip(x, np.sin(speed * x[..., 0] + phase) + rng.normal(0, 0.4, (count, 30)), strict=True))


def losses(instances, **settings):
    """Each instance trains on 20 of its points, and is scored on the other 10."""
    model = KernelRidge(kernel="rbf", **settings)
    return np.array(
        [np.mean((model.fit(x[:20], y[:20]).predict(x[20:]) - y[20:]) ** 2) for x, y in instances]
    )


def tune(instances):
    def objective(trial):
        settings = {name: trial.suggest_float(name, 1e-2, 1e1, log=True) for name in ("alpha", "gamma")}
        return np.minimum(losses(instances, **settings), CLIP).mean()

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(objective, n_trials=25)
    return study.best_params


def main():
    instances = curves(640, np.random.default_rng(0))
    tuning, held_out = instances[:40], instances[40:]
    best = tune(tuning)

    # The one look at the held-out instances. Tuning again after it would call for fresh ones.
    certificate = ct.certify(losses(held_out, **best), clip=CLIP, baselines={"defaults": losses(held_out)})
    print("Optuna chose", ", ".join(f"{name}={value:.3g}" for name, value in best.items()))
    for title, statement in [
        ("Risk", certificate.risk),
        ("Gain over defaults", certificate.gain["defaults"]),
    ]:
        print(f"{title} ({statement.status}, delta={statement.delta:g}): {statement.reason}")
    return best, certificate


if __name__ == "__main__":
    main()
