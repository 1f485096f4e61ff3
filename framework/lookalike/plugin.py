"""What features, models and searchers have in common: a name, and typed options."""

import dataclasses
import difflib
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeVar

from lookalike.errors import LookalikeError

Value = TypeVar("Value")

_TRUTH = {"true": True, "yes": True, "on": True, "1": True}
_TRUTH |= {"false": False, "no": False, "off": False, "0": False}


def option(
    default: Value,
    summary: str,
    *,
    low: float = -math.inf,
    high: float = math.inf,
    choices: tuple[str, ...] = (),
) -> Value:
    """Declare a plugin's option: a bool, int, float or str, or a float that may be None."""
    rules = {"summary": summary, "low": low, "high": high, "choices": choices}
    return dataclasses.field(default=default, metadata=rules)


def suggest(wrong: str, known: Iterable[str]) -> str:
    """Return ' Did you mean ...?', or nothing when no known name is close."""
    close = difflib.get_close_matches(wrong, list(known), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""


@dataclass(frozen=True)
class Plugin:
    """A frozen dataclass whose fields are its options."""

    kind: ClassVar[str]
    name: ClassVar[str]

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value, rules = getattr(self, field.name), field.metadata
            label = f"Option {field.name!r} of {self.kind} {self.name!r}"
            if rules.get("choices") and value not in rules["choices"]:
                raise LookalikeError(
                    f"{label} is one of {', '.join(rules['choices'])}; got {value!r}."
                )
            low, high = rules.get("low", -math.inf), rules.get("high", math.inf)
            if isinstance(value, int | float) and not (
                low <= value <= high and math.isfinite(value)
            ):
                raise LookalikeError(f"{label} is a number from {low:g} to {high:g}; got {value}.")

    @classmethod
    def configured(cls, options: Mapping[str, Any]) -> Self:
        """Return an instance. Options given as text are converted to their default's type."""
        defaults: dict[str, Any] = {field.name: field.default for field in dataclasses.fields(cls)}
        values = {}
        for name, value in options.items():
            if name not in defaults:
                raise LookalikeError(
                    f"The {cls.kind} {cls.name!r} has no option {name!r}.{suggest(name, defaults)}"
                    f" Its options: {', '.join(defaults) or 'none'}."
                )
            wanted = float if defaults[name] is None else type(defaults[name])
            try:
                if isinstance(value, str):
                    value = _TRUTH[value.lower()] if wanted is bool else wanted(value)
            except (KeyError, ValueError):
                raise LookalikeError(
                    f"Option {name!r} of {cls.kind} {cls.name!r} takes a value of type"
                    f" {wanted.__name__}; got {value!r}."
                ) from None
            values[name] = value
        return cls(**values)

    @property
    def spec(self) -> str:
        """The text that names this plugin and its changed options: 'whitening:ridge=0.05'."""
        changed = [
            f"{field.name}={getattr(self, field.name)}"
            for field in dataclasses.fields(self)
            if getattr(self, field.name) != field.default
        ]
        return f"{self.name}:{','.join(changed)}" if changed else self.name
