"""A user's model whose loss is not the squared error."""

import numpy as np
import pytest

import certune as ct


class LogLink(ct.Model):
    """Ridge on the target's logarithm, which predicts in the target's own units."""

    def hyperparameters(self, layout):
        return ["strength"]

    def prepare(self, batch):
        rows = batch.train
        x = np.column_stack([rows.features, np.ones(len(rows.target))])
        squares = rows.total(np.einsum("ri,rj->rij", x, x).reshape(len(x), -1))
        return squares.reshape(len(rows), x.shape[1], -1), rows.total(x * np.log(rows.target)[:, None])

    def fit(self, state, alpha):
        squares, products = state
        penalty = np.diag([alpha[0]] * (products.shape[1] - 1) + [0])
        return np.linalg.solve(squares + penalty, products[..., None])[..., 0]

    def predict(self, coefficients, rows):
        return np.exp(rows.scores(coefficients))

    def loss(self, predictions, rows):
        return (predictions - rows.target) ** 2


def test_the_pooled_baseline_goes_through_the_models_link():
    rng = np.random.default_rng(0)
    data = ct.Instances.from_arrays(rng.normal(size=(300, 20, 2)), 30 + rng.normal(size=(300, 20)))
    result = ct.tune(LogLink(), data)
    assert result.held_out.pooled.unclipped_loss == pytest.approx(1, abs=0.15)
    assert result.certificate.gain.pooled.status == "vacuous"
