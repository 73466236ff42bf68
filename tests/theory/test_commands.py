import json

import pytest

RIDGE = "--model ridge --hyperparameters 8 --features 40"
TRAINING = "--model training-loss --hyperparameters 2 --parameters 2 --boundaries 3 --pieces 9 --degree 2"
VALIDATION = TRAINING.replace("training", "validation") + (
    " --validation-boundaries 3 --validation-pieces 9 --validation-degree 2"
)
TWO_BLOCKS = "--model formula-family --hyperparameters 2 --branches 1 --polynomials 3 --degree 2 --blocks 2,3"
HUGE_BLOCKS = TWO_BLOCKS.replace("2,3", "300,300")


@pytest.fixture
def command(run):
    return lambda line: run(*line.split())


HUGE_BLOCKS = TWO_BLOCKS.replace("2,3", "300,300")


@pytest.fixture
def record(command):
    return lambda line: json.loads(command(f"{line} --json").out)


@pytest.mark.parametrize(
    ("model", "pdim", "instances"),
    [
        (RIDGE, 100, 31_123),
        (f"{RIDGE} --train-rows 60 --validation-rows 40", 100, 31_123),
        ("--model group-lasso --hyperparameters 8 --features 40", 1_471, 235_264),
        ("--model svm --hyperparameters 4 --features 20 --train-rows 100 --validation-rows 100", 450, 84_449),
        (TRAINING, 65, 17_042),
        (VALIDATION, 115, 25_296),
    ],
)
def test_plan_gives_the_reference_values(record, model, pdim, instances):
    answer = record(f"plan {model} --epsilon 0.1 --delta 0.05")
    assert (answer["pdim_bound"], answer["instances"], answer["status"]) == (pdim, instances, "bound")
    assert answer["held_out"]["status"] == "forecast"


def test_plan_labels_both_answers(command):
    text = command(f"plan {RIDGE}").out
    for part in ("31,123 for tuning", "a proved bound", "a forecast, not a bound"):
        assert part in text


def test_plan_rounds_epsilon_up(command, record):
    assert 0.4961 < record(f"plan {RIDGE} --instances 1002")["epsilon"] < 0.4965
    assert "0.497 H" in command(f"plan {RIDGE} --instances 1002").out


def test_plan_says_when_it_is_vacuous(command, record):
    needed = record(f"plan {RIDGE} --instances 50")["not_vacuous_from"]
    assert record(f"plan {RIDGE} --instances {needed - 1}")["status"] == "vacuous"
    assert record(f"plan {RIDGE} --instances {needed}")["status"] == "bound"
    assert "vacuous" in command(f"plan {RIDGE} --instances 50").out


def test_plan_without_a_bound_still_forecasts(record):
    answer = record(f"plan {HUGE_BLOCKS}")
    assert (answer["status"], answer["pdim_bound"], answer["instances"]) == ("not_made", None, None)
    assert answer["held_out"] == record(f"plan {RIDGE}")["held_out"]


def test_bounds_shows_lower_upper_and_order(command):
    text = command(f"bounds {TRAINING} --instances 1000").out
    for part in ("Pdim ≥ 4", "Pdim ≤ 65", "≤ 50.5801", "O(p log T_f + ", "Ω(p d log Δ_f)", "worst class"):
        assert part in text


@pytest.mark.parametrize(
    "model", ["ridge", "group-lasso", "elastic-net", "svm --train-rows 9 --validation-rows 9"]
)
def test_a_models_bound_comes_with_its_assumption(command, record, model):
    sizes = f"--hyperparameters 8 --features 40 --model {model}"
    for line in (f"bounds {sizes}", f"bounds {sizes} --vary features=8,9", f"plan {sizes}"):
        assert "assumes unconstrained θ" in command(line).out
    assert "unconstrained" in record(f"bounds {sizes}")["caveat"] == record(f"plan {sizes}")["caveat"]
    assert ("Pdim ≥ 16" in command(f"bounds {sizes}").out) == (model in ("ridge", "group-lasso"))


def test_a_box_and_a_path_have_bounds_of_their_own(record):
    boxed = record(f"bounds {RIDGE} --boxed")
    assert boxed == record(f"bounds {RIDGE.replace('ridge', 'boxed-ridge')}")
    path = record(f"bounds --model rational-path --hyperparameters 8 --pieces {3**40} --tests 80 --degree 40")
    assert boxed["pdim_bound"] == path["pdim_bound"] > record(f"bounds {RIDGE}")["pdim_bound"]


@pytest.mark.parametrize("model", ["ridge", "group-lasso"])
def test_shatter_a_model(command, model):
    line = f"shatter --model {model} --hyperparameters 2 --features 14"
    assert f"Shattered: {model} with equal groups has pseudo-dimension at least 6" in command(line).out
    assert command(f"{line} --threshold 2 --json").status == 1


@pytest.mark.parametrize(
    "model", [TWO_BLOCKS, "--model lifted --hyperparameters 2 --features 4 --norms 2 --boxed"]
)
def test_bounds_gives_two_blocks_a_number_beside_both_orders(command, record, model):
    text = command(f"bounds {model}").out
    assert f"Pdim ≤ {record(f'plan {model}')['pdim_bound']:,}" in text
    assert "p A_K log 2M" in text
    assert "p 2ⁿ log 2M" in text
    assert "not computed" in command(f"bounds {HUGE_BLOCKS}").out


def test_a_sweep_repeats_single_answers(record):
    sweep = record(f"bounds {TRAINING} --vary parameters=1:1000")
    assert (sweep["values"][0], sweep["values"][-1]) == (1, 1000)
    assert {"format": 1, **sweep["rows"][sweep["values"].index(2)]} == record(f"bounds {TRAINING}")


@pytest.mark.parametrize(
    ("model", "vary"),
    [(TRAINING, "boundaries=0:9"), (HUGE_BLOCKS, "degree=1,50")],
    ids=["bounds", "order only"],
)
def test_plot(command, tmp_path, model, vary):
    assert command(f"bounds {model} --vary {vary} --plot {tmp_path / 'plot.svg'}").status == 0
    drawing = (tmp_path / "plot.svg").read_text()
    assert "not a bound" in drawing
    assert (
        ("explicit upper bound" in drawing) == ("constructed lower bound" in drawing) == (model == TRAINING)
    )


def test_shatter(command, record):
    found = record("shatter --hyperparameters 2 --parameters 2 --boundaries 6")
    assert (found["passed"], found["instances"], found["labelings"]) == (True, 8, 256)
    assert found["realised"] == {"boundaries": 6, "pieces": 49, "degree": 2}
    assert "Shattered" in command("shatter --pieces 9").out
    assert "at least 4." in command("shatter --parameters 2 --degree 9").out
    sampled = command("shatter --hyperparameters 9 --pieces 9 --samples 20").out
    assert "a sample of 20" in sampled
    assert "Shattered" not in sampled


def test_a_failed_check_has_status_one(command, record):
    outcome = command("shatter --pieces 9 --threshold 3/4")
    assert outcome.status == 1
    assert "Failed: 3" in outcome.out
    assert record("shatter --pieces 9 --threshold 3/4")["first_miss"]["losses"] == ["1/2", "0"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("plan", "Add --hyperparameters, --features"),
        ("plan --model svm --hyperparameters 2 --features 3", "Add --train-rows, --validation-rows"),
        ("plan --model rigde", "Did you mean 'ridge'"),
        (f"plan {RIDGE} --pieces 3", "no use for --pieces"),
        (f"plan {RIDGE} --epsilon 0.1 --instances 9", "either epsilon"),
        (f"plan {RIDGE} --epsilon 5", "share of the largest loss"),
        ("plan somewhere --features 3", "Drop --features"),
        ("bounds --hyperparameters 0 --features 3", "hyperparameters is 0"),
        ("bounds --model lifted --hyperparameters 1 --features 3 --norms 1 --degree 3", "Add --boundaries"),
        (f"bounds {TWO_BLOCKS}x", "--blocks has"),
        (f"bounds {RIDGE} --plot a.png", "Add --vary"),
        (f"bounds {RIDGE} --vary features", "its values"),
        (f"bounds {RIDGE} --vary features=9:2", "higher end"),
        (f"bounds {RIDGE} --vary model=1:2", "not one size"),
        (f"bounds {RIDGE} --vary pieces=1:2", "no use for --pieces"),
        (f"bounds {RIDGE} --vary features=1:2 --plot a.txt", "End its name"),
        (f"bounds {RIDGE} --vary features=1:2 --plot no/such/folder/a.svg", "Cannot write"),
        ("shatter", "either --pieces"),
        ("shatter --model svm", "Give ridge or group-lasso"),
        ("shatter --model ridge --features 500", "at most 126 features"),
        ("shatter --pieces 2", "at least 3"),
        ("shatter --degree 3", "at least 4"),
        ("shatter --parameters 5 --degree 8", "too large to minimise"),
        ("shatter --pieces 9 --threshold x", "--threshold is"),
        ("shatter --parameters 40 --boundaries 40", "Ask for fewer"),
    ],
)
def test_bad_input_has_status_two_and_one_line(command, line, message):
    outcome = command(line)
    assert (outcome.status, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert message in outcome.err


def test_the_smallest_delta_does_not_overflow(run):
    assert run("plan", "--hyperparameters", 3, "--features", 7, "--delta", "1e-320").status == 0
