import numpy as np
import polars as pl
import pytest

COVARIANCE = np.array([[0.5, 0.2, 0.0], [0.2, 0.25, 0.0], [0.0, 0.0, 0.04]])


@pytest.fixture(scope="session")
def stores():
    """stores(family, instances, rows, seed): a table whose `truth` is each row's expected target.

    The coefficients of (1, a, b) are (0.5 + 0.8 size, 0.7 − 0.3 size, −0.4), plus normal noise of COVARIANCE.
    """

    def table(family="gaussian", instances=300, rows=12, seed=0, extra=lambda a, b: 0):
        random = np.random.default_rng(seed)
        size, store = random.normal(size=instances), np.repeat(np.arange(instances), rows)
        own = random.multivariate_normal([0.5, 0.7, -0.4], COVARIANCE, instances) + np.outer(
            size, [0.8, -0.3, 0]
        )
        a, b = random.uniform(-1.7, 1.7, (2, len(store)))
        score = own[store, 0] + own[store, 1] * a + own[store, 2] * b + extra(a, b)
        if family == "gaussian":
            truth, y = score, random.normal(score, 0.8)
        elif family == "binomial":
            y = random.binomial(1, truth := 1 / (1 + np.exp(-score)))
        else:
            y = random.poisson(truth := np.exp(score))
        return pl.DataFrame({"store": store, "a": a, "b": b, "size": size[store], "y": y, "truth": truth})

    return table
