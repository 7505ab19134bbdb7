"""Frozen groups of settings that check themselves. Commands make their flags from these."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from snp_tf.support.errors import UserError

LARGEST_INTEGER = 2**31 - 1


def setting[T](
    default: T,
    description: str,
    low: float = 1,
    high: float = LARGEST_INTEGER,
    choices: Iterable[T] = (),
) -> T:
    """Declares a field. A number must lie in [low, high], and text among any `choices`."""
    rules = {"description": description, "low": low, "high": high, "choices": tuple(choices)}
    return dataclasses.field(default=default, metadata=rules)


def check_value(value: Any, fields: Sequence[dataclasses.Field]) -> None:
    """Refuses a value that none of these fields, which share a name, would take."""
    kind, rules = type(fields[0].default), [field.metadata for field in fields]
    choices = dict.fromkeys(choice for rule in rules for choice in rule["choices"])
    low, high = min(rule["low"] for rule in rules), max(rule["high"] for rule in rules)
    if type(value) is not kind and (kind, type(value)) != (float, int):
        expected = f"of type {kind.__name__}"
    elif all(rule["choices"] for rule in rules) and value not in choices:
        expected = "one of " + ", ".join(choices)
    elif kind in (int, float) and not low <= value <= high:
        expected = f"between {low} and {high}"
    else:
        return
    raise UserError(f"{fields[0].name} must be {expected}, not {value!r}.")


@dataclasses.dataclass(frozen=True)
class Settings:
    """Base of dataclasses whose fields are all declared with `setting`."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            check_value(getattr(self, field.name), [field])

    @classmethod
    def pick(cls, values: Mapping[str, Any]) -> Self:
        """Builds the group from those of `values` that belong to it."""
        names = {field.name for field in dataclasses.fields(cls)}
        return cls(**{name: value for name, value in values.items() if name in names})


def describe_changes(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> str:
    """Such as "views=8 (not 20)", for the first few stored values that `wanted` contradicts."""
    names = [name for name in stored if wanted.get(name, stored[name]) != stored[name]]
    listed = ", ".join(f"{name}={stored[name]} (not {wanted[name]})" for name in names[:3])
    return listed + (f" and {len(names) - 3} more" if len(names) > 3 else "")
