"""Parameters, declared once as dataclass fields, from which every interface takes their types, limits and help."""

import contextlib
import copy
import dataclasses
import inspect
import math
import re
from numbers import Integral, Real
from typing import Any, TypeVar

_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
REQUIRED = dataclasses.MISSING  # the default of a parameter that has none

Self = TypeVar("Self", bound="Settings")


@dataclasses.dataclass(frozen=True)
class Parameter:
    """A value of type `kind` between `low` and `high`, or one of `words`, or text that matches `pattern`.

    A default of None makes it optional.
    """

    name: str
    default: Any
    help: str
    kind: type
    low: float = 0
    high: float | None = None
    words: tuple[str, ...] = ()
    pattern: re.Pattern[str] | None = None
    pattern_help: str = ""  # what the pattern allows, in words
    is_list: bool = False  # whether the text is a list with commas. A list, or a repeated option, then does as well.

    @property
    def allowed(self) -> str:
        if self.kind is bool:
            return "true or false"
        if self.pattern:
            return self.pattern_help
        choices = [repr(word) for word in self.words]
        if self.kind is not str:
            bounds = f"of at least {self.low:g}" if self.high is None else f"from {self.low:g} to {self.high:.12g}"
            choices.insert(0, f"{'a whole number' if self.kind is int else 'a number'} {bounds}")
        return " or ".join(choices)

    def check(self, value: Any) -> Any:
        """Return the value as a plain Python object, or raise ValueError saying what is allowed."""
        if self.is_list and isinstance(value, list | tuple):
            value = ",".join(map(str, value)) or None
        if (value is None and self.default is None) or (isinstance(value, str) and value in self.words):
            return value
        if self.pattern and isinstance(value, str) and self.pattern.fullmatch(value):
            return value
        if self.kind is bool and value in (True, False):
            return bool(value)
        if self.kind in (int, float) and isinstance(value, Real) and math.isfinite(value):
            whole = isinstance(value, Integral) or float(value).is_integer()
            number = int(float(value)) if self.kind is int else float(value)
            if (whole or self.kind is float) and self.low <= number and (self.high is None or number <= self.high):
                return number
        raise ValueError(f"{self.name} must be {self.allowed}, not {value!r}.")

    def parse(self, value: Any) -> Any:
        """Like `check`, for a value that may have been typed as text."""
        if isinstance(value, str):
            text = value.strip().lower()
            if text in self.words:
                value = text
            elif self.kind is bool:
                value = _TRUTH.get(text, value)
            elif text == "none" and self.default is None:
                value = None
            # A whole number written as 1.000 may mean one or a thousand, so it stays text and is refused.
            elif not (self.kind is str or (self.kind is int and re.fullmatch(r"\d+\.\d{3}", text))):
                with contextlib.suppress(ValueError):
                    value = int(text) if text.isdigit() else float(text)
        return self.check(value)


def parameter(default: Any, help: str, kind: type | None = None, **limits: Any) -> Any:
    """Declare a dataclass field as a Parameter. Its kind is the default's type unless given."""
    declared = Parameter("", default, help, kind or type(default), **limits)
    return dataclasses.field(default=default, metadata={"parameter": declared})


def parameters_of(settings: Any) -> dict[str, Parameter]:
    """Return the Parameters of a dataclass, its own before those that it inherits."""
    cls = settings if isinstance(settings, type) else type(settings)
    fields = {field.name: field.metadata.get("parameter") for field in dataclasses.fields(cls)}
    names = [name for base in cls.__mro__ for name in inspect.get_annotations(base)]
    return {name: dataclasses.replace(declared, name=name) for name in names if (declared := fields.get(name))}


class Settings:
    """The base of every dataclass of parameters. A constructor only stores them, as scikit-learn requires."""

    @property
    def values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in parameters_of(self)}

    def checked(self: Self) -> Self:
        """Return a copy with plain values, or raise ValueError."""
        checked = copy.copy(self)
        vars(checked).update({name: one.check(getattr(self, name)) for name, one in parameters_of(self).items()})
        checked._check_together()
        return checked

    def _check_together(self) -> None:
        """Raise ValueError if two parameters conflict."""


def n_jobs_parameter() -> Any:
    help = "Number of threads; 'auto' or 0 uses every core. It does not change the result."
    return parameter(1, help, low=-1, high=4096, words=("auto",))


def random_state_parameter(help: str) -> Any:
    return parameter(0, help, low=0, high=2**32 - 1)


def ties_parameter(default: str) -> Any:
    text = (
        "What to write for a read that cannot tell several taxa apart. 'stop' gives their common ancestor. 'join' "
        "names up to three, as in 's__Gadus morhua/macrocephalus', and more as in 's__Bacillus subtilis group', if "
        "together they reach the confidence."
    )
    return parameter(default, text, words=("stop", "join"))
