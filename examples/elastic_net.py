"""A model of your own: an elastic net that gets certune's search, baselines and hold-out certificate.

It minimises ‖Aθ + c − b‖² + l1 ‖θ‖₁ + l2 ‖θ‖², with an intercept c for each instance. It has no gradient,
structure or minorant, so the search uses none, and the uniform and regret statements are not made.

    python examples/elastic_net.py
"""

import numpy as np
import polars as pl

import certune as ct


class ElasticNet(ct.Model):
    def hyperparameters(self, layout):
        return ["l1", "l2"]

    def prepare(self, batch):
        """Each problem's means and sums of squares, which no alpha changes."""
        rows = batch.train
        table = np.column_stack([rows.features, rows.target])
        means = rows.mean(table)
        centred = table - means[rows.problem]
        squares = rows.total(np.einsum("ri,rj->rij", centred, centred).reshape(len(table), -1))
        squares = squares.reshape(len(rows), table.shape[1], table.shape[1])
        return squares[:, :-1, :-1], squares[:, :-1, -1], means

    def fit(self, state, alpha):
        """Coordinate descent, on all the problems at once."""
        gram, products, means = state
        l1, l2 = alpha
        theta = np.zeros_like(products)
        for _ in range(10_000):
            before = theta.copy()
            for j in range(theta.shape[1]):
                pull = products[:, j] - np.einsum("pd,pd->p", gram[:, j], theta) + gram[:, j, j] * theta[:, j]
                theta[:, j] = np.sign(pull) * np.maximum(np.abs(pull) - l1 / 2, 0) / (gram[:, j, j] + l2)
            moving = np.abs(theta - before).max(axis=1) > 1e-7 * np.abs(theta).max(axis=1)
            if not moving.any():
                break
        theta[moving] = np.nan  # certune then names the instances that were not solved
        return np.column_stack([theta, means[:, -1] - np.einsum("pd,pd->p", theta, means[:, :-1])])

    def predict(self, coefficients, rows):
        own = coefficients[rows.problem]
        return np.einsum("rd,rd->r", rows.features, own[:, :-1]) + own[:, -1]

    def loss(self, predictions, rows):
        return (predictions - rows.target) ** 2


def sensors(count=300, rows=20, width=6, seed=0):
    """Made-up data, in which each sensor responds to a few inputs of its own."""
    rng = np.random.default_rng(seed)
    inputs = rng.normal(size=(count, rows, width))
    effects = rng.normal(size=(count, width)) * (rng.random((count, width)) < 0.25)
    readings = np.einsum("nrd,nd->nr", inputs, effects) + rng.normal(size=(count, rows))
    return pl.DataFrame(inputs.reshape(-1, width), schema=[f"input{j}" for j in range(width)]).with_columns(
        sensor=np.repeat(np.arange(count), rows), reading=readings.ravel()
    )


if __name__ == "__main__":
    data = ct.Instances.from_frame(sensors(), instance="sensor", target="reading")
    result = ct.tune(ElasticNet(), data, bounds=(0.1, 1000))
    print(result)
