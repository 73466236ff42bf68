"""Shapes that users bring, each in a process of its own. The peak memory includes the data itself."""

import sys

import numpy as np
import polars as pl
from measuring import drawn, in_a_process, timed
from scipy import sparse

import certune as ct

RNG = np.random.default_rng(0)


def many_targets():
    """100,000 targets on one design of 1,000 × 200; ridge."""
    x, groups = RNG.standard_normal((1000, 200)), np.arange(200) // 50
    y = np.empty((1000, 100_000))
    for part in np.split(y, 100, axis=1):
        slopes = np.geomspace(1, 0.02, 4)[groups, None] * RNG.standard_normal((200, 1000))
        part[:] = x @ slopes + 3 * RNG.standard_normal(part.shape)
    return ct.Ridge(groups), ct.Instances.from_targets(x, y, independent=True)


def _wide(family):
    x, groups = RNG.standard_normal((40, 100, 20_000)), np.minimum(np.arange(20_000) // 50, 3)
    y = x[..., :50].sum(axis=2) + RNG.standard_normal((40, 100))
    if family is ct.CostSensitiveSVM:
        return family(), ct.Instances.from_arrays(x, np.sign(y))
    return family(groups), ct.Instances.from_arrays(x, y)


def wide_ridge():
    """40 instances of 100 × 20,000; ridge."""
    return _wide(ct.Ridge)


def wide_group_lasso():
    """The same; group lasso."""
    return _wide(ct.GroupLasso)


def wide_svm():
    """The same; SVM."""
    return _wide(ct.CostSensitiveSVM)


def tall():
    """One instance of 1,000,000 × 20 among 100 of 100 rows; ridge."""
    x = [RNG.standard_normal((rows, 20)) for rows in (1_000_000, *[100] * 100)]
    y = [each[:, :5].sum(axis=1) + RNG.standard_normal(len(each)) for each in x]
    return ct.Ridge(np.arange(20) // 5), ct.Instances.from_arrays(x, y)


def sparse_matrices():
    """2,000 sparse instances of 50 × 50,000, with 5 entries in a row; ridge."""
    x = [sparse.random_array((50, 50_000), density=1e-4, rng=RNG, format="csr") for _ in range(2000)]
    slopes = RNG.standard_normal(50_000)
    y = [each @ slopes + RNG.standard_normal(50) for each in x]
    return ct.Ridge(np.arange(50_000) // 12_500, scale=False), ct.Instances.from_arrays(x, y)


def many_levels():
    """300,000 rows in 5,000 instances, with a text column of 5,000 levels; ridge."""
    store, product = np.repeat(np.arange(5000), 60), RNG.zipf(1.2, 300_000) % 5000
    price = RNG.standard_normal(300_000)
    sales = RNG.standard_normal(5000)[product] - price + RNG.standard_normal(300_000)
    frame = pl.DataFrame({"store": store, "product": product, "price": price, "sales": sales})
    return ct.Ridge(), ct.Instances.from_frame(frame, instance="store", target="sales", categorical="product")


def many_hyperparameters():
    """500 instances of 200 × 200, with a hyperparameter for each column; ridge."""
    return ct.Ridge(), ct.Instances.from_arrays(*drawn("ridge", 0, N=500, n=150, nv=50, d=200)[:4])


CASES = [
    many_targets,
    wide_ridge,
    wide_group_lasso,
    wide_svm,
    tall,
    sparse_matrices,
    many_levels,
    many_hyperparameters,
]

if __name__ == "__main__":
    if len(sys.argv) > 1:
        model, data = {case.__name__: case for case in CASES}[sys.argv[1]]()
        seconds, result = timed(lambda: ct.tune(model, data))
        print(
            f"tune takes {seconds:.1f} s; "
            f"loss {result.held_out.tuned.loss:.4g}, shared {result.held_out.shared.loss:.4g}",
            end="",
        )
    else:
        for case in CASES:
            _, memory, output, _ = in_a_process(__file__, case.__name__)
            print(f"{case.__doc__} {output}; {memory:.2f} GB", flush=True)
