"""Formats 1 and 2 as format 3. Users hold such files, so what this reads may never change."""

import hashlib
import json
import struct
from typing import Any

from certune._store.record import FORMAT, Plain

_WORDS = {
    "ridge": ("Ridge", "mean squared error", "group"),
    "group-lasso": ("Group lasso", "mean squared error", "group"),
    "svm": ("Cost-sensitive SVM", "mean hinge", "cost group"),
}
_BASELINES = {
    "shared": "one shared value",
    "per_instance": "each instance tuning itself",
    "pooled": "one pooled model",
}


def record(saved: Plain) -> Plain:
    if saved["format"] == FORMAT:
        return saved
    design, learned = saved["preprocessing"], saved.get("learned", {})
    solution = [saved["model"], saved["settings"]["model"], saved["alpha"], design, learned]
    if "blocks" in design:
        traits = sum(_width(each) for each in design["blocks"] if not ("group" in each or each.get("wide")))
        learned = learned | {"pooled": [*learned["pooled"][:-1], *[0.0] * traits, learned["pooled"][-1]]}
        design, learned = (
            _mixed_design(design),
            learned | _mixed_structure(design, saved["settings"]["model"]),
        )
    elif design:
        design, learned = _penalised_design(design), {"noise": None} | learned
    return saved | {
        "format": FORMAT,
        "description": saved.get("description") or _description(saved),
        "preprocessing": design,
        "learned": learned,
        # Only this one bears on a later certificate.
        "notices": [
            {"code": "clusters" if each.startswith("Losses cluster by") else "advice", "words": [each]}
            for each in saved["warnings"]
        ],
        "models_digest": hashlib.sha256(json.dumps(solution, sort_keys=True).encode()).hexdigest()[:16],
    }


def digested(saved: Plain) -> bytes | None:
    """What an earlier format's digest covers before the table."""
    certificate, design = saved["certificate"], saved["preprocessing"]
    if saved["format"] == 1:
        vectors = (each for name in ("shift", "scale", "centre") for each in design[name] or ())
        numbers = [certificate["clip"], *saved["alpha"].values(), *vectors]
        return b"".join(struct.pack("<d", float(each)) for each in numbers)
    if saved["format"] == 2:
        ends = float(certificate.get("floor", 0)), float(certificate["clip"])
        parts = [*ends, saved["alpha"], design, saved["baselines"], saved.get("learned", {})]
        return json.dumps(parts, sort_keys=True).encode()
    return None


def arrays(saved: dict[str, Any], learned: Plain) -> dict[str, Any]:
    """Of fitted models. In format 2 a mixed model had modes, with the intercept first and in its solver's units."""
    own = {"latest": saved["rows"] * float("nan")} | saved
    if "mode" not in saved:
        return own
    # How firmly the old rows hold each level's effect was not kept, so they hold it fast.
    own |= {f"wide_weight.{part}": own[f"wide.{part}"] for part in ("indices", "indptr")}
    own["wide_weight.data"] = 0 * own["wide.data"] + 1e30
    mode = own.pop("mode") * learned["units"]["scale"]
    return own | {"coefficients": mode[:, [*range(1, mode.shape[1]), 0]]}


def _penalised_design(old: Plain) -> Plain:
    terms, levels, flagged = [], old["levels"], set(old.get("flagged", ()))
    for name in old["sources"]:
        own = {"kind": "levels", "levels": levels[name]} if name in levels else {"kind": "number"}
        terms += [own | {"source": name}, *[{"kind": "missing", "source": name}] * (name in flagged)]
    return {"fills": None, "ranges": {}, "terms": terms} | {
        name: old[name] for name in old if name != "flagged"
    }


def _width(block: Plain) -> int:
    return len(block.get("levels") or block.get("knots") or [1])


def _mixed_design(old: Plain) -> Plain:
    terms, shift, scale = [], list[float](), []
    levels = {name: list[str]() for name in old["text"]}
    for block in old["blocks"]:
        kept = ("kind", "source", "limits", "levels", "knots", "slopes")
        terms.append({name: block[name] for name in kept if name in block})
        width = _width(block)
        shift += block.get("shift") or [0.0] * width
        scale += [block.get("scale", 1.0)] * width
        if block["kind"] == "levels":
            levels[block["source"]] = [block[name] for name in ["reference"] if name in block] + block[
                "levels"
            ]
    same = {name: old[name] for name in ("sources", "classes", "ranges")}
    return same | {"terms": terms, "levels": levels, "shift": shift, "scale": scale, "fills": {}}


def _mixed_structure(old: Plain, options: Plain) -> Plain:
    factors: list[dict[str, list[Any]]] = [{}]
    for at, block in enumerate(old["blocks"]):
        if block.get("wide"):
            factors.append({})
        own = factors[-1 if block.get("wide") else 0]
        parts = {"slopes": at, "groups": block["group"]} if "group" in block else {"traits": at}
        for name, value in parts.items():
            own.setdefault(name, []).append(value)
    units = {name: old[name] for name in ("shift", "scale", "mean_weight", "damping")} | {"own_means": False}
    return {
        "form": {"family": old["family"], "splines": options["splines"]},
        "factors": factors,
        "units": units,
    }


def _description(saved: Plain) -> Plain:
    """The first files had none."""
    title, loss, parameter = _WORDS.get(saved["model"], (saved["model"], "loss", "group"))
    design, pooled, limits = saved["preprocessing"], saved["baselines"]["pooled"], []
    if pooled:
        width = sum(len(design["levels"].get(source, [source])) for source in design["sources"])
        used = ("columns", width, "features"), ("instances", saved["instances"]["tuning"], "tuning instances")
        limits = [
            f"{pooled[key]:,} of the {every:,} {what}" for key, every, what in used if pooled[key] < every
        ]
    return {
        "title": title + " around the pooled fit" * (design["centre"] is not None),
        "loss": "relative squared error" if saved["settings"]["loss"] == "relative" else loss,
        "parameter": parameter,
        "baselines": _BASELINES,
        "shrink_to": "zero" if design["centre"] is None else "pooled",
        "fixed": [name for name in saved["alpha"] if name not in saved["bounds"]],
        "notes": [f"The pooled model was limited to {' and '.join(limits)}."] * bool(limits),
    }
