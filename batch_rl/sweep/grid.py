"""The jobs that a sweep file stands for."""

import dataclasses
import itertools
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from batch_rl.envs import atari
from batch_rl.sweep import sweep_file
from batch_rl.sweep.sweep_file import Method, SweepFile
from batch_rl.util import folders
from batch_rl.util.errors import BatchRLError, did_you_mean

_MAX_JOBS = 10_000
_MAX_NAME = 200  # File systems take 255 bytes.
_GAME = "atari_lib.create_atari_environment.game_name"
_ENVIRONMENT = "gym_lib.create_gym_environment.environment_name"
_AXES = ("games", "datasets", "data_runs", "seeds")


class Config(NamedTuple):
    """What the jobs that differ only in seed and data run share."""

    gin_files: tuple[str, ...]
    gin_bindings: tuple[str, ...]
    agent_name: str | None
    command: str = "train"

    @property
    def flags(self) -> list[str]:
        return [
            *(f"--gin_files={file}" for file in self.gin_files),
            *(f"--gin_bindings={binding}" for binding in self.gin_bindings),
            *([f"--agent_name={self.agent_name}"] if self.agent_name else []),
        ]


@dataclasses.dataclass(frozen=True)
class Cell:
    name: str  # Its folder, within the sweep's.
    config: Config
    seed: int
    data: tuple[str, ...]  # Its data's folders, within `data_dir`. '' is that folder itself.
    variant: str  # Empty if the file has none.
    bound: dict[str, str]  # The value of each axis of bindings.
    game: str | None = None  # If the games are an axis. For `other_games`, the one left out.
    replicate: tuple[Any, ...] = ()  # Its dataset, data run and seed.
    init_from: str | None = None  # The name of the cell whose weights it starts from.
    is_reported: bool = True


@dataclasses.dataclass(frozen=True)
class Grid:
    file: SweepFile
    cells: list[Cell]
    recordings: dict[str, Cell]  # By a folder of `Cell.data`: the online runs that make it.


def read(location: folders.Location, gin_bindings: Sequence[str] = ()) -> Grid:
    """Reads a sweep file of the user's, or else the shipped one of that name.

    `gin_bindings` apply to every job that trains, after the file's own.
    """
    path = sweep_file.locate(folders.local_path(location, "The sweep file"))
    try:
        file = sweep_file.read(path)
        cells = _cells(file, path.parent)
        recordings = _recordings(file, file.record, path.parent) if file.record else {}
        axes = [set(cell.bound) for cell in cells if cell.is_reported]
        if file.report_by and not all(file.report_by in own for own in axes):
            hint = did_you_mean(file.report_by, set.intersection(*axes))
            raise BatchRLError(
                f"report_by names {file.report_by}, which not every job binds.{hint}"
            )
    except BatchRLError as error:
        raise BatchRLError(f"{path}: {error.message}") from None
    return Grid(file, [_with(gin_bindings, cell) for cell in cells], recordings)


def folder_name(text: str) -> str:
    return re.sub(r"[^\w.,=+-]+", "_", text.replace("'", "")).strip("._")[:_MAX_NAME]


def _with(bindings: Sequence[str], cell: Cell) -> Cell:
    """Refuses to bind what an axis does, which would make its jobs the same under other names."""
    axes = {name.rpartition(".")[2] for name in cell.bound}
    axes |= {name.rpartition(".")[2] for name in (_GAME, _ENVIRONMENT) if cell.game}
    for binding in bindings:
        name = binding.partition("=")[0].strip()
        if name.rpartition(".")[2] in axes:
            raise BatchRLError(f"`gin_bindings` binds {name}, which is an axis of the sweep.")
    config = cell.config._replace(gin_bindings=(*cell.config.gin_bindings, *bindings))
    return dataclasses.replace(cell, config=config)


def _recordings(file: SweepFile, method: Method, folder: Path) -> dict[str, Cell]:
    """One for each game and data run. The data run's number is its seed."""
    if file.command != "train" or file.datasets or not (file.games and file.data_runs):
        raise BatchRLError("[record] needs games and data_runs, with no datasets or command.")
    files, recordings = _beside(folder, method.gin_files), dict[str, Cell]()
    for game in file.games:
        bindings = (*method.gin_bindings, _binding_of(game))
        config = Config(files, bindings, method.agent_name, "record")
        for run in file.data_runs:
            data = f"{game}/{run}"
            recordings[data] = Cell(data, config, run, (data,), variant="", bound={})
    return recordings


def _beside(folder: Path, gin_files: Sequence[str]) -> tuple[str, ...]:
    """A gin file is first sought beside the sweep file."""
    return tuple(str((folder / f).absolute()) if (folder / f).is_file() else f for f in gin_files)


def _binding_of(game: str) -> str:
    return f"{_GAME if atari.find_game(game) else _ENVIRONMENT} = {game!r}"


def _cells(file: SweepFile, folder: Path) -> list[Cell]:
    cells: list[Cell] = []
    every_axis = set[str]()
    for name, variant in (file.variants or {"": sweep_file.Variant()}).items():
        axes = _binding_axes(file.bindings) | _binding_axes(variant.bindings)
        axes |= {axis: getattr(file, axis) for axis in _AXES if getattr(file, axis)}
        every_axis |= axes.keys()
        if variant.train_on != "one_game":
            _check_several_games(name, variant, file)
        if variant.train_on == "all_games":
            del axes["games"]
        for bound in (binding.partition("=")[0].strip() for binding in variant.gin_bindings):
            if bound in axes:
                raise BatchRLError(f"variants.{name} binds {bound}, which an axis would override.")
        config = Config(
            # A variant's file chooses the agent, and the shared ones are laid over it.
            _beside(folder, [*variant.gin_files, *file.gin_files]),
            (*file.gin_bindings, *variant.gin_bindings),
            variant.agent_name or file.agent_name,
            file.command,
        )
        if config.command == "continuous" and file.data_runs:
            raise BatchRLError("a continuous sweep has no data_runs. Use datasets.")
        points = _points(axes, file.zip, room=_MAX_JOBS - len(cells))
        cells += (_cell(name, config, point, variant.train_on, file.games) for point in points)
    for axis in sorted({axis for group in file.zip for axis in group} - every_axis):
        raise BatchRLError(
            f"zip names {axis}, which is not an axis.{did_you_mean(axis, every_axis)}"
        )
    names = set()
    for cell in cells:
        if cell.name.lower() in names:
            raise BatchRLError(f"two jobs would share the folder {cell.name}. Is a value repeated?")
        names.add(cell.name.lower())
    return [_with_its_source(cell, cells, file) for cell in cells]


def _check_several_games(name: str, variant: sweep_file.Variant, file: SweepFile) -> None:
    are_atari = len(file.games) > 1 and all(map(atari.find_game, file.games))
    if not are_atari or file.datasets or any("games" in group for group in file.zip):
        raise BatchRLError(
            f"variants.{name} has train_on = {variant.train_on!r}, which needs several Atari "
            "games, in no zip, and no datasets."
        )


def _with_its_source(cell: Cell, cells: Sequence[Cell], file: SweepFile) -> Cell:
    """A job of a variant with `init_from` starts from that variant's job of its game and seed."""
    name = file.variants[cell.variant].init_from if cell.variant in file.variants else None
    if name is None:
        return cell
    if name not in file.variants or file.variants[name].init_from:
        raise BatchRLError(
            f"variants.{cell.variant}.init_from must name a variant that has no init_from itself."
            + did_you_mean(name, file.variants.keys() - {name})
        )
    found = [
        other
        for other in cells
        if (other.variant, other.replicate) == (name, cell.replicate)
        and other.game in (None, cell.game)
    ]
    if len(found) > 1:
        found = [other for other in found if other.bound.items() <= cell.bound.items()]
    if len(found) != 1:
        raise BatchRLError(f"{cell.name} has no single job of {name} to start from.")
    return dataclasses.replace(cell, init_from=found[0].name)


def _points(
    axes: dict[str, list[Any]], zipped: Sequence[list[Any]], room: int
) -> Iterator[dict[str, Any]]:
    """Zipped axes advance together. The last axis, the seeds, changes fastest."""
    groups: dict[int | str, list[str]] = {}
    for axis in axes:
        holders = [i for i, group in enumerate(zipped) if axis in group]
        if len(holders) > 1:
            raise BatchRLError(f"zip names {axis} twice. Put all that go together in one list.")
        groups.setdefault(holders[0] if holders else axis, []).append(axis)
    steps = []
    for group in groups.values():
        if len({len(axes[axis]) for axis in group}) > 1:
            lengths = " and ".join(f"{axis} has {len(axes[axis])}" for axis in group)
            raise BatchRLError(f"zipped axes need equally many values, but {lengths}.")
        steps.append([{axis: axes[axis][i] for axis in group} for i in range(len(axes[group[0]]))])
    if math.prod(map(len, steps)) > room:
        raise BatchRLError(f"the grid has more than {_MAX_JOBS:,} jobs.")
    for choice in itertools.product(*steps):
        yield {axis: value for step in choice for axis, value in step.items()}


def _cell(
    variant: str, config: Config, point: dict[str, Any], train_on: str, games: Sequence[str]
) -> Cell:
    game, dataset, data_run, seed = (point.get(axis) for axis in _AXES)
    bound = {name: value for name, value in point.items() if name not in _AXES}
    bindings = [f"{name} = {value}" for name, value in bound.items()]
    # A continuous game names no folder: a D4RL name has its own file.
    places = [dataset or (game if config.command == "train" else None)]
    if train_on != "one_game":
        places = [other for other in games if other != game]
        bindings.append(f"{_GAME}s = {places}")
    elif game:
        bindings.append(_binding_of(game))
    parts = [
        variant,
        ",".join(f"{name.rpartition('.')[2]}={value}" for name, value in sorted(bound.items())),
        f"without_{game}" if train_on == "other_games" else game or "",
        dataset or "",
        ("" if data_run is None else f"data_{data_run}_") + f"seed_{seed or 0}",
    ]
    return Cell(
        name="/".join(filter(None, map(folder_name, parts))),
        config=config._replace(gin_bindings=(*config.gin_bindings, *bindings)),
        seed=seed or 0,
        data=tuple(
            "/".join(str(part) for part in (place, data_run) if part is not None)
            for place in places
        ),
        variant=variant,
        bound=bound,
        game=game,
        replicate=(dataset, data_run, seed),
        is_reported=train_on != "other_games",
    )


def _binding_axes(table: dict[str, Any], prefix: str = "") -> dict[str, list[Any]]:
    axes: dict[str, list[Any]] = {}
    for key, values in table.items():
        name = prefix + key
        if isinstance(values, dict):
            axes |= _binding_axes(values, f"{name}.")
        elif re.fullmatch(r"[\w/]+(\.\w+)+", name):
            if not (isinstance(values, list) and values):
                raise BatchRLError(f"{name} must be a list, in [brackets], not {values!r}.")
            axes[name] = list(map(_as_gin, values))
        else:
            raise BatchRLError(
                f"bindings has {name!r}, which is not of the form Name.setting. In TOML, the keys "
                "of the whole file come before any [table]."
            )
    return axes


def _as_gin(value: Any) -> str:
    """TOML has neither None nor references, so those are written as text."""
    if isinstance(value, list):
        return f"[{', '.join(map(_as_gin, value))}]"
    is_bare = isinstance(value, str) and re.fullmatch(r"None|@[\w./]+(\(\))?", value)
    return str(value) if is_bare else repr(value)
