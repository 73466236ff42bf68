"""Two threads against one, for a loss and gradient at unrelated alphas."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from measuring import drawn, objective, timed, unrelated_alphas


def speed_up(on_one, on_two):
    """By the best of 25 turns, since the cores may be shared with other machines."""
    one, two = map(min, zip(*((timed(on_one)[0], timed(on_two)[0]) for _ in range(25)), strict=True))
    return one / two


def ratio(kind, count):
    workload = drawn(kind, 0, N=count)
    alphas, objectives = (
        unrelated_alphas(workload, 0, 4),
        [objective(kind, workload, each) for each in (1, 2)],
    )
    found = speed_up(*(lambda each=each: list(map(each, alphas)) for each in objectives))
    return f"{found:.2f}x on {count:,} instances"


def ceiling():
    """Matrix products, which share nothing and hold no lock."""
    matrices = np.ones((2, 800, 800))
    with ThreadPoolExecutor(2) as pool:
        return speed_up(
            lambda: list(map(np.matmul, matrices, matrices)),
            lambda: list(pool.map(np.matmul, matrices, matrices)),
        )


if __name__ == "__main__":
    print(f"the machine itself: {ceiling():.2f}x")
    for kind in ("ridge", "group-lasso", "svm"):
        print(f"{kind}: {ratio(kind, 200)}, {ratio(kind, 5000)}", flush=True)
