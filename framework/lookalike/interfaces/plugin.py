"""What all kinds of plugin have in common: a name, and typed options."""

import dataclasses
import difflib
import math
import numbers
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self, TypeVar

from lookalike.core.errors import LookalikeError

Value = TypeVar("Value")

_TRUTH = {"true": True, "yes": True, "on": True, "1": True}
_TRUTH |= {"false": False, "no": False, "off": False, "0": False}
_ACCEPTED: dict[type, Any] = {bool: bool, int: numbers.Integral, float: numbers.Real, str: str}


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
        if flaw := flaw_in(type(self)):
            raise LookalikeError(flaw)
        for field in dataclasses.fields(self):
            object.__setattr__(self, field.name, self._checked(field, getattr(self, field.name)))

    @classmethod
    def configured(cls, options: Mapping[str, Any]) -> Self:
        """Return an instance. Options given as text are converted to their default's type."""
        fields = {field.name.lower(): field for field in dataclasses.fields(cls)}
        values = {}
        for name, value in options.items():
            if (field := fields.get(name.lower())) is None:
                raise LookalikeError(
                    f"The {cls.kind} {cls.name!r} has no option {name!r}.{suggest(name, fields)}"
                    f" Its options: {', '.join(fields) or 'none'}."
                )
            values[field.name] = _parsed(field, value) if isinstance(value, str) else value
        return cls(**values)

    def _checked(self, field: "dataclasses.Field[Any]", value: Any) -> Any:
        """Return an option's value as a plain Python one, which an index can record."""
        if value is None and field.default is None:
            return None
        label = f"Option {field.name!r} of {self.kind} {self.name!r}"
        wanted, rules = _type_of(field), field.metadata
        if not isinstance(value, _ACCEPTED[wanted]) or isinstance(value, bool) != (wanted is bool):
            raise LookalikeError(
                f"{label} takes a value of type {wanted.__name__}; got {shown(value)}."
            )
        if rules.get("choices") and value not in rules["choices"]:
            raise LookalikeError(f"{label} is {allowed(field)}; got {value!r}.")
        low, high = rules.get("low", -math.inf), rules.get("high", math.inf)
        if wanted in (int, float) and not (low <= value <= high and abs(value) < math.inf):
            raise LookalikeError(f"{label} is {allowed(field) or 'finite'}; got {shown(value)}.")
        return wanted(value)

    @property
    def spec(self) -> str:
        """The text that names this plugin and its changed options: 'whitening:ridge=0.05'."""
        changed = [
            f"{field.name}={getattr(self, field.name)}"
            for field in dataclasses.fields(self)
            if getattr(self, field.name) != field.default
        ]
        return f"{self.name}:{','.join(changed)}" if changed else self.name


def flaw_in(plugin: object) -> str | None:
    """Return a line on why this cannot serve as a plugin's class, or None if it can."""
    if not (isinstance(plugin, type) and issubclass(plugin, Plugin) and hasattr(plugin, "kind")):
        return f"Expected a subclass of Feature, Model or another kind; got {shown(plugin)}."
    label, name = f"The class {plugin.__name__}", getattr(plugin, "name", None)
    if not (isinstance(name, str) and re.fullmatch(r"\w[\w.-]*", name)):
        return f"{label} needs a `name` of letters, digits and hyphens; got {shown(name)}."
    if missing := getattr(plugin, "__abstractmethods__", ()):
        return f"{label} must define {' and '.join(sorted(missing))}."
    members = (member for base in plugin.__mro__ for member in vars(base).values())
    if any(isinstance(member, dataclasses.Field) for member in members):
        return f"{label} has options, so it needs the decorator @dataclass(frozen=True)."
    for field in dataclasses.fields(plugin):
        if _type_of(field) not in _ACCEPTED:
            return f"{label} needs a bool, int, float or str as the default of {field.name!r}."
    return None


def allowed(field: "dataclasses.Field[Any]") -> str:
    """Return an option's choices or range in words, or nothing if it has neither."""
    if choices := field.metadata.get("choices"):
        return f"one of {', '.join(choices)}"
    low, high = field.metadata.get("low", -math.inf), field.metadata.get("high", math.inf)
    if high == math.inf:
        return "" if low == -math.inf else f"a number from {low:g} up"
    return f"a number up to {high:g}" if low == -math.inf else f"a number from {low:g} to {high:g}"


def shown(value: object) -> str:
    """Return any value as part of a one-line message."""
    return " ".join(repr(value)[:200].split())


def _type_of(field: "dataclasses.Field[Any]") -> type:
    return float if field.default is None or field.type in (float, "float") else type(field.default)


def _parsed(field: "dataclasses.Field[Any]", text: str) -> Any:
    """Return the value that text stands for, or else the text, for the type check to refuse."""
    if field.default is None and text.lower() == "none":
        return None
    wanted = _type_of(field)
    try:
        return _TRUTH[text.lower()] if wanted is bool else wanted(text)
    except (KeyError, ValueError):
        return text
