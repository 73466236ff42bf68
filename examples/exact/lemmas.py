"""Small cases of the paper's lower bounds, confirmed by finding every labeling exactly.

Instance b pays ½ on region r if bit b of r is set. The data c0 to c3 hold those bits.
"""

from certune import exact

instances = [{f"c{r}": r >> b & 1 for r in range(4)} for b in range(2)]
regions = ["---", "+--", "++-", "+++"]

# Lemma 5.2 with T = 7: the regions are intervals of the hyperparameter.
by_pieces = exact.Problem(
    train=exact.Piecewise(
        ["a - 1/2", "a - 3/2", "a - 5/2"], {signs: f"c{r}/2" for r, signs in enumerate(regions)}, otherwise=1
    ),
    hyperparameters={"a": (0, 3)},
    parameters={"t": (0, 1)},
)

# Lemma 5.3 with M = 3: the regions are intervals of the parameter, and training picks the one nearest a.
by_boundaries = exact.Problem(
    train=exact.Piecewise(
        ["t - 1/2", "t - 3/2", "t - 5/2"],
        {signs: f"(a - {r})**2 + c{r}/2" for r, signs in enumerate(regions)},
        otherwise=2,
    ),
    hyperparameters={"a": (0, 3)},
    parameters={"t": (-1, 4)},
)

for name, problem in (("Lemma 5.2", by_pieces), ("Lemma 5.3", by_boundaries)):
    found = problem.labelings(instances, "1/4")
    print(f"{name}: Pdim ≥ {len(instances)} if shattered: {found.shattered}")
    for labels, alpha in found.witnesses.items():
        print(f"  labels {labels} at a = {alpha['a']}")
    print(f"  upper bound: Pdim ≤ {problem.guarantee.pdim_bound}")
