"""No public name, argument, default, attribute or flag of the first release is gone or changed."""

from released import surface
from released.programs import GROUPS, svm

import certune as ct


def broken_calls(old, new):
    now = {name: (place, kind, default) for place, (name, kind, default) in enumerate(new)}
    for place, (name, kind, default) in enumerate(old):
        if kind.startswith("VAR_"):
            yield from [f"*{name} is gone"] * all(each[1] != kind for each in new)
        elif name not in now:
            yield f"{name} is gone"
        elif kind != "KEYWORD_ONLY" and now[name][:2] != (place, kind):
            yield f"{name} has moved"
        elif default not in (None, now[name][2]):
            yield f"{name} defaults to {now[name][2]}, not {default}"
    known = [name for name, _, _ in old]
    for name, kind, default in new:
        if default is None and name not in known and not kind.startswith("VAR_"):
            yield f"{name} is new and required"


def test_names_and_arguments(released):
    old, new = released(surface.names())
    assert not set(old) - set(new)
    faults = []
    for name, was in old.items():
        now = new[name]
        if was.get("parameters"):
            faults += [f"{name}: {each}" for each in broken_calls(was["parameters"], now["parameters"])]
        faults += [f"{name} is no {each}" for each in was.get("bases", ()) if each not in now["bases"]]
        faults += [f"{name} needs {each}" for each in now.get("abstract", ()) if each not in was["abstract"]]
        for member, parameters in was.get("members", {}).items():
            if member not in now["members"]:
                faults.append(f"{name}.{member} is gone")
            elif parameters is not None:
                faults += [
                    f"{name}.{member}: {each}" for each in broken_calls(parameters, now["members"][member])
                ]
    assert not faults, "\n".join(faults)


def test_flags(run, as_released):
    as_released(surface.flags(run), 0)


def test_a_model_keeps_its_arguments_as_attributes(as_released):
    models = (ct.Ridge(GROUPS, unpenalized="week"), ct.GroupLasso(fixed={"a": 1}), svm(lam=2))
    as_released({each.name: {k: getattr(each, k) for k in vars(each) if k[0] != "_"} for each in models}, 0)
