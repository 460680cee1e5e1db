"""Makes shards from files of a user's own episodes."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

from batch_rl.data.importers import array_files, minari_datasets
from batch_rl.data.importers import sources as tables
from batch_rl.data.importers.array_files import RawEpisode, Source
from batch_rl.data.shards import replay
from batch_rl.data.shards.episodes import Episode
from batch_rl.data.writing import output, preprocessing, writer
from batch_rl.data.writing.output import Output
from batch_rl.util import console, folders, safe_files
from batch_rl.util.errors import BatchRLError


def write(
    paths: Sequence[Path],
    output_dir: Path,
    *,
    num_actions: int | None,
    reduce: bool,
    clip_rewards: bool,
    time_limit: int | None = None,
    frame_stack: int | None = None,
) -> Output:
    sources = [source for path in paths for source in _sources_at(path, time_limit)]
    stated = max((source.num_actions or 0 for source in sources), default=0) or None
    num_actions = stated if num_actions is None else num_actions
    named = ", ".join(str(path.absolute() if path.exists() else path) for path in paths)
    plan = writer.own_data(named, num_actions, clip_rewards, frame_stack)
    if unused := sorted({name for source in sources for name in source.unused_arrays}):
        console.warn(
            f"not using the array(s) {', '.join(unused)[:200]}. If one of them says where episodes "
            "were cut, name it timeouts."
        )
    total = sum(source.num_steps for source in sources)

    with output.claim(output_dir, plan, resume=False) as target:
        with (
            console.progress("Importing", total, "steps") as advance,
            writer.EpisodeSink(target, writer.ROWS_PER_SHARD) as sink,
        ):
            for source in sources:
                with array_files.naming(source.path):
                    for number, episode in enumerate(source.episodes()):
                        with array_files.naming(f"Episode {number}"):
                            sink.add(
                                (sink.checked_frames(c, reduce) for c in episode.chunks),
                                preprocessing.as_actions(episode.actions, num_actions),
                                preprocessing.as_column(episode.rewards, "rewards"),
                                episode.game_over and len(episode.actions) != time_limit,
                                episode.probabilities,
                            )
                        advance(len(episode.actions))
        if not target.manifest.summary()["transitions"]:
            target.manifest.shards.clear()  # So that nothing is left behind.
            raise BatchRLError(f"The {total} step(s) of {plan.source} hold no transition.")
        target.publish()
        return target


def open_replay(location: folders.Location, cache_dir: Path) -> replay.Replay:
    """Opens a folder of shards. RLlib's files, given in its place, become shards in the cache."""
    try:
        return replay.Replay(location)
    except replay.NoShards:
        path = Path(os.path.expanduser(location))
        if "://" in os.fspath(location) or not _rllib_files(path):
            raise
    return replay.Replay(_cached_shards(path, cache_dir))


def cached_episodes(episodes: Sequence[Episode], cache_dir: Path) -> Path:
    """Writes episodes as shards, with their rewards as they are. Equal ones get the same folder."""
    if not episodes or not all(isinstance(each, Episode) for each in episodes):
        raise BatchRLError("The data must be a folder, or a list of batch_rl.data.Episode.")
    digest = hashlib.sha256()
    for episode in episodes:
        for field in vars(episode).values():
            array = np.ascontiguousarray([] if field is None else field)
            digest.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())

    def write_into(folder: Path) -> None:
        with writer.ReplayWriter(folder, clip_rewards=False) as target:
            for number, episode in enumerate(episodes):
                with array_files.naming(f"Episode {number}"):
                    target.add_episode(episode)

    return _cached(cache_dir / "episodes" / digest.hexdigest()[:32], write_into)


def _cached_shards(path: Path, cache_dir: Path) -> Path:
    """The folder is named by the files' contents."""
    files = _rllib_files(path)
    digest = hashlib.sha256("".join(map(safe_files.sha256, files)).encode()).hexdigest()
    return _cached(
        cache_dir / "rllib" / digest[:32],
        lambda folder: write([path], folder, num_actions=None, reduce=False, clip_rewards=False),
    )


def _cached(folder: Path, write_into: Callable[[Path], object]) -> Path:
    """The shards appear in `folder` only once all are written. Damaged ones are written again."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = safe_files.lock(folder / ".lock", wait=True)
    except OSError as error:
        raise BatchRLError(
            f"This data must become shards in the cache, but {folder} cannot be written "
            f"({error.strerror}). Pass another --cache_dir, or use `batch-rl import`."
        ) from error
    notes, logs, scratch = folder / "notes.txt", folder / replay.LOGS, folder / ".unfinished"
    with lock:
        if notes.exists() and _is_sound(folder):
            for line in notes.read_text(errors="replace").splitlines():
                console.note(line)
            return folder
        for old in (scratch, logs):
            shutil.rmtree(old, ignore_errors=True)
        with console.remembering() as said:
            write_into(scratch)
        safe_files.write_text(notes, "\n".join(said))
        (scratch / replay.LOGS).rename(logs)
        shutil.rmtree(scratch)
    return folder


def _is_sound(folder: Path) -> bool:
    try:
        manifest = output.finished_manifest(folder)
    except BatchRLError:
        return False
    return manifest is not None and not output.spoilt_shards(folder / replay.LOGS, manifest)


def _rllib_files(path: Path) -> list[Path]:
    has_arrays = path.is_dir() and any(
        p.suffix.lower() in array_files.SUFFIXES for p in path.iterdir()
    )
    return [] if has_arrays or minari_datasets.find(path) else tables.rllib_paths(path)


def _from_rllib(path: Path, time_limit: int | None) -> Source:
    table = tables.read(path, time_limit)
    if not table.is_discrete:
        raise BatchRLError(f"{path} has continuous actions. Give it to `batch-rl continuous`.")
    chances = None if table.log_probability is None else np.exp(table.log_probability)
    if chances is not None and not ((chances > 0) & (chances <= 1)).all():
        console.warn(f"leaving out the action probabilities of {path}: some are not from 0 to 1.")
        chances = None

    def episodes() -> Iterator[RawEpisode]:
        for steps in table.episodes:
            columns = [table.observation[steps]], table.action[steps], table.reward[steps]
            game_over = bool(table.terminal[steps.stop - 1])
            yield RawEpisode(*columns, game_over, None if chances is None else chances[steps])

    return Source(path, len(table.action), None, episodes)


def _sources_at(path: Path, time_limit: int | None) -> list[Source]:
    if dataset := minari_datasets.find(path):
        return [minari_datasets.read_episodes(dataset)]
    if _rllib_files(path):
        return [_from_rllib(path, time_limit)]
    if not path.exists():
        raise BatchRLError(
            f"{path} is no file, no folder and no Minari dataset on this machine."
            + minari_datasets.download_advice(path)
        )
    if not path.is_dir():
        return [array_files.read(path)]

    visible = sorted(
        (p for p in path.iterdir() if p.name[0] != "."), key=array_files.in_counting_order
    )
    files = [p for p in visible if p.suffix.lower() in array_files.SUFFIXES]
    if not files:
        raise BatchRLError(f"{path} holds no {', '.join(array_files.SUFFIXES)} file.")
    if others := sorted(p.name for p in set(visible) - set(files)):
        console.warn(f"leaving out {len(others)} other name(s) in {path}, such as {others[0]}.")
    return [array_files.read(file) for file in files]
