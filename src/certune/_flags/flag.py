"""A flag, and a set of them that gives one Python call its keywords."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Any

from certune._errors import InputError
from certune._flags.forms import Form, NamedTwiceError, Words

Keywords = dict[str, Any]
"""The keyword arguments of a public call, as the plain data that a result saves."""
Written = Mapping[str, Any]
"""What a command line holds, by the names of the flags that it gives."""


class Section:
    """Flags that give one parameter of a command its value."""

    def __iter__(self) -> Iterator["Flag"]:
        raise NotImplementedError

    def read(self, written: Written) -> Any:
        raise NotImplementedError

    def notes(self, written: Written) -> list[str]:
        """What the user should know of flags that do less than they seem to."""
        return [flag.note for flag in self if flag.note and flag.name in written and flag.idle(written)]


@dataclass(frozen=True)
class Flag(Section):
    name: str
    """On the command line after two dashes, and in a configuration file. In capitals, it is an argument."""
    form: Form
    help: str
    default: Any = None
    """The Python call's own default, which is not passed to it and which a report does not write."""
    _: KW_ONLY
    usual: str = ""
    """The default in words, for the help."""
    required: bool = False
    fills: str = ""
    """The Python keyword, if it is not the name. The lists or tables of flags that fill one are joined."""
    to_keyword: Callable[[Any], Any] = lambda value: value
    from_keyword: Callable[[Any], Any] = lambda value: value
    note: str = ""
    idle: Callable[[Written], bool] = lambda written: True
    """When to show the note, if the flag is given."""

    @property
    def keyword(self) -> str:
        return self.fills or self.name.lower().replace("-", "_")

    def as_saved(self) -> "Flag":
        """This flag for a command that starts from a result, and takes the default from there."""
        return replace(self, default=None, usual="the result's")

    def __iter__(self) -> Iterator["Flag"]:
        yield self

    def read(self, written: Written) -> Any:
        if self.name not in written:
            return self.default
        try:
            value = self.form.read(text := written[self.name])
        except NamedTwiceError as name:
            raise InputError(f"--{self.name} names {str(name)!r} twice.") from None
        except ValueError:
            shown = " and ".join(map(repr, text if self.form.repeats else [text]))
            raise InputError(f"--{self.name} takes {self.form.shape}, not {shown}.") from None
        return self.to_keyword(value)


class Flags(Section):
    def __init__(self, *flags: Flag) -> None:
        self._flags = flags

    def __iter__(self) -> Iterator[Flag]:
        return iter(self._flags)

    def read(self, written: Written) -> Keywords:
        keywords: Keywords = {}
        for flag in self:
            if flag.name in written:
                value = flag.read(written)
                keywords[flag.keyword] = (
                    _joined(flag, keywords[flag.keyword], value) if flag.keyword in keywords else value
                )
        return keywords

    def unusual(self, keywords: Mapping[str, Any]) -> Keywords:
        """Without those that may be left unsaid."""
        defaults = {flag.keyword: flag.default for flag in self}
        words = [flag.keyword for flag in self if isinstance(flag.form, Words)]
        return {
            name: value
            for name, value in keywords.items()
            if value not in (None, defaults.get(name)) and (value not in ([], {}) or name in words)
        }

    def write(self, keywords: Mapping[str, Any]) -> dict[str, Any]:
        """The flags that come nearest to these keywords. Only `gives` says whether they reach them."""
        given = self.unusual(keywords)
        written = {
            flag.name: flag.form.write(flag.from_keyword(given[flag.keyword]), Path())
            for flag in self
            if flag.keyword in given
        }
        return {name: each for name, each in written.items() if each != []}

    def gives(self, written: Written, keywords: Mapping[str, Any]) -> bool:
        """Whether the flags give just these keywords, with each table's names in the same order."""

        def ordered(given: Mapping[str, Any]) -> Keywords:
            return {k: list(v.items()) if isinstance(v, dict) else v for k, v in self.unusual(given).items()}

        return ordered(self.read(written)) == ordered(keywords)


def _joined(flag: Flag, earlier: Any, later: Any) -> Any:
    if isinstance(later, list):
        return [*earlier, *later]
    if twice := [name for name in later if name in earlier]:
        raise InputError(f"Two {flag.keyword} are named {twice[0]!r}.")
    return earlier | later
