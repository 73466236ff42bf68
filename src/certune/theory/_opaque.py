"""What all traced numbers share: a function can learn their values by comparing them, and in no other way."""

from abc import ABC, abstractmethod
from typing import Any, NoReturn, Self


class Refusal(BaseException):
    """Passes through the traced function's own `except Exception`."""


def _escape(action: str) -> Any:
    def refuse(self: "Opaque", *_: object) -> NoReturn:
        self.outside(action)

    return refuse


class Opaque(ABC):
    @abstractmethod
    def outside(self, action: str) -> NoReturn:
        """End the trace, because the function does this."""

    def __repr__(self) -> str:
        return "<a traced number>"

    def __format__(self, _: str) -> str:
        return repr(self)

    def __deepcopy__(self, _: object = None) -> Self:
        return self

    __copy__ = __deepcopy__
    __float__ = __complex__ = _escape(
        "needs a float, as math.sqrt, math.exp, float() and arrays of floats do"
    )
    __int__ = __index__ = __round__ = __trunc__ = __floor__ = __ceil__ = _escape("rounds a value")
    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = __divmod__ = __rdivmod__ = _escape("uses // or %")
    __hash__ = _escape("uses a value as a key of a set, a dict or a cache")
    __reduce_ex__ = _escape("pickles a value")
