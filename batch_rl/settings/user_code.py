"""Users' own heads and penalties: how their files are found, checked and recorded."""

import contextlib
import dataclasses
import importlib
import math
import sys
import tokenize
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from batch_rl._errors import BatchRLError
from batch_rl.settings.kinds import Kind


@contextlib.contextmanager
def importable(folders: Iterable[Path]) -> Iterator[None]:
    """After the installed packages, which a stray file must not hide."""
    added = [path for folder in folders if (path := str(folder.resolve())) not in sys.path]
    sys.path.extend(added)
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.path[:] = [path for path in sys.path if path not in added]


def modules(parts: Iterable[Any]) -> list[str]:
    """Those that define the parts' classes and their bases, but for ours and Python's."""
    names = {base.__module__ for part in parts for base in type(part).__mro__}
    known = {"batch_rl", *sys.stdlib_module_names}
    return sorted(name for name in names if name.partition(".")[0] not in known)


def source(module: str) -> str | None:
    """As text, so that line ends make no difference. A notebook has none."""
    path = getattr(sys.modules.get(module), "__file__", None)
    if not (path and Path(path).is_file()):
        return None
    with tokenize.open(path) as file:
        return file.read()


def _is_instance(value: Any, base: str) -> bool:
    # Whoever has made one has imported this, and nobody else should wait for the tensor library.
    return isinstance(value, getattr(sys.modules.get("batch_rl.extensions"), base, ()))


def _checked(part: Any) -> Any:
    """The fields are the part's identity: they are recorded, compared and hashed."""
    name = type(part).__name__
    if "__dataclass_fields__" not in vars(type(part)):
        raise BatchRLError(f"{name} needs the decorator @dataclasses.dataclass(frozen=True).")
    fields = (field.name for field in dataclasses.fields(part) if field.init)
    return dataclasses.replace(part, **{f: _plain(getattr(part, f), f"{name}.{f}") for f in fields})


def _plain(value: Any, name: str) -> Any:
    if isinstance(value, list | tuple):
        return tuple(_plain(item, name) for item in value)
    is_finite = isinstance(value, float) and math.isfinite(value)
    if not (is_finite or isinstance(value, int | str | None)):
        raise BatchRLError(
            f"{name} must be a finite number, text, None or a list of those, not {value!r}."
        )
    return float(value) if is_finite else value


def _checked_penalty(penalty: Any) -> Any:
    if not isinstance(penalty.weight, int | float):
        name = type(penalty).__name__
        raise BatchRLError(f"{name}.weight must be a number, not {penalty.weight!r}.")
    return _checked(penalty)


HEAD = Kind(
    "an instance of batch_rl.extensions.Head, such as @MyHead()",
    lambda value: _is_instance(value, "Head"),
    _checked,
)
PENALTIES = Kind(
    "a list of instances of batch_rl.extensions.Penalty, such as [@MyPenalty()]",
    lambda value: (
        isinstance(value, list | tuple) and all(_is_instance(item, "Penalty") for item in value)
    ),
    lambda value: tuple(map(_checked_penalty, value)),
)
