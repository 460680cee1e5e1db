"""Settings: dataclasses that gin fills in, and that check their own values.

They import no tensor library until they build something, so a mistake is reported at once.
"""

import dataclasses
import enum
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, TypeVar

import gin

from batch_rl._errors import BatchRLError

_Class = TypeVar("_Class", bound=type["Settings"])
REGISTERED: dict[str, type["Settings"]] = {}  # By full gin name.


class Role(enum.Enum):
    """Follows a field's kind in `Annotated`. A field without one is part of a run's identity."""

    MAY_CHANGE = enum.auto()  # When a run resumes.
    NO_EFFECT = enum.auto()  # Accepted because the original's gin files bind it.


class Settings:
    """A dataclass whose every field is `Annotated[type, kind]` or `Annotated[type, kind, role]`."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    _gin_name: ClassVar[str]
    _aliases: ClassVar[dict[str, str]] = {}

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            kind, value = _annotations(field)[0], getattr(self, field.name)
            if not kind.accepts(value):
                raise BatchRLError(
                    f"{self._gin_name}.{field.name} must be {kind.description}, not {value!r}."
                )
            setattr(self, field.name, kind.normalize(value))


def configurable(name: str, shown_parts: int = 0) -> Callable[[_Class], _Class]:
    """Registers settings with gin. Messages show the name's last `shown_parts`, or all of it."""

    def register(settings_class: _Class) -> _Class:
        settings_class._gin_name = ".".join(name.split(".")[-shown_parts:])
        module, _, last_part = name.rpartition(".")
        module = module or settings_class.__module__
        REGISTERED[f"{module}.{last_part}"] = settings_class
        gin.configurable(last_part, module=module)(settings_class)
        return settings_class

    return register


class Binding(NamedTuple):
    name: str  # 'FixedReplayQuantileAgent.gamma'
    value: Any  # Nested settings appear as their reference, '@ConvTorso()'.
    default: Any
    role: Role | None

    def __str__(self) -> str:
        is_reference = isinstance(self.value, str) and self.value.startswith("@")
        return f"{self.name} = {self.value if is_reference else repr(self.value)}"


def bindings(*all_settings: Settings) -> Iterator[Binding]:
    """Every value in force, defaults and nested settings included."""
    for settings in all_settings:
        nested = []
        for field in dataclasses.fields(settings):
            value = getattr(settings, field.name)
            if isinstance(value, Settings):
                nested.append(value)
                value = f"@{value._gin_name}()"
            role = next(iter(_annotations(field)[1:]), None)
            yield Binding(f"{settings._gin_name}.{field.name}", value, field.default, role)
        yield from bindings(*nested)


def as_gin_file(in_force: Sequence[Binding]) -> str:
    groups = itertools.groupby(in_force, key=lambda binding: binding.name.rpartition(".")[0])
    return "\n".join("".join(f"{binding}\n" for binding in group) for _, group in groups)


def _annotations(field: dataclasses.Field[Any]) -> tuple[Any, ...]:
    return tuple(field.type.__metadata__)  # type: ignore[union-attr]
