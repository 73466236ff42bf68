"""One loss and gradient on 200 instances, at unrelated alphas, against each peer at the same accuracy."""

import itertools
from functools import partial

import numpy as np
import peers
import workloads
from measuring import SEEDS, drawn, objective, timed, unrelated_alphas


def ours(kind, workload, alphas, repeats):
    found = objective(kind, workload)
    found(alphas[0])
    times, points = zip(*(timed(lambda alpha=alpha: found(alpha), repeats) for alpha in alphas), strict=True)
    return np.array(times), points


def report(kind, seed, own, name, theirs):
    matched = np.isfinite(theirs)
    missed = (
        ""
        if matched.all()
        else f"; it missed the accuracy at {np.sum(~matched)} of {len(own)}, which are left out"
    )
    own, theirs = own[matched], np.array(theirs)[matched]
    print(
        f"{kind}, seed {seed}: {1e3 * own.mean():.2f} ms against {1e3 * theirs.mean():.1f} ms for {name}: "
        f"{theirs.sum() / own.sum():.1f}x in total, at least {(theirs / own).min():.1f}x{missed}",
        flush=True,
    )


def ridge(seed):
    workload = drawn("ridge", seed)
    alphas, peer = unrelated_alphas(workload, seed, 10), peers.NumpyRidge(workload)
    own, points = ours("ridge", workload, alphas, 20)
    times, outcomes = zip(*(timed(lambda alpha=alpha: peer(alpha), 20) for alpha in alphas), strict=True)
    for point, (loss, gradient) in zip(points, outcomes, strict=True):
        np.testing.assert_allclose([point.loss, *point.gradient], [loss, *gradient], rtol=peers.ACCURACY)
    report("ridge", seed, own, "NumPy", times)


def group_lasso(seed):
    workload = drawn("group-lasso", seed)
    alphas = unrelated_alphas(workload, seed, 8)
    own, points = ours("group-lasso", workload, alphas, 3)
    losses = [point.loss for point in points]
    report(
        "group lasso", seed, own, "adelie", peers.ask_adelie(seed=seed, alphas=alphas.tolist(), losses=losses)
    )
    for peer in (peers.Skglm(workload), peers.Celer(workload)):
        peer.loss(alphas[0], 1e-2)
        times = [peer.seconds_to_match(alpha, loss, 5) for alpha, loss in zip(alphas, losses, strict=True)]
        report("group lasso", seed, own, type(peer).__name__.lower(), times)


def elastic_net(seed):
    workload = drawn("elastic-net", seed)
    alphas = np.hstack([unrelated_alphas(workload, [seed, kind], 8) for kind in (0, 1)])
    own, points = ours("elastic-net", workload, alphas, 5)
    for peer in (peers.SklearnNet(workload), peers.SkglmNet(workload)):
        peer.loss(alphas[0], 1e-2)
        times = [
            peer.seconds_to_match(alpha, point.loss, 5) for alpha, point in zip(alphas, points, strict=True)
        ]
        report("elastic net", seed, own, peer.name, times)


def svm(seed):
    workload = drawn("svm", seed)
    alphas, found = unrelated_alphas(workload, seed, 24), objective("svm", workload)
    found(alphas[0])
    # Liblinear is at its best where every cost is small.
    ends = np.array([np.full(4, value) for value in itertools.chain(workloads.BOX, (0.1, 3.0))])
    liblinear, clarabel = peers.Liblinear(workload), peers.Clarabel(workload)
    for label, some in (("SVM", alphas), ("SVM on the diagonal", ends)):
        own, times = [], []
        for alpha in some:  # in turns, so that both meet the same noise
            seconds, point = timed(partial(found, alpha), 3)
            own.append(seconds)
            interior = clarabel.seconds_to_match(alpha, point.loss)
            times.append(min(interior, liblinear.seconds_to_match(alpha, point.loss, min(interior, 5))))
        report(label, seed, np.array(own), "the faster of liblinear and Clarabel", times)


if __name__ == "__main__":
    for case, seed in itertools.product((ridge, group_lasso, elastic_net, svm), SEEDS):
        case(seed)
