"""Fetches the file of one of D4RL's names."""

import hashlib
import itertools
import tomllib
from pathlib import Path
from typing import IO

from batch_rl.data.importers import d4rl_names, minari_datasets
from batch_rl.util import console, folders, safe_files
from batch_rl.util.errors import BatchRLError, did_you_mean

ORIGINAL_HOST = "http://rail.eecs.berkeley.edu/datasets/offline_rl"
_MIRROR_ADVICE = (
    "D4RL's own host is often down. Many use a third party's mirror, the Hugging Face dataset "
    "imone/D4RL. If you trust it, pass "
    "--source=https://huggingface.co/datasets/imone/D4RL/resolve/main"
)
SHA256 = tomllib.loads(Path(__file__).with_name("d4rl_checksums.toml").read_text())
_BLOCK_BYTES = 1 << 20


def fetch(name: str, source: str | None, output_dir: Path | None) -> Path:
    """Gives the path of the whole file. One that is already there is not fetched again.

    Args:
        name: Such as 'hopper-medium-v2'.
        source: A folder or fsspec URL that has the file, either at its top or in the sub-folder
            where D4RL's host has it. None is that host.
        output_dir: None is where `continuous` looks.
    """
    _check_name(name)
    if source is not None and not source.strip():
        raise BatchRLError("`source` is empty. Name a folder or a URL.")
    path = (output_dir or d4rl_names.folder()) / d4rl_names.FILE_NAMES[name]
    if is_genuine(path, name):
        console.note(f"{path} is already there.")
        return path

    path.parent.mkdir(parents=True, exist_ok=True)
    lock_path = path.with_name(f".{path.name}.lock")
    with safe_files.lock(lock_path, wait=True):
        try:
            if not is_genuine(path, name):  # Another process may have fetched it meanwhile.
                _write(path, name, ORIGINAL_HOST if source is None else source)
        finally:
            lock_path.unlink(missing_ok=True)
    return path


def _check_name(name: str) -> None:
    if name in d4rl_names.FILE_NAMES:
        return
    d4rl_names.refuse_kitchen(name)
    if "/" in name and (advice := minari_datasets.download_advice(name)):
        raise BatchRLError(f"{name} is none of D4RL's names.{advice}")
    hint = did_you_mean(name, d4rl_names.FILE_NAMES) or " A name is like hopper-medium-v2."
    raise BatchRLError(f"Unknown D4RL dataset {name!r}.{hint}")


def _write(path: Path, name: str, source: str) -> None:
    with safe_files.atomic_write(path) as file:
        try:
            _copy(_folder_with(name, folders.at(source)), name, file)
        except (BatchRLError, FileNotFoundError, PermissionError) as error:
            cause = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) else error
            raise BatchRLError(f"{str(cause).rstrip('.')}. {_MIRROR_ADVICE}") from error
        if path.exists():
            _set_aside(path)


def _folder_with(name: str, source: folders.Folder) -> folders.Folder:
    on_host = d4rl_names.PATHS_ON_HOST[name]
    for folder in (source / on_host.parent.name, source):
        if folder.has(on_host.name):
            return folder
    raise BatchRLError(f"{source} has neither {on_host} nor {on_host.name}.")


def _copy(folder: folders.Folder, name: str, file: IO[bytes]) -> None:
    file_name, digest = d4rl_names.FILE_NAMES[name], hashlib.sha256()
    console.note(f"Fetching {folder}/{file_name}")
    with (
        folder.open(file_name) as stream,
        console.progress("Fetching", folder.size(file_name) or 0, "bytes") as advance,
    ):
        while block := stream.read(_BLOCK_BYTES):
            digest.update(block)
            advance(file.write(block))
    found = digest.hexdigest()
    if found != SHA256[name]:
        raise BatchRLError(
            f"{folder}/{file_name} is not the D4RL file of {name}: its SHA-256 is {found}, not "
            f"{SHA256[name]}."
        )


def is_genuine(path: Path, name: str) -> bool:
    return path.is_file() and safe_files.sha256(path) == SHA256[name]


def _set_aside(path: Path) -> None:
    """It may be a download that broke off, or somebody's own work under that name."""
    names = (path.with_name(f"{path.name}.old{number}") for number in itertools.count(1))
    kept = path.rename(next(name for name in names if not name.exists()))
    console.warn(f"the file that was at {path} is damaged or holds other data. It is now {kept}.")
