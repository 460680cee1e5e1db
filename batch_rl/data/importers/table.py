"""Steps, with their episodes end to end, and the checks that every format's pass."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from isal import isal_zlib

from batch_rl.data.store import memory
from batch_rl.util import allocation, console
from batch_rl.util.errors import BatchRLError

_COPIES = 4  # Of a file's arrays, while they are read, ordered and handed to the device.
_NUMBER_FOR_EACH_STEP = ("rewards", "log_probabilities")
_FLAGS = ("terminals", "timeouts", "dones")
# How to set the time limit: `train` and `continuous` take discrete and continuous actions.
_IN_IMPORT = "make shards with `batch-rl import --time_limit={}`"
_IN_GIN = "bind TransitionDataset.time_limit = {}"


@dataclasses.dataclass(frozen=True)
class Table:
    observation: np.ndarray  # float32 [steps, size]
    action: np.ndarray  # float32 [steps, size], or int32 [steps]
    reward: np.ndarray
    next_observation: np.ndarray
    terminal: np.ndarray  # The game is over. A time-out is only `is_last`.
    is_last: np.ndarray  # Of its episode.
    is_transition: np.ndarray  # False where what followed the step is unknown.
    log_probability: np.ndarray | None  # Of the action, as the file has it.
    format: str
    bounds: tuple[np.ndarray, np.ndarray] | None = None  # Of the actions, if the file states them.

    @classmethod
    def of(
        cls, columns: Mapping[str, np.ndarray], format: str, time_limit: int | None = None
    ) -> Self:
        """From what `checked` gives. `ends` may mark last steps that no flag does."""
        observation, following = columns["observations"], columns.get("next_observations")
        nowhere = np.zeros(len(observation), bool)
        terminal, timeout, done, ends = (columns.get(k, nowhere) for k in (*_FLAGS, "ends"))
        how_to_set = _IN_IMPORT if columns["actions"].ndim == 1 else _IN_GIN
        is_last = terminal | timeout | done | ends
        is_last[-1] = True
        if following is not None and "ends" not in columns:
            is_last[:-1] |= _jumps(following[:-1], observation[1:])
        elif following is None and "timeouts" not in columns:
            is_last = _cut_at(is_last, time_limit, how_to_set)
        if "terminals" not in columns:
            terminal = done & ~timeout
            terminal &= ~_are_timeouts(terminal, is_last, time_limit, how_to_set)

        is_transition = ~nowhere if following is not None else terminal | ~is_last
        if following is None:
            following = np.where(is_last[:, None], observation, np.roll(observation, -1, axis=0))
        if not is_transition.any():
            raise BatchRLError(f"Its {len(observation)} step(s) hold no transition.")
        steps = observation, columns["actions"], columns["rewards"], following
        return cls(
            *steps, terminal, is_last, is_transition, columns.get("log_probabilities"), format
        )

    @property
    def is_discrete(self) -> bool:
        return self.action.ndim == 1

    @functools.cached_property
    def episodes(self) -> list[slice]:
        stops = (np.flatnonzero(self.is_last) + 1).tolist()
        return [slice(start, stop) for start, stop in zip([0, *stops], stops, strict=False)]

    @property
    def returns(self) -> np.ndarray:
        return np.add.reduceat(self.reward, [steps.start for steps in self.episodes], dtype=float)

    @property
    def checksums(self) -> dict[str, int]:
        names = ("observation", "action", "reward", "next_observation", "terminal", "is_transition")
        return {
            name: isal_zlib.crc32(np.ascontiguousarray(vars(self)[name]).data) for name in names
        }


def checked(raw: Mapping[str, Any], names: Mapping[str, str]) -> dict[str, np.ndarray]:
    """Gives a file's arrays under our names. `names` maps each of ours to the file's."""
    columns = {ours: _column(raw[theirs], ours, theirs) for ours, theirs in names.items()}
    observations = columns["observations"]
    for ours, column in columns.items():
        if len(column) != len(observations):
            raise BatchRLError(
                f"It has {len(observations):,} {names['observations']} but {len(column):,} "
                f"{names[ours]}."
            )
    if columns.get("next_observations", observations).shape != observations.shape:
        raise BatchRLError(
            f"{names['next_observations']} has shape {columns['next_observations'].shape}, but "
            f"{names['observations']} {observations.shape}."
        )
    return columns


def refuse_beyond_memory(num_bytes: int) -> None:
    needed, limit = memory.BYTES_BESIDES_DATA + _COPIES * num_bytes, allocation.memory_bytes()
    if needed > limit:
        raise BatchRLError(
            f"Reading it needs at least {needed / 1e9:,.1f} GB of memory, and this job has "
            f"{limit / 1e9:.1f} GB."
        )


def _column(values: Any, ours: str, name: str) -> np.ndarray:
    try:
        array = np.asarray(values)
    except ValueError:
        raise BatchRLError(f"The rows of {name} differ in length.") from None
    if array.dtype.kind not in "fiub":
        raise BatchRLError(f"{name} must hold only numbers.")
    is_discrete = ours == "actions" and array.ndim == 1 and array.dtype.kind != "f"
    is_vector = not (is_discrete or ours in (*_NUMBER_FOR_EACH_STEP, *_FLAGS))
    if array.ndim not in (1, 2) or not array.size or (not is_vector and array.size > len(array)):
        kind = "vector" if is_vector else "number"
        raise BatchRLError(f"{name} has shape {array.shape}, but must be one {kind} for each step.")
    array = array.reshape(len(array), -1)
    is_good = np.abs(array.astype(float) if is_discrete else array) <= np.finfo(np.float32).max
    if ours in _FLAGS:
        is_good = (array == 0) | (array == 1)
    elif is_discrete:
        is_good = (array >= 0) & (array < 2**31)
    elif ours == "log_probabilities":  # Training does without them.
        is_good = np.ones(array.shape, bool)
    if not is_good.all():
        raise BatchRLError(f"{name} holds {array[~is_good][0]} at step {is_good.all(1).argmin()}.")
    if ours in _FLAGS:
        return array[:, 0].astype(bool)
    dtype = np.int32 if is_discrete else np.float32
    return (array if is_vector else array[:, 0]).astype(dtype)


def _jumps(following: np.ndarray, observation: np.ndarray) -> np.ndarray:
    return np.asarray(~np.isclose(following, observation, rtol=1e-4, atol=1e-5).all(axis=1))


def _ages(is_last: np.ndarray) -> np.ndarray:
    """Each step's number in its episode, from one."""
    steps = np.arange(1, len(is_last) + 1)
    return np.asarray(steps - np.maximum.accumulate(np.append(0, (steps * is_last)[:-1])))


def _cut_at(is_last: np.ndarray, time_limit: int | None, how_to_set: str) -> np.ndarray:
    """As D4RL does for a file with neither time-outs nor next observations."""
    if time_limit is None:
        console.warn(
            "the data has neither timeouts nor next_observations, so episodes are taken to end "
            f"only at terminals. If they had a limit of N steps, {how_to_set.format('N')}."
        )
    elif time_limit:
        console.note(
            f"The data marks no time-outs, so episodes are cut after {time_limit:,} steps."
        )
    return is_last | (_ages(is_last) % time_limit == 0) if time_limit else is_last


def _are_timeouts(
    done: np.ndarray, is_last: np.ndarray, time_limit: int | None, how_to_set: str
) -> np.ndarray:
    """Gym's `done` is also set at a time limit. That shows as a longest length that recurs."""
    ages = _ages(is_last)
    at_limit = done & (ages == time_limit)
    if time_limit == 0 or at_limit.any():
        return np.asarray(at_limit)
    if (at_longest := done & (ages == ages.max())).sum() < 2:
        return np.zeros_like(done)
    console.note(
        f"{at_longest.sum():,} episodes are done after exactly {ages.max():,} steps, and none is "
        f"longer, so those are taken for time-outs. If they are game overs, {how_to_set.format(0)}."
    )
    return np.asarray(at_longest)
