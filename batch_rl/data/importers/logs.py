"""A file's arrays under our names, checked, and still in the file's order."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from batch_rl.data.importers import layouts, streams
from batch_rl.data.importers.streams import Stream
from batch_rl.data.shards import shard_files
from batch_rl.data.table_layout import TableLayout
from batch_rl.data.writing import preprocessing
from batch_rl.util.errors import BatchRLError

MAX_STEPS = 100_000_000
_MAX_OBSERVATION_NUMBERS = 32 * shard_files.MAX_PIXELS


@dataclasses.dataclass(frozen=True)
class Reading:
    """What a user says of a file. `batch-rl import` has a flag for each."""

    time_limit: int | None = None  # None has it guessed where the file does not say; 0 is none.
    arrays: Mapping[str, str] = dataclasses.field(default_factory=dict)  # Name: meaning.
    last_row: str | None = None  # 'terminal' or 'next_state', if no flag says how episodes end.
    action_kind: str | None = None  # 'discrete' or 'continuous'.
    channels_first: bool | None = None
    autoreset: str | None = None  # One of `resets.MODES`.


@dataclasses.dataclass(frozen=True)
class Log:
    """What a format's module gives.

    Attributes:
        layout: what its arrays mean, and its name.
        columns: a row for each step, by the names of `layouts`.
        observations: float32 vectors in memory, or images as the file has them.
        next_observations: likewise, if the file has them.
        has_final: for each step, whether one more row of `observations` follows it.
        names: what the file calls each array.
        warnings: for the user.
        num_actions: if the file states it.
        bounds: of continuous actions, if the file states them.
        table: if it is one, what its states and actions stand for.
        row_numbers: by which messages name a table's rows.
        episode_names: a table's, by its `episode_ids`.
        may_have_resets: False for a table, Minari's episodes and what `import` wrote.
        recording: how `collect` made the file, if it did.
    """

    layout: layouts.Layout
    columns: dict[str, np.ndarray]
    observations: Stream
    next_observations: Stream | None
    has_final: np.ndarray
    names: dict[str, str]
    warnings: tuple[str, ...] = ()
    num_actions: int | None = None
    bounds: tuple[np.ndarray, np.ndarray] | None = None
    table: TableLayout | None = None
    row_numbers: np.ndarray | None = None
    episode_names: Sequence[str] = ()
    may_have_resets: bool = True
    recording: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.columns["rewards"])

    @property
    def observation_rows(self) -> np.ndarray:
        return np.asarray(np.arange(len(self)) + np.cumsum(self.has_final) - self.has_final)

    @functools.cached_property
    def comparable_observations(self) -> tuple[np.ndarray, np.ndarray]:
        """Each step's observation and its stated next one, as `Stream.comparable` gives them."""
        assert self.next_observations
        own = self.observations.comparable()[self.observation_rows]
        return own, self.next_observations.comparable()

    @classmethod
    def of(cls, arrays: Mapping[str, Any], format: str, reading: Reading = Reading()) -> Self:
        """`arrays` maps the file's names to streams, arrays or lists."""
        given = {name: _as_stream(values, name) for name, values in arrays.items()}
        masks = given.get("masks")
        if masks and masks.shape[1:] not in ((), (1,)):  # Of the allowed actions, say.
            del given["masks"]
        layout = layouts.of([n for n in given if reading.arrays.get(n) != layouts.IGNORE], format)
        names = layouts.find(given, layout, reading.arrays)
        seen = {
            ours: _observations(given[name], name, reading.channels_first)
            for ours, name in names.items()
            if ours.endswith("observations")
        }
        num_steps = _count_steps(given[names["actions"]], names["actions"])
        for ours in layouts.MAY_BE_UNRELATED:
            if ours in names and given[names[ours]].shape not in ((num_steps,), (num_steps, 1)):
                del names[ours]

        columns = {}
        for ours, name in names.items():
            if ours not in seen:
                count = _count_steps(given[name], name)
                if count != num_steps:
                    raise BatchRLError(
                        f"It has {num_steps:,} {names['actions']} but {count:,} {name}."
                    )
                columns[ours] = _column(given[name], ours, name)
        if "probabilities" in columns:
            with np.errstate(divide="ignore", invalid="ignore"):
                columns.setdefault("log_probabilities", np.log(columns.pop("probabilities")))
        if "masks" in columns:
            if (
                layout.name == "OGBench"
                and columns["masks"].all()
                and "masks" not in reading.arrays
            ):
                raise BatchRLError(
                    "masks is never 0, so as in OGBench no episode would terminate. Use `batch-rl "
                    "import --array=masks=masks` if that is so, or else --array=masks=ignore."
                )
            columns["terminals"] = ~columns.pop("masks") | columns.get("terminals", False)
        if columns.keys().isdisjoint(("terminals", "dones")):
            columns["dones"] = np.append(columns["episode_starts"][1:], False)

        observations, following = seen["observations"], seen.get("next_observations")
        if following and following.shape != (num_steps, *observations.shape[1:]):
            raise BatchRLError(
                f"{names['next_observations']} has shape {following.shape}, but "
                f"{names['observations']} {observations.shape}."
            )
        has_final = _find_final_observations(columns, observations, names["observations"])
        explained = {*names.values(), *layout.meanings, *layout.signs, *reading.arrays}
        unused = {n: each for n, each in given.items() if n not in explained and "/" not in n}
        warnings = tuple(_about_unused(unused, num_steps))
        return cls(layout, columns, observations, following, has_final, names, warnings)

    @classmethod
    def concatenate(cls, logs: Sequence[Self]) -> Self:
        """Joins batches of one file. A flag that some lack is false there."""
        columns = {}
        for name in dict.fromkeys(name for log in logs for name in log.columns):
            if name in layouts.FLAGS:
                columns[name] = np.concatenate([log.flag(name) for log in logs])
            elif all(name in log.columns for log in logs):
                columns[name] = np.concatenate([log.columns[name] for log in logs])
        following = [log.next_observations for log in logs if log.next_observations]
        return dataclasses.replace(
            logs[0],
            columns=columns,
            observations=Stream.of(np.concatenate([log.observations.whole() for log in logs])),
            next_observations=Stream.of(np.concatenate([each.whole() for each in following])),
            has_final=np.concatenate([log.has_final for log in logs]),
            warnings=tuple(dict.fromkeys(text for log in logs for text in log.warnings)),
        )

    def flag(self, name: str) -> np.ndarray:
        """False for each step if the file does not have it."""
        return self.columns.get(name, np.zeros(len(self), bool))


def is_flagged_last(columns: Mapping[str, np.ndarray]) -> np.ndarray:
    """For each step, whether a flag says that its episode ends there."""
    flags = (name for name in layouts.ENDS if name in columns)
    return np.asarray(np.any([columns[name] for name in flags], axis=0))


def _as_stream(values: Any, name: str) -> Stream:
    if isinstance(values, Stream):
        return values
    try:
        return Stream.of(np.asarray(values))
    except ValueError:
        raise BatchRLError(f"The rows of {name} differ in length.") from None


def _count_steps(stream: Stream, name: str) -> int:
    if not stream.shape or 0 in stream.shape or stream.shape[0] > MAX_STEPS:
        raise BatchRLError(
            f"{name} has shape {stream.shape}, but must have from 1 to {MAX_STEPS:,} rows, "
            "one for each step."
        )
    return stream.shape[0]


def _observations(stream: Stream, name: str, channels_first: bool | None) -> Stream:
    """Reads vectors, and leaves images unread."""
    _refuse_text(stream, name)
    shape = stream.shape
    if not shape or 0 in shape or math.prod(shape[1:]) > _MAX_OBSERVATION_NUMBERS:
        raise BatchRLError(
            f"{name} has shape {shape}, which is not one image or vector for each step."
        )
    if not preprocessing.is_vector(shape[1:], stream.dtype):
        return _with_channels_last(stream, name, channels_first) if len(shape) == 4 else stream
    vectors = _finite(stream.whole().reshape(shape[0], -1), name)
    return Stream.of(vectors.astype(np.float32, copy=False))


def _with_channels_last(stream: Stream, name: str, are_first: bool | None) -> Stream:
    are_first = (
        preprocessing.has_channels_first(stream.shape[1:]) if are_first is None else are_first
    )
    if are_first is None:
        raise BatchRLError(
            f"Each of {name} has shape {stream.shape[1:]}, whose channels may be first or last. "
            "Use `batch-rl import --channels_first`, or `batch-rl import --nochannels_first`."
        )
    if not are_first:
        return stream
    shape = (stream.shape[0], *stream.shape[2:], stream.shape[1])
    return Stream(shape, stream.dtype, lambda: (np.moveaxis(c, 1, -1) for c in stream.chunks()))


def _column(stream: Stream, ours: str, name: str) -> np.ndarray:
    if ours in layouts.IDS:
        ids = stream.whole().ravel()
        return ids if ids.dtype.kind in "iub" else ids.astype(str)
    _refuse_text(stream, name)
    if len(stream.shape) > 2 or (ours != "actions" and stream.shape[1:] not in ((), (1,))):
        kind = "number or vector" if ours == "actions" else "number"
        raise BatchRLError(
            f"{name} has shape {stream.shape}, but must be one {kind} for each step."
        )
    streams.refuse_beyond_memory(stream.num_bytes)
    values = stream.whole()
    if ours == "actions":
        if values.ndim == 1 and values.dtype.kind != "f":
            return _checked(values, (values >= 0) & (values < 2.0**31), name).astype(np.int32)
        return _finite(values.reshape(len(values), -1), name).astype(np.float32)
    values = values.ravel()
    if ours in layouts.FLAGS:
        return _checked(values, (values == 0) | (values == 1), name).astype(bool)
    if ours.endswith("probabilities"):  # Training does without them, so they are checked later.
        return values.astype(np.float32)
    return _finite(values, name).astype(np.float32) if ours == "rewards" else _finite(values, name)


def _refuse_text(stream: Stream, name: str) -> None:
    if stream.dtype.kind not in "fiub":
        raise BatchRLError(f"{name} must hold only numbers, but holds {stream.dtype}.")


def _finite(values: np.ndarray, name: str) -> np.ndarray:
    return _checked(values, np.abs(values) <= np.finfo(np.float32).max, name)


def _checked(values: np.ndarray, is_good: np.ndarray, name: str) -> np.ndarray:
    if not is_good.all():
        step = is_good.reshape(len(values), -1).all(axis=1).argmin()
        raise BatchRLError(f"{name} holds {values[~is_good][0]} at step {step}.")
    return values


def _find_final_observations(
    columns: Mapping[str, np.ndarray], observations: Stream, name: str
) -> np.ndarray:
    """A file may have one more observation after each episode, or after the last."""
    is_last = is_flagged_last(columns)
    if "episode_starts" in columns:
        is_last[:-1] |= columns["episode_starts"][1:]
    if "episode_ids" in columns:
        is_last[:-1] |= columns["episode_ids"][:-1] != columns["episode_ids"][1:]
    is_last[-1] = True
    num_steps, num_episodes = len(is_last), int(is_last.sum())
    extra = observations.shape[0] - num_steps
    if extra == num_episodes:
        return is_last
    if extra in (0, 1):
        return np.asarray(np.arange(num_steps) == num_steps - extra)
    raise BatchRLError(
        f"It has {observations.shape[0]:,} {name} for {num_steps:,} steps in {num_episodes:,} "
        "episode(s). Give one for each step, and at most one more after each episode."
    )


def _about_unused(unused: Mapping[str, Stream], num_steps: int) -> Iterator[str]:
    """Refuses flags of unknown meaning, and warns of other arrays with a row for each step."""
    by_step = {name: each for name, each in unused.items() if each.shape[:1] == (num_steps,)}
    for name, stream in by_step.items():
        is_column = stream.dtype.kind in "fiub" and math.prod(stream.shape) == num_steps
        if is_column and not layouts.is_known(name) and set(np.unique(stream.whole())) == {0, 1}:
            raise BatchRLError(
                f"{name} is an array of flags, which may say where episodes end. Say what it "
                f"means, as in `batch-rl import --array={name}=ignore`. In place of ignore, "
                "terminals is 1 at a termination, masks is 0 there, timeouts is 1 at a truncation, "
                "dones is 1 at either, and episode_starts is 1 at a first step."
            )
    if by_step:
        names = ", ".join(by_step)[:200]
        yield f"not using the array(s) {names}. `batch-rl import --array` says what one means."
