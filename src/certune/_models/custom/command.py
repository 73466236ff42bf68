"""An outside program's arguments, with places for a setting's values."""

import re
import shlex
from collections.abc import Mapping, Sequence
from string import Formatter
from typing import Any

from certune._errors import InputError, listed, unknown_name
from certune._search.domain import Domain
from certune._search.parameters import Choice, Values

Word = list[tuple[str, str | None, str]]
"""Its parts: some text, and then perhaps a name with its format."""


class Command:
    def __init__(
        self,
        command: Sequence[str],
        domain: Domain,
        option: Sequence[str] | None,
        switches: Mapping[str, str],
    ) -> None:
        """`{options}` stands for the hyperparameters that are named nowhere else, each as `option` or its switch."""
        space = domain.space
        if "instance" in space:
            raise InputError(
                "{instance} stands for the instance's file. Give that hyperparameter another name."
            )
        try:
            words = [_parsed(each, [*space, "instance", "seed", "options"]) for each in command]
            template = [_parsed(each, ["name", "value"]) for each in option or ("-{name}", "{value}")]
            named = [name for word in words for name in _names(word)]
            rest = [name for name in space if name not in named]
            self.words: list[tuple[list[Word], str | None]] = []
            """Groups that are left out together, each with irace's switch if it has one."""
            for at, word in enumerate(words):
                if "options" in _names(word) and "options" not in space:
                    if command[at] != "{options}":
                        raise InputError("{options} stands for many arguments, so give it an item of its own")
                    named += rest
                    for name in rest:
                        if switches and not option:
                            self.words.append(([[("", name, "")]], switches[name]))
                        else:
                            self.words.append(([_for(name, each) for each in template], None))
                elif at > 1 and _is_value_of(words[at - 1], word, domain):
                    self.words[-1][0].append(word)
                else:
                    self.words.append(([word], None))
            self.has_seed = "seed" in named and "seed" not in space
            for name, each in space.items():
                for value in each.options if isinstance(each, Choice) else ():
                    self.arguments(domain.usual | {name: value}, "", 1)
            self.arguments(domain.usual, "", 1)
        except ValueError as error:
            raise InputError(f"command: {str(error).rstrip('.')} (for a brace itself, write two).") from None
        if not any("value" in _names(word) for word in template):
            raise InputError('option needs a place for the value, as in ["--{name}={value}"].')
        if unused := [f"{{{name}}}" for name in (*space, "instance") if name not in named]:
            raise InputError(
                f"The command never uses {listed(unused)}. Put each in an argument, or add {{options}} for all "
                "hyperparameters."
            )

    def arguments(self, values: Values, instance: str, seed: int | None) -> list[str]:
        """Without those of inactive hyperparameters, or of an empty choice, which can so switch a flag."""
        texts: dict[str, Any] = {"instance": instance} | ({"seed": seed} if self.has_seed else {})
        texts |= {
            name: str(each).lower() if isinstance(each, bool) else each for name, each in values.items()
        }
        found = []
        for group, switch in self.words:
            if all(name in texts for word in group for name in _names(word)):
                for word in group:
                    filled = "".join(
                        text + (format(texts[name], form) if name else "") for text, name, form in word
                    )
                    # irace leaves it to a shell to split a switch from its value.
                    found += (
                        [filled] * bool(filled or not word)
                        if switch is None
                        else shlex.split(switch + filled)
                    )
        return found


def _parsed(word: str, known: list[str]) -> Word:
    parts = [(text, name, form or "") for text, name, form, _ in Formatter().parse(word)]
    for _, name, _ in parts:
        if name is not None and name not in known:
            raise unknown_name("hyperparameter", name, known)
    return parts


def _names(word: Word) -> list[str]:
    return [name for _, name, _ in word if name is not None]


def _for(own: str, word: Word) -> Word:
    return [
        (text + own, None, "") if name == "name" else (text, name and own, form) for text, name, form in word
    ]


def _is_value_of(flag: Word, word: Word, domain: Domain) -> bool:
    """As in "--heat", "{heat}". Left behind, the flag would take the next argument for its value."""
    if len(flag) != 1 or len(word) != 1 or _names(flag) or word[0][0] or not flag[0][0].startswith("-"):
        return False
    if (own := domain.space.get(word[0][1] or "")) is None:
        return False
    options = own.options if isinstance(own, Choice) else ()
    return not any(re.match(r"$|-\D", str(each)) for each in options)  # which are flags themselves
