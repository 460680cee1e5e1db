"""Makes shards from files of a user's own episodes."""

import re
from collections.abc import Sequence
from pathlib import Path

from batch_rl import _console
from batch_rl._errors import BatchRLError
from batch_rl.data import array_files, minari_datasets, output, preprocessing, writer
from batch_rl.data.array_files import Source
from batch_rl.data.output import Output


def write(
    paths: Sequence[Path],
    output_dir: Path,
    *,
    num_actions: int | None,
    reduce: bool,
    clip_rewards: bool,
) -> Output:
    sources = [source for path in paths for source in _sources_at(path)]
    stated = max((source.num_actions or 0 for source in sources), default=0) or None
    num_actions = stated if num_actions is None else num_actions
    named = ", ".join(str(path.absolute() if path.exists() else path) for path in paths)
    plan = writer.own_data(named, num_actions, clip_rewards)
    if unused := sorted({name for source in sources for name in source.unused_arrays}):
        _console.warn(
            f"not using the array(s) {', '.join(unused)[:200]}. If one of them says where episodes "
            "were cut, name it timeouts."
        )
    total = sum(source.num_steps for source in sources)

    with output.claim(output_dir, plan, resume=False) as target:
        with (
            _console.progress("Importing", total, "steps") as advance,
            writer.EpisodeSink(target, writer.ROWS_PER_SHARD) as sink,
        ):
            for source in sources:
                with array_files.naming(source.path):
                    for number, episode in enumerate(source.episodes()):
                        with array_files.naming(f"Episode {number}"):
                            sink.add(
                                (preprocessing.as_frames(c, reduce=reduce) for c in episode.chunks),
                                preprocessing.as_actions(episode.actions, num_actions),
                                preprocessing.as_column(episode.rewards, "rewards"),
                                episode.game_over,
                            )
                        advance(len(episode.actions))
        if not target.manifest.summary()["transitions"]:
            target.manifest.shards.clear()  # So that nothing is left behind.
            raise BatchRLError(f"The {total} step(s) of {plan.source} hold no transition.")
        target.publish()
        return target


def _sources_at(path: Path) -> list[Source]:
    if dataset := minari_datasets.find(path):
        return [minari_datasets.read(dataset)]
    if not path.exists():
        raise BatchRLError(f"{path} is no file, no folder and no Minari dataset on this machine.")
    if not path.is_dir():
        return [array_files.read(path)]

    visible = sorted((p for p in path.iterdir() if p.name[0] != "."), key=_in_counting_order)
    files = [p for p in visible if p.suffix.lower() in array_files.SUFFIXES]
    if not files:
        raise BatchRLError(f"{path} holds no {', '.join(array_files.SUFFIXES)} file.")
    if others := sorted(p.name for p in set(visible) - set(files)):
        _console.warn(f"leaving out {len(others)} other name(s) in {path}, such as {others[0]}.")
    return [array_files.read(file) for file in files]


def _in_counting_order(path: Path) -> str:
    return re.sub("[0-9]+", lambda digits: digits[0].zfill(20), path.name)
