"""RLlib's JSON lines, plain or zipped. A line is a batch of steps, perhaps of several episodes."""

import base64
import io
import itertools
import json
import pickle
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import lz4.frame
import numpy as np

from batch_rl.data.importers import array_files, table
from batch_rl.data.importers.table import Table
from batch_rl.util import plain_pickles
from batch_rl.util.errors import BatchRLError

SUFFIXES = (".json", ".jsonl", ".zip")
_LONGEST_LINE = 1 << 28
_MOST_UNPACKED_BYTES = 1 << 28
_REQUIRED = {
    "observations": "obs",
    "next_observations": "new_obs",
    "actions": "actions",
    "rewards": "rewards",
}
_OPTIONAL = {
    "terminals": "terminateds",
    "timeouts": "truncateds",
    "dones": "dones",
    "log_probabilities": "action_logp",
}


def read(paths: Sequence[Path], time_limit: int | None) -> Table:
    batches: list[dict[str, np.ndarray]] = []
    episodes, num_bytes = _Episodes(), 0
    for name, file in _files(paths):
        for number in itertools.count(1):
            with array_files.naming(f"{name}, line {number}"), array_files.reporting_damage():
                if not (line := file.readline(_LONGEST_LINE)):
                    break
                if len(line) == _LONGEST_LINE:
                    raise BatchRLError(f"It is over {_LONGEST_LINE >> 20} MB.")
                if text := line.decode("utf-8-sig").strip():
                    batch, ids = _batch(text)
                    _check_alike(batches[0] if batches else batch, batch)
                    batches.append(batch | {"episode": episodes.numbers(name, ids, batch)})
                    num_bytes += sum(column.nbytes for column in batch.values())
                    if len(batches) % 1000 == 0 or len(line) > 1 << 20:
                        table.refuse_beyond_memory(num_bytes)
    if not batches:
        raise BatchRLError(f"{paths[0]} holds no line of steps.")

    # Parallel workers interleave their episodes' pieces.
    owners_of_steps = np.concatenate([batch.pop("episode") for batch in batches])
    order = np.argsort(owners_of_steps, kind="stable")
    shared = [name for name in batches[0] if all(name in batch for batch in batches)]
    columns = {name: np.concatenate([b[name] for b in batches])[order] for name in shared}
    if episodes.are_named:
        columns["ends"] = np.diff(owners_of_steps[order], append=-1) != 0
    return Table.of(columns, "RLlib", time_limit)


class _Episodes:
    """Numbers them as they start. Two files may use one eps_id for two episodes, or for one."""

    def __init__(self) -> None:
        self._by_file: dict[tuple[str, str], int] = {}
        self._latest: dict[str, tuple[int, np.ndarray]] = {}  # By eps_id: a number, and its state.

    @property
    def are_named(self) -> bool:
        return any(self._latest)

    def numbers(self, file: str, ids: list[str], batch: dict[str, np.ndarray]) -> np.ndarray:
        for row, name in enumerate(ids):
            if (file, name) not in self._by_file:
                number, state = self._latest.get(name, (0, np.zeros(0)))
                goes_on = np.array_equal(state, batch["observations"][row])
                self._by_file[file, name] = number if goes_on else len(self._by_file)
            self._latest[name] = self._by_file[file, name], batch["next_observations"][row]
        return np.array([self._by_file[file, name] for name in ids])


def _files(paths: Sequence[Path]) -> Iterator[tuple[str, IO[bytes]]]:
    for path in paths:
        if path.suffix.lower() != ".zip":
            with path.open("rb") as file:
                yield str(path), file
            continue
        with array_files.naming(path), array_files.reporting_damage():
            archive = zipfile.ZipFile(path)
        with archive:
            for name in sorted(archive.namelist(), key=array_files.in_counting_order):
                is_hidden = Path(name).name.startswith(".")  # As macOS adds one for each file.
                if name.lower().endswith((".json", ".jsonl")) and not is_hidden:
                    with array_files.naming(path), array_files.reporting_damage():
                        member = archive.open(name)
                    with member:
                        yield f"{path}: {name}", member


def _batch(text: str) -> tuple[dict[str, np.ndarray], list[str]]:
    """Its columns, and each step's eps_id, or '' if there is none."""
    try:
        raw = json.loads(text)
    except json.JSONDecodeError as error:
        raise BatchRLError(
            f"It is not JSON ({error.msg}, at column {error.colno}). Each line must be one batch."
        ) from None
    if isinstance(raw, dict) and isinstance(by_policy := raw.get("policy_batches"), dict):
        if len(by_policy) != 1:
            raise BatchRLError(
                f"It has the steps of {len(by_policy)} policies, and may have one's."
            )
        (raw,) = by_policy.values()
    if not isinstance(raw, dict):
        raise BatchRLError("It is not a JSON object.")
    if missing := [name for name in _REQUIRED.values() if name not in raw]:
        raise BatchRLError(f"It has no {missing[0]}.")
    if not {"dones", "terminateds"} & raw.keys():
        raise BatchRLError("It has neither dones nor terminateds.")

    names = _REQUIRED | {ours: name for ours, name in _OPTIONAL.items() if name in raw}
    if "action_logp" not in raw and "action_prob" in raw:
        names["log_probabilities"] = "action_prob"
    columns = table.checked({name: _unpacked(raw[name], name) for name in names.values()}, names)
    count = len(columns["rewards"])
    if names.get("log_probabilities") == "action_prob":
        with np.errstate(divide="ignore", invalid="ignore"):
            columns["log_probabilities"] = np.log(columns["log_probabilities"])
    if "timeouts" not in columns:  # Old Gym says it among the infos.
        infos = raw.get("infos")
        infos = infos if isinstance(infos, list) and len(infos) == count else [None] * count
        are_cut = [isinstance(info, dict) and info.get("TimeLimit.truncated") for info in infos]
        columns["timeouts"] = np.array(list(map(bool, are_cut)))

    ids = _unpacked(raw.get("eps_id", [""] * count), "eps_id")
    if not (isinstance(ids, list | np.ndarray) and np.ndim(ids) == 1 and len(ids) == count):
        raise BatchRLError(f"eps_id must name an episode for each of its {count} steps.")
    return columns, list(map(str, ids))


def _unpacked(value: Any, name: str) -> Any:
    """RLlib may pack a whole column, or each of its observations."""
    is_list_of_text = isinstance(value, list) and all(isinstance(row, str) for row in value)
    try:
        if isinstance(value, str):
            return _unpack_array(value)
        if name.endswith("obs") and is_list_of_text:
            return list(map(_unpack_array, value))
    except (EOFError, RuntimeError, ValueError, pickle.UnpicklingError) as error:
        raise BatchRLError(f"{name} cannot be unpacked: {str(error)[:200]}.") from error
    return value


def _unpack_array(text: str) -> np.ndarray:
    """The text is base64 of an LZ4 frame of a pickle."""
    frame = lz4.frame.LZ4FrameDecompressor()
    pickled = frame.decompress(base64.b64decode(text, validate=True), _MOST_UNPACKED_BYTES)
    if not frame.eof:
        raise ValueError(f"it is cut short, or over {_MOST_UNPACKED_BYTES >> 20} MB")
    array = plain_pickles.load(io.BytesIO(pickled), "an array")
    if not isinstance(array, np.ndarray):
        raise ValueError("it is not an array")
    return array


def _check_alike(first: dict[str, np.ndarray], batch: dict[str, np.ndarray]) -> None:
    for ours, name in _REQUIRED.items():
        if (shape := batch[ours].shape[1:]) != first[ours].shape[1:]:
            raise BatchRLError(
                f"Each of its {name} has shape {shape}, but the first line's "
                f"{first[ours].shape[1:]}."
            )
    if ("terminals" in batch) != ("terminals" in first):
        raise BatchRLError("Only one of it and the first line has terminateds.")
