"""The settings that may be tried. A *setting* has a value for each active hyperparameter, and for no other."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import islice
from typing import Any

from certune._errors import InputError, listed, unknown_name
from certune._search.parameters import Choice, Declared, Range, Values, is_number, shown
from certune._search.rules import Rule, are_equal

_MOST_HYPERPARAMETERS = 5000


class Domain:
    def __init__(
        self,
        space: Declared,
        default: object = None,
        forbidden: Sequence[Any] = (),
        usual: Mapping[str, Any] | None = None,
    ) -> None:
        """`forbidden` holds functions and conditions. With `usual`, the values of a file, the default may be partial.

        What neither gives is the middle of its range or the first of its choice.
        """
        if not isinstance(space, Mapping) or not space:
            raise InputError(
                f"space must map names to ranges or choices, such as {{'rho': ct.Range(0, 3)}}, not {space!r}."
            )
        for name, each in space.items():
            if not isinstance(name, str) or not isinstance(each, Range | Choice):
                raise InputError(
                    f"space has {name!r}: {each!r}. Give each name, as text, a ct.Range or a ct.Choice."
                )
        if len(space) > _MOST_HYPERPARAMETERS:
            raise InputError(
                f"The space has {len(space):,} hyperparameters, and the limit is {_MOST_HYPERPARAMETERS:,}. "
                "Fix some of them."
            )
        self.space = dict(space)
        self.forbidden: list[Callable[[Values], Any]] = [
            each if callable(each) else Rule.of(each) for each in forbidden
        ]
        self._rules = {name: each.when for name, each in space.items() if each.when}
        for rule in (*self._rules.values(), *self.forbidden):
            if isinstance(rule, Rule):
                self._check(rule)
        parents = {name: self._rules[name].names if name in self._rules else [] for name in space}
        try:
            self._order = list(TopologicalSorter(parents).static_order())
        except CycleError as error:
            circle = listed(error.args[1][1:])
            raise InputError(f"The conditions of {circle} depend on each other. Leave one out.") from None
        self.usual = {name: each.middle() for name, each in space.items()} | self._given(
            usual or {}, "default"
        )
        """A value for every hyperparameter, the inactive ones too."""
        self.usual |= (given := self._given({} if default is None else default, "default"))
        self.default = self.checked(given, "default")
        if (
            default is not None
            and usual is None
            and (missing := [name for name in self.default if name not in given])
        ):
            raise InputError(
                f"default has no value for {listed(missing)}. Give one for every hyperparameter."
            )

    def active(self, values: Mapping[str, Any]) -> Values:
        """Of a value for every hyperparameter."""
        if not self._rules:
            return dict(values)
        found: Values = {}
        for name in self._order:
            if name not in self._rules or self._rules[name](found):
                found[name] = values[name]
        return {name: found[name] for name in self.space if name in found}

    def allows(self, setting: Values) -> bool:
        try:
            return not any(each(dict(setting)) for each in self.forbidden)
        except InputError:
            raise
        except Exception as error:
            advice = "An inactive hyperparameter has no value: use values.get." * isinstance(error, KeyError)
            raise InputError(
                f"At {shown(setting)}, forbidden raised {error!r}. {advice or 'It must return True or False.'}"
            ) from error

    def checked(self, given: object, role: str) -> Values:
        """A user's values as a setting. Those that are left out are the default's."""
        if not self.allows(setting := self.active(self.usual | self._given(given, role))):
            raise InputError(f"The {role}, {shown(setting)}, is forbidden. Give a {role} that is allowed.")
        return setting

    def everything(self, most: int) -> list[Values] | None:
        """All settings, or None if there are more than `most`."""
        certain = (_values(each) for each in self.space.values() if not each.when)
        if math.prod(len(each[: 100 * most + 1]) for each in certain if each) > most * (
            100 if self.forbidden else 1
        ):
            return None
        walk, allowed = self._walk(), []
        for setting in islice(walk, 100 * most):
            if setting is None:
                return None
            allowed += [setting] * self.allows(setting)
            if len(allowed) > most:
                return None
        return None if list(islice(walk, 1)) else allowed

    def _walk(self) -> Iterator[Values | None]:
        """Every setting, allowed or not, and None where a real range is active. Recursion would go too deep."""

        def extended(found: Values, name: str) -> Iterator[Values | None]:
            if (each := self.space[name]).when and not each.when(found):
                return iter([found])
            return (found | {name: value} for value in values) if (values := _values(each)) else iter([None])

        levels = [extended({}, self._order[0])]
        while levels:
            for found in levels[-1]:
                if found is not None and len(levels) < len(self._order):
                    levels.append(extended(found, self._order[len(levels)]))
                    break
                yield found and {name: found[name] for name in self.space if name in found}
            else:
                levels.pop()

    def _given(self, given: object, role: str) -> Values:
        if not isinstance(given, Mapping):
            raise InputError(f"{role} must map each hyperparameter's name to a value, not be {given!r}.")
        for name in given:
            if name not in self.space:
                raise unknown_name("hyperparameter", name, self.space)
        return {
            name: self.space[name].checked(f"The {role} of {name!r}", each) for name, each in given.items()
        }

    def _check(self, rule: Rule) -> None:
        """A misspelt condition would never hold, and nobody would notice."""
        for name in rule.names:
            if name not in self.space:
                raise unknown_name("hyperparameter", name, self.space)
        for name, value in rule.mentions:
            if isinstance(each := self.space[name], Range):
                if not is_number(value):
                    raise InputError(
                        f"A condition compares {name!r} with {value!r}. Write, say, '{name} > 2'."
                    )
            elif not any(are_equal(value, option) for option in each.options):
                raise InputError(
                    f"A condition has {value!r} for {name!r}. Use one of {listed(each.options, most=12)}."
                )


def _values(each: Range | Choice) -> Sequence[Any] | None:
    if isinstance(each, Choice):
        return each.options
    return range(int(each.low), int(each.high) + 1) if each.integer else None
