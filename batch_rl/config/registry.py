"""Registers settings with gin, and lists the values that are in force."""

import dataclasses
import inspect
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import gin

from batch_rl.util.settings import Role, Settings, name_of, role_of

_Class = TypeVar("_Class", bound=type[Settings])
REGISTERED: list[type[Settings]] = []


def configurable(full_name: str, gin_name: str | None = None) -> Callable[[_Class], _Class]:
    """Registers a class of settings with gin.

    Args:
        full_name: gin accepts any ending of it. Its module need not be where the class is defined.
        gin_name: the ending that messages and records use. By default, the last part.
    """
    module, _, last_part = full_name.rpartition(".")

    def register(settings_class: _Class) -> _Class:
        settings_class.gin_name = gin_name or last_part
        REGISTERED.append(settings_class)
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
            if role_of(field) is Role.CALLBACK:  # It may be any object, also a dataclass.
                value = None
            elif parts := list(filter(dataclasses.is_dataclass, items)):
                nested += parts
                text = ", ".join(f"@{name_of(type(part))}()" for part in parts)
                value = _Reference(f"[{text}]" if isinstance(value, tuple) else text)
            elif inspect.isfunction(value):
                value = _Reference(f"@{value.__name__}")
            name = f"{name_of(type(settings))}.{field.name}"
            yield Binding(name, value, field.default, role_of(field))
        yield from bindings(*nested)


def defaults(settings_class: type[Settings]) -> Iterator[Binding]:
    for field in dataclasses.fields(settings_class):
        name = f"{settings_class.gin_name}.{field.name}"
        yield Binding(name, field.default, field.default, role_of(field))


def as_gin_file(in_force: Sequence[Binding]) -> str:
    groups = itertools.groupby(in_force, key=lambda binding: binding.name.rpartition(".")[0])
    return "\n".join("".join(f"{binding}\n" for binding in group) for _, group in groups)
