"""What a result's record means, in plain sentences. They hold users' names, which each medium must escape."""

import numpy as np

from certune._store.certificate import Certificate, Gain, Statement
from certune._store.record import Record
from certune._wording import about, at_least, at_most, confidence, counted, is_rounding


def value(record: Record, name: str) -> str:
    """A user's own loss may jump at any digit. Another value is rounded, but never onto an edge or past it."""
    own, ends = record.alpha[name], record.bounds.get(name, ())
    if record.model == "forecaster":
        return counted(np.size(own), "number")
    if not isinstance(own, float):
        return str(own)
    for digits in range(17 if record.settings.data.kind == "objects" else 3, 18):
        shown = float(about(own, digits).replace(",", ""))
        if not ends or ends[0] < shown < ends[1] or (own in ends and ends[0] <= shown <= ends[1]):
            break
    return about(own, digits)


def headline(record: Record) -> str:
    instances, title = record.instances, record.description.title
    if not instances.held_out:
        return f"{title}, tuned on all {counted(instances.tuning, 'instance')}."
    checked = f"{instances.held_out:,} {'fresh ones' if record.recertified else 'held out'}"
    return f"{title}, tuned on {counted(instances.tuning, 'instance')} and checked on {checked}."


def _columns(record: Record) -> tuple[list[str], list[str]]:
    """Those that name a draw, and those that tell its instances apart."""
    data = record.settings.data
    if data.kind != "table":
        return [record.certificate.draw], []
    ids, units = data.roles["instance"], data.roles.get("unit")
    return (units, [name for name in ids if name not in units]) if units else (ids, [])


def population(record: Record) -> str:
    """What the statements are about, such as "a shift of another day"."""
    draw, within = map(_joined, _columns(record))
    article = "an" if within[:1].lower() in "aeiou" else "a"
    return f"{article} {within} of " * bool(within) + f"another {draw}"


def data_notes(record: Record) -> list[str]:
    notes = []
    if skipped := record.instances.skipped:
        copies = " or copied" * any(each.code == "duplicate_instances" for each in record.notices)
        notes.append(
            f"{counted(skipped, 'instance')} too small to split{copies} {'was' if skipped == 1 else 'were'} skipped."
        )
    if rows := record.dropped.rows:
        columns = ", ".join(f"{name} {count:,}" for name, count in record.dropped.columns.items())
        notes.append(
            f"{counted(rows, 'row')} with missing values {'was' if rows == 1 else 'were'} dropped ({columns})."
        )
    if (look := record.certificate.look) > 1:
        notes.append(f"This is look {look} at the result. Each look has its own chance of being wrong.")
    if len(compared := record.compared) > 1:
        tried = "; ".join(
            f"{each.model}{each.shrink_to and ' to '}{each.shrink_to} {about(each.loss)}" for each in compared
        )
        notes.append(f"It was chosen by the tuning instances' loss: {tried}.")
    return [*notes, *record.description.notes]


def portfolio(record: Record) -> list[str]:
    """A heading, and a line for each setting."""
    if not (saved := record.learned.get("portfolio")):
        return []
    if len(saved["settings"]) == 1:
        return ["No choice by these features clearly beat the best single setting, so that is always chosen."]
    return [
        "Each instance gets one of these settings, by its features:",
        *(
            f"{share:.0%} of them: " + ", ".join(f"{name}={each}" for name, each in values.items())
            for values, share in zip(saved["settings"], saved["shares"], strict=True)
        ),
    ]


def alpha_note(record: Record, name: str) -> str:
    if name in record.description.fixed:
        return "fixed"
    edge = record.edges.get(name)
    notes = [f"{edge.side} edge: {edge.meaning}"] if edge else []
    if (share := record.tuning.importance.get(name)) is not None:
        was = record.baselines["default"].get(name, "inactive")
        notes.insert(0, f"was {was}; about {round(100 * share)}% of the gain")
    return "; ".join(notes)


def better_baselines(record: Record) -> list[str]:
    """A sentence for each baseline whose held-out loss is below the tuned model's."""
    tuned, sentences = record.held_out["tuned"].loss, []
    for name, label in record.description.baselines.items():
        other = record.held_out[name].loss
        if tuned is None or other is None or is_rounding(tuned - other, tuned, record.certificate.clip):
            continue
        if other < tuned:
            interval = record.certificate.gain[name].approximate_interval
            margin = f"{about(100 * (1 - other / tuned), 2)}%" if other >= 0 else about(tuned - other, 2)
            doubt = "" if interval and interval[1] < 0 else ", though that may be chance"
            sentences.append(f"{label.capitalize()} did better than the tuned model, by {margin}{doubt}.")
    return sentences


def clip_note(record: Record) -> str:
    share = record.held_out["tuned"].clipped_share
    affected = "" if share is None else f", which affects {share:.1%} of the held-out instances"
    return f"Losses are clipped at H = {about(record.certificate.clip)}{affected}."


def gain_cells(gain: Gain) -> tuple[str, str]:
    """The certified gain, and the approximate interval."""
    certified = "not shown" if gain.certified is None else f"at least {at_least(gain.certified)}"
    interval = gain.approximate_interval
    return certified, f"{about(interval[0], 3)} to {about(interval[1], 3)}" if interval else ""


def claims(record: Record) -> list[str]:
    """The certificate's main statements. Each holds with the stated probability on its own."""
    certificate = record.certificate
    risk, sure = certificate.risk, f"With {confidence(certificate.risk.delta)} confidence"
    if not record.instances.held_out:
        return ["Nothing is certified, since no instance was held out."]
    if risk.status == "not_made":
        return [risk.reason]
    loss = f"the expected {record.description.loss} for {population(record)}, clipped at {about(certificate.clip)},"
    if risk.certified is None:
        first = f"Too little was held out to show that {loss} is below that."
    else:
        first = f"{sure}, {loss} is at most {at_most(risk.certified)}."
    return [first, _gains(record, sure)]


def _gains(record: Record, sure: str) -> str:
    """Where no mean gain is shown, a steady one may be."""
    beaten, mostly = [], []
    for name, label in record.description.baselines.items():
        gain = record.certificate.gain[name]
        if gain.certified is not None:
            beaten.append(f"{label} by at least {at_least(gain.certified)}")
        elif gain.win_rate and (rate := gain.win_rate.certified or 0) > 0.5:
            mostly.append(f"{label} at least {at_least(100 * rate, 2)}% of the time")
    if beaten:
        return f"{sure}, that clipped loss beats {_joined(beaten)}."
    steady = f" {sure}, it beats {_joined(mostly)}, whatever the means do."
    return "No gain in the mean is certified." + steady * bool(mostly)


def _joined(parts: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def is_weak(statement: Statement, certificate: Certificate) -> bool:
    """Whether it was not made, or is a uniform statement that says less than the held-out risk."""
    risk, uniform = certificate.risk.certified, certificate.uniform
    if risk is not None and statement is uniform.risk and statement.certified is not None:
        return statement.certified >= risk
    is_uniform = statement is uniform.risk or statement is uniform.excess
    return statement.status == "not_made" or (
        is_uniform and risk is not None and statement.status == "vacuous"
    )


def further_claims(record: Record, *, weak: bool = True) -> list[str]:
    certificate = record.certificate
    sentences, uniform = [], certificate.uniform
    for title, statement in (
        ("Intervals", certificate.coverage),
        ("Tail", certificate.tail),
        ("Regret", certificate.regret),
        ("Uniform bound", uniform.risk),
        ("Excess risk", uniform.excess),
    ):
        if statement is None or (not weak and is_weak(statement, certificate)):
            continue
        if statement.status == "certified":
            sentences.append(f"{title} ({confidence(statement.delta)}): {_continued(statement.reason)}")
        elif statement.status == "vacuous":
            sentences.append(f"{title}: {_continued(statement.reason)}")
    return sentences


def _continued(sentence: str) -> str:
    return sentence[:1].lower() + sentence[1:]


def proved(record: Record) -> list[str]:
    """What a global search was asked to show."""
    regret = record.certificate.regret
    if regret.certified is None:
        return [f"Regret: {_continued(regret.reason)}"] * (regret.status == "vacuous")
    return [
        f"With {confidence(regret.delta)} confidence, no other values in the ranges have an expected clipped loss that "
        f"is lower by more than {at_most(regret.certified)}."
    ]


def scope(record: Record) -> str:
    """The assumptions in a line."""
    later = ", in the same periods. For later ones, see backtest and monitor" * bool(
        record.settings.data.roles.get("order")
    )
    first = f"It assumes that each {_joined(_columns(record)[0])} is independent of the others, and like them{later}."
    return " ".join([first, *record.certificate.assumptions[2:]])


def assumptions(record: Record) -> str:
    certificate, data = record.certificate, record.settings.data
    rule = "" if data.kind == "objects" else f" ({certificate.population})"
    sentences = [
        f"This assumes that {certificate.draw}s are independent draws from one population"
        f"{rule}, and one look at the held-out ones: after retuning, certify on fresh data.",
        *certificate.assumptions[2:],
    ]
    if data.kind != "objects":
        sentences.append(
            "It is about models fitted on their training rows, while prediction fits on all rows."
        )
    if data.roles.get("order"):
        sentences.append(
            f"It is about other {certificate.draw}s in the same periods, and not about later periods: "
            "for those, see backtest and monitor."
        )
    return " ".join(sentences)


def has_claims(record: Record) -> bool:
    certificate = record.certificate
    return any(each.status != "not_made" for each in (certificate.risk, certificate.uniform.risk))
