"""The README's example, on real data."""

import json
from pathlib import Path

FLIGHTS = Path(__file__).parents[2] / "examples/flights.csv.gz"
FLAGS = (
    "--instance date,origin,shift --target arr_delay --group departure=dep_delay "
    "--group route=distance,dest_lat,dest_lon --group airline=carrier --group time=dep_hour,arr_hour "
    "--group weather=temp,humid,wind_speed,precip,visib --json"
)


def tuned(run, flags=""):
    return json.loads(run("tune", FLIGHTS, *FLAGS.split(), *flags.split()).out)


def test_ridge_beats_a_shared_penalty_and_the_pooled_centre_does_better_still(run):
    plain, centred = tuned(run), tuned(run, "--shrink-to pooled")
    losses = {name: each["unclipped_loss"] for name, each in plain["held_out"].items()}
    assert sum(plain["instances"][role] for role in ("tuning", "held_out", "skipped")) == 5449
    assert losses["tuned"] <= 0.88 * losses["shared"]
    assert plain["certificate"]["gain"]["shared"]["win_rate"]["bound"] > 0.5
    assert plain["certificate"]["risk"]["draws"] < 365  # a day's shifts are one draw
    assert centred["held_out"]["tuned"]["unclipped_loss"] < losses["tuned"]


def test_the_group_lasso_wins_on_most_days(run):
    assert tuned(run, "--model group-lasso")["certificate"]["gain"]["shared"]["win_rate"]["bound"] > 0.5


def test_the_svm_tells_late_flights(run):
    losses = tuned(run, "--model svm --positive >=15")["held_out"]["tuned"]
    assert 0.7 < losses["balanced_accuracy"] < losses["accuracy"] < 1
