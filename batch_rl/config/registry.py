"""Settings: dataclasses that gin fills in, and that check their own values.

They import no tensor library until they build something, so a mistake is reported at once.
"""

import dataclasses
import enum
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, TypeVar

import gin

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
    _other_names: ClassVar[tuple[str, ...]] = ()  # Under which gin files may bind it.
    _command: ClassVar[str | None] = None  # The only subcommand that has a use for it.
    _is_idle: ClassVar[bool] = False  # Registered only so that old gin files can bind it.

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            kind, value = _annotations(field)[0], getattr(self, field.name)
            setattr(self, field.name, kind.check(f"{self._gin_name}.{field.name}", value))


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


class _Reference(str):
    """Gin's text for what it builds, such as '@ConvTorso()'."""

    def __repr__(self) -> str:
        return str(self)


class Binding(NamedTuple):
    name: str  # 'FixedReplayQuantileAgent.gamma'
    value: Any  # Nested settings appear as their reference.
    default: Any
    role: Role | None

    def __str__(self) -> str:
        return f"{self.name} = {self.value!r}"


def bindings(*all_settings: Any) -> Iterator[Binding]:
    """Every value in force, with defaults, nested settings, and users' heads and penalties."""
    for settings in all_settings:
        nested = []
        for field in dataclasses.fields(settings):
            value = getattr(settings, field.name)
            items = value if isinstance(value, tuple) else [value]
            if parts := list(filter(dataclasses.is_dataclass, items)):
                nested += parts
                text = ", ".join(f"@{_name_of(part)}()" for part in parts)
                value = _Reference(f"[{text}]" if items is value else text)
            role = _role(field) if isinstance(settings, Settings) else None
            yield Binding(f"{_name_of(settings)}.{field.name}", value, field.default, role)
        yield from bindings(*nested)


def defaults(settings_class: type[Settings]) -> Iterator[Binding]:
    for field in dataclasses.fields(settings_class):
        name = f"{settings_class._gin_name}.{field.name}"
        yield Binding(name, field.default, field.default, _role(field))


def _role(field: dataclasses.Field[Any]) -> Role | None:
    return next(iter(_annotations(field)[1:]), None)


def _name_of(settings: object) -> str:
    return getattr(settings, "_gin_name", type(settings).__name__)


def as_gin_file(in_force: Sequence[Binding]) -> str:
    groups = itertools.groupby(in_force, key=lambda binding: binding.name.rpartition(".")[0])
    return "\n".join("".join(f"{binding}\n" for binding in group) for _, group in groups)


def _annotations(field: dataclasses.Field[Any]) -> tuple[Any, ...]:
    return tuple(field.type.__metadata__)  # type: ignore[union-attr]
