"""Two threads against one, for a loss and gradient at unrelated alphas."""

from measuring import drawn, objective, timed, unrelated_alphas


def ratio(kind, count):
    workload = drawn(kind, 0, N=count)
    alphas, objectives = (
        unrelated_alphas(workload, 0, 4),
        [objective(kind, workload, threads) for threads in (1, 2)],
    )
    rounds = [[timed(lambda each=each: list(map(each, alphas)))[0] for each in objectives] for _ in range(7)]
    one, two = map(min, zip(*rounds, strict=True))
    return f"{one / two:.2f}x on {count:,} instances"


if __name__ == "__main__":
    for kind in ("ridge", "group-lasso", "svm"):
        print(f"{kind}: {ratio(kind, 200)}, {ratio(kind, 5000)}", flush=True)
