"""What a result's record means, in plain sentences. They hold users' names, which each medium must escape."""

from typing import Any

from certune._tuning.assessment import BASELINES, rounding
from certune._wording import about, at_least, at_most, confidence, counted

Saved = dict[str, Any]

MODELS = {"ridge": "Ridge", "group-lasso": "Group lasso", "svm": "Cost-sensitive SVM"}
METHODS = {"tuned": "tuned", **BASELINES}


def loss_name(record: Saved) -> str:
    if record["settings"]["loss"] == "relative":
        return "relative squared error"
    return {"ridge": "mean squared error", "group-lasso": "mean squared error", "svm": "mean hinge"}.get(
        record["model"], "loss"
    )


def headline(record: Saved) -> str:
    instances = record["instances"]
    pooled = (record["settings"].get("model") or {}).get("shrink_to") == "pooled"
    return (
        f"{MODELS.get(record['model'], record['model'])}{' around the pooled fit' * pooled}, tuned on "
        f"{counted(instances['tuning'], 'instance')} and checked on {instances['held_out']:,} "
        f"{'fresh ones' if record.get('recertified') else 'held out'}."
    )


def data_notes(record: Saved) -> list[str]:
    notes = []
    if skipped := record["instances"]["skipped"]:
        notes.append(
            f"{counted(skipped, 'instance')} too small to split {'was' if skipped == 1 else 'were'} skipped."
        )
    if rows := record["dropped"]["rows"]:
        columns = ", ".join(f"{name} {count:,}" for name, count in record["dropped"]["columns"].items())
        notes.append(
            f"{counted(rows, 'row')} with missing values {'was' if rows == 1 else 'were'} dropped ({columns})."
        )
    if len(compared := record.get("compared", ())) > 1:
        tried = "; ".join(
            f"{each['model']} to {each['shrink_to']} {about(each['loss'])}" for each in compared
        )
        notes.append(f"It was chosen by the tuning instances' loss: {tried}.")
    return [*notes, *pooled_limits(record)]


def alpha_note(record: Saved, name: str) -> str:
    if name not in record["bounds"]:
        return "fixed"
    edge = record["edges"].get(name)
    return f"{edge['side']} edge: {edge['meaning']}" if edge else ""


def better_baselines(record: Saved) -> list[str]:
    """A sentence for each baseline whose held-out loss is below the tuned model's."""
    tuned, sentences = record["held_out"]["tuned"]["loss"], []
    for name, label in BASELINES.items():
        other = record["held_out"][name]["loss"]
        if other is not None and other < tuned - rounding(tuned, record["certificate"]["clip"]):
            interval = record["certificate"]["gain"][name].get("approximate_interval")
            margin = about(100 * (1 - other / tuned), 2)
            doubt = "" if interval and interval[1] < 0 else ", though that may be chance"
            sentences.append(f"{label.capitalize()} did better than the tuned model, by {margin}%{doubt}.")
    return sentences


def pooled_limits(record: Saved) -> list[str]:
    """Where the pooled baseline had less than all the data."""
    pooled, preprocessing = record["baselines"].get("pooled"), record["preprocessing"]
    if not pooled:
        return []
    width = sum(len(preprocessing["levels"].get(source, [source])) for source in preprocessing["sources"])
    limits = [
        f"{used:,} of the {available:,} {what}"
        for used, available, what in (
            (pooled["columns"], width, "features"),
            (pooled["instances"], record["instances"]["tuning"], "tuning instances"),
        )
        if used < available
    ]
    return [f"The pooled model was limited to {' and '.join(limits)}."] if limits else []


def clip_note(record: Saved) -> str:
    share = record["held_out"]["tuned"].get("clipped_share")
    affected = "" if share is None else f", which affects {share:.1%} of the held-out instances"
    return f"Losses are clipped at H = {about(record['certificate']['clip'])}{affected}."


def gain_cells(gain: Saved) -> tuple[str, str]:
    """The certified gain, and the approximate interval."""
    certified = f"at least {at_least(gain['bound'])}" if gain["status"] == "certified" else "not shown"
    interval = gain.get("approximate_interval")
    return certified, f"{about(interval[0], 3)} to {about(interval[1], 3)}" if interval else ""


def claims(record: Saved) -> list[str]:
    """The certificate's statements. Each holds with the stated probability on its own."""
    certificate = record["certificate"]
    risk, draw = certificate["risk"], certificate["draw"]
    if risk["status"] == "not_made":
        return [risk["reason"], *_further_claims(certificate)]
    sure = f"With {confidence(risk['delta'])} confidence"
    if risk["status"] == "certified":
        sentences = [
            f"{sure}, the expected clipped loss on the next {draw} is at most {at_most(risk['bound'])}."
        ]
    else:
        sentences = [f"The bound on the expected loss is vacuous: {risk['reason']}"]
    beaten = [
        f"{BASELINES[name]} by at least {at_least(gain['bound'])}"
        for name in BASELINES
        if (gain := certificate["gain"][name])["status"] == "certified"
    ]
    joined = " and ".join(filter(None, [", ".join(beaten[:-1]), *beaten[-1:]]))
    sentences.append(f"{sure}, it beats {joined}." if beaten else "No gain over a baseline is certified.")
    return [*sentences, *_further_claims(certificate)]


def _further_claims(certificate: Saved) -> list[str]:
    sentences = []
    uniform = certificate["uniform"]
    for title, statement in (
        ("Regret", certificate["regret"]),
        ("Uniform bound", uniform["risk"]),
        ("Excess risk", uniform["excess"]),
    ):
        if statement["status"] == "certified":
            sentences.append(f"{title} ({confidence(statement['delta'])}): {_continued(statement['reason'])}")
        elif statement["status"] == "vacuous":
            sentences.append(f"{title}: {_continued(statement['reason'])}")
    return sentences


def _continued(sentence: str) -> str:
    return sentence[:1].lower() + sentence[1:]


def assumptions(record: Saved) -> str:
    certificate = record["certificate"]
    return (
        f"This assumes that {certificate['draw']}s are independent draws from one population "
        f"({certificate['population']}), and one look at the held-out ones: after retuning, certify on fresh data."
    )


def has_claims(record: Saved) -> bool:
    certificate = record["certificate"]
    return any(each["status"] != "not_made" for each in (certificate["risk"], certificate["uniform"]["risk"]))
