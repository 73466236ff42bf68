"""How far an answer may differ from the first release's."""

import math
import re

# Sentences may be reworded, and these numbers depend on the machine or on the search's path.
FREE = re.compile(
    r"\.(reason|meaning|weakness|population|digest|assumptions|moves|versions\.\w+|regret\.(?!status|delta|draws).*)$"
)


def differences(old, new, path, tolerance, unless, record):
    if unless and re.search(unless, path):
        return
    if FREE.search(path):
        yield from missing_keys(old, new, path)
    elif path.endswith(".warnings"):
        yield from [f"{path}: {new} lacks one of {old}"] * (len(new) < len(old))
    elif isinstance(old, dict) and isinstance(new, dict):
        if re.search(r"\.alpha_?$", path) and list(old) != list(new):
            yield f"{path}: the names {list(new)} were {list(old)}"
        if old.get("bound") is not None and new.get("bound") is not None and "status" in old:
            yield from looser(old, new, path, record)
            old = {key: value for key, value in old.items() if key not in ("bound", "status")}
        for key, value in old.items():
            if key in new:
                yield from differences(value, new[key], f"{path}.{key}", tolerance, unless, record)
            else:
                yield f"{path}.{key} is gone"
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for place, pair in enumerate(zip(old, new, strict=True)):
            yield from differences(*pair, f"{path}[{place}]", tolerance, unless, record)
    elif type(old) is float and type(new) in (int, float):
        if not math.isclose(old, new, rel_tol=tolerance, abs_tol=tolerance / 10):
            yield f"{path}: {new} was {old}"
    elif old != new or type(old) is not type(new):
        yield f"{path}: {new!r:.200} was {old!r:.200}"


def missing_keys(old, new, path):
    if old is not None and type(old) is not type(new):
        yield f"{path}: {new!r:.200} was {old!r:.200}"
    elif isinstance(old, dict):
        for key, value in old.items():
            yield from (
                missing_keys(value, new[key], f"{path}.{key}") if key in new else [f"{path}.{key} is gone"]
            )
    elif isinstance(old, list) and old and new:
        yield from missing_keys(old[0], new[0], f"{path}[0]")


def looser(old, new, path, record):
    """A bound may come nearer to its estimate, but not pass it. A bet that is better on average may lose a little."""
    if "estimate" in old:
        estimate, certified = new["estimate"], new["bound"] > 0
    elif path.endswith("certificate.risk"):
        estimate, certified = (
            record["held_out"]["tuned"]["loss"],
            new["bound"] < record["certificate"]["clip"],
        )
    else:
        estimate, certified = 0, "certified" in (old["status"], new["status"])
    if not 0 <= (new["bound"] - estimate) / (old["bound"] - estimate or 1) <= 1.25 and not path.endswith(
        "regret"
    ):
        yield f"{path}.bound: {new['bound']} was {old['bound']}, around the estimate {estimate}"
    if new["status"] != ("certified" if certified else "vacuous"):
        yield f"{path}.status: {new['status']} with the bound {new['bound']}"
