"""The public names, arguments and flags, as plain data."""

import dataclasses
import inspect
import re

import certune as ct

MODULES = {"certune": ct, "estimators": ct.estimators, "exact": ct.exact, "theory": ct.theory}


def parameters(function):
    """[name, kind, default] for each. The default is None where there is none."""
    return [
        [
            each.name,
            each.kind.name,
            None if each.default is each.empty else repr(each.default).split(" at 0x")[0],
        ]
        for each in inspect.signature(function).parameters.values()
    ]


def members(cls):
    """The public attributes and the operators that certune itself gives a class."""
    own = [base for base in cls.__mro__ if base.__module__.startswith("certune")]
    names = {name for base in own for name in (*vars(base), *vars(base).get("__annotations__", ()))}
    return sorted(
        name
        for name in names
        if not name.startswith("_")
        or name in ("__call__", "__len__", "__iter__", "__getitem__", "_repr_html_")
    )


def describe(thing):
    if not inspect.isclass(thing):
        return {"parameters": parameters(thing)} if inspect.isfunction(thing) else {}
    public = [getattr(module, name) for module in MODULES.values() for name in module.__all__]
    bases = [base for base in thing.__mro__[1:-1] if base in public or base.__module__ == "builtins"]
    found = {name: getattr(thing, name, None) for name in members(thing)}
    # These two are made by certune alone, from parts that are private.
    made = inspect.isfunction(thing.__init__) and thing not in (ct.Instances, ct.Result)
    return {
        "parameters": parameters(thing) if made or dataclasses.is_dataclass(thing) else [],
        "bases": [base.__name__ for base in bases],
        "abstract": sorted(getattr(thing, "__abstractmethods__", ())),
        "members": {
            name: parameters(each) if callable(each) and inspect.isroutine(each) else None
            for name, each in found.items()
        },
    }


def names():
    return {
        f"{home}.{name}": describe(getattr(module, name))
        for home, module in MODULES.items()
        for name in module.__all__
    }


def flags(run, *command):
    """Whether each flag takes a value, for this command and those below it, from their help."""
    own, _, below = run(*command, "--help").out.partition("\nCommands:\n")
    found = {}
    for spellings, value in re.findall(r"^  (--[\w-]+(?:(?: / |, )--[\w-]+)*)( \S)?", own, re.MULTILINE):
        found |= dict.fromkeys(re.findall(r"--[\w-]+", spellings), bool(value))
    found = {" ".join(["certune", *command]): found}
    for name in re.findall(r"^  (\S+)", below, re.MULTILINE):
        found |= flags(run, *command, name)
    return found
