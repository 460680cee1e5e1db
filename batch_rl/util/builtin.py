"""What `builtin:Pong` names: a dataset, or an agent, that ships with the package."""

import os
from pathlib import Path

from batch_rl.util.errors import BatchRLError

PREFIX = "builtin:"
FOLDER = Path(__file__).parents[1] / "builtin"


def is_named(location: str | os.PathLike[str]) -> bool:
    return os.fspath(location).startswith(PREFIX)


def datasets() -> dict[str, Path]:
    """The tapes, by game."""
    return {path.stem: path for path in sorted(FOLDER.glob("*.tape"))}


def dataset(location: str | os.PathLike[str]) -> Path:
    return _find(location, datasets(), "dataset")


def agent(location: str | os.PathLike[str]) -> Path:
    """The folder of its weights."""
    found = {path.parent.name: path.parent for path in sorted(FOLDER.glob("*/run.json"))}
    return _find(location, found, "agent")


def _find(location: str | os.PathLike[str], by_game: dict[str, Path], what: str) -> Path:
    name = os.fspath(location).removeprefix(PREFIX)
    for game, path in by_game.items():
        if game.lower() == name.lower():
            return path
    known = ", ".join(PREFIX + game for game in by_game)
    raise BatchRLError(f"There is no {what} {PREFIX}{name}. The built-in ones: {known}.")
