"""Tells what a user has named, and reads it."""

import glob
import os
from pathlib import Path

from batch_rl.data.importers import (
    array_files,
    d4rl_files,
    d4rl_names,
    minari_datasets,
    rllib_files,
)
from batch_rl.data.importers.table import Table
from batch_rl.util import folders
from batch_rl.util.errors import BatchRLError


def read(location: folders.Location, time_limit: int | None = None) -> Table:
    """`time_limit` is in steps. None has it guessed where the file does not say, and 0 is none."""
    path = folders.local_path(location, "--dataset")
    if dataset := minari_datasets.find(path):
        return minari_datasets.read_table(dataset)
    if path.suffix.lower() in d4rl_files.SUFFIXES and path.is_file():
        with array_files.naming(path):
            return d4rl_files.read(path, time_limit)
    if files := rllib_paths(path):
        return rllib_files.read(files, time_limit)
    if not path.exists() and str(path) in d4rl_names.FILE_NAMES:
        raise BatchRLError(
            f"{path} is a D4RL name, which `batch-rl continuous` takes as --env_name. Its file is "
            f"{d4rl_names.folder() / d4rl_names.FILE_NAMES[str(path)]}, which "
            f"`batch-rl download --dataset={path}` fetches."
        )
    if not path.exists():
        raise BatchRLError(
            f"{path} is no file, folder or Minari dataset, and matches no JSON file."
            + minari_datasets.download_advice(path)
        )
    raise BatchRLError(
        f"{path} is not a dataset. Name a D4RL .hdf5 file, a Minari dataset, or RLlib's .json or "
        ".zip files: one, their folder or a glob."
    )


def is_one(location: folders.Location) -> bool:
    """Whether `read` is for it, and not the reader of shards."""
    if "://" in os.fspath(location):
        return False
    path = Path(os.path.expanduser(location))
    is_d4rl = path.suffix.lower() in d4rl_files.SUFFIXES and path.is_file()
    return is_d4rl or bool(minari_datasets.find(path) or rllib_paths(path))


def rllib_paths(path: Path) -> list[Path]:
    if path.is_dir():
        found = list(path.iterdir())
        # Shards and runs have JSON files of their own.
        if any(
            each.name in ("run.json", "manifest.json")
            or "replay_logs" in each.name
            or "_ckpt." in each.name
            for each in found
        ):
            return []
    else:
        found = [path] if path.exists() else list(map(Path, glob.glob(str(path), recursive=True)))
    wanted = (each for each in found if each.suffix.lower() in rllib_files.SUFFIXES)
    visible = (each for each in wanted if each.is_file() and (each == path or each.name[0] != "."))
    return sorted(visible, key=array_files.in_counting_order)


def address(location: folders.Location) -> str:
    """The same from any working folder. A Minari ID is already."""
    path = Path(os.path.expanduser(location))
    return str(path) if not path.exists() and minari_datasets.find(path) else os.path.abspath(path)
