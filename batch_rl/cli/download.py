"""Fetch a run of the DQN Replay Dataset as shards, or a D4RL file.

  batch-rl download --game=Pong --run=1 --fraction=0.01
  batch-rl download --dataset=hopper-medium-v2

It streams, and fetches no more than the fraction needs. The same command
resumes a run's download that was interrupted, and mends one that is damaged
or whose rewards are a step early.
"""

import functools
import json
import shlex

from absl import flags

from batch_rl.cli import _data_flags
from batch_rl.data.downloads import atari_runs, d4rl_datasets, rl_unplugged
from batch_rl.envs import atari, emulator_check
from batch_rl.util import console, folders
from batch_rl.util.errors import BatchRLError, UsageError

REQUIRED = ()
_PUBLIC_SOURCE = "https://storage.googleapis.com/rl_unplugged/atari_episodes_ordered"


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("game", None, "Such as Pong or MsPacman.", values)
    flags.DEFINE_integer("run", None, "1 to 5.", lower_bound=1, upper_bound=5, flag_values=values)
    flags.DEFINE_float(
        "fraction",
        None,
        "The share to keep from the start of each file: 0.01 is 1%. Default: all, which is 20 to "
        "100 GB to fetch.",
        flag_values=values,
    )
    flags.DEFINE_string(
        "dataset",
        None,
        "In place of --game and --run: a D4RL task, such as hopper-medium-v2.",
        values,
    )
    flags.DEFINE_string(
        "source",
        None,
        "A folder or fsspec URL. For a game, it holds <Game>/run_<run>-* as in RL Unplugged, "
        "<Game>/<run>/replay_logs, or an rlu_atari* dataset that tensorflow-datasets has "
        f"prepared. Default: {_PUBLIC_SOURCE}, or for --dataset, D4RL's own server.",
        values,
    )
    flags.DEFINE_string(
        "output_dir",
        None,
        "The folder that gets replay_logs/. Default: data/<Game>/<run>, or for --dataset, the "
        "folder in which `continuous` looks.",
        values,
    )
    _data_flags.define_json(values)


def run(values: flags.FlagValues) -> None:
    for flag in ("source", "dataset"):
        if values[flag].present and not str(values[flag].value).strip():
            raise _needs_a_value(flag)
    if values.dataset:
        _download_d4rl(values)
    else:
        _download_atari(values)


def _download_atari(values: flags.FlagValues) -> None:
    for flag in ("game", "run"):
        if not values[flag].value:
            raise _needs_a_value(flag)
    game = atari.Game.named(values.game).name
    chosen = f"data/{game}/{values.run}" if values.output_dir is None else values.output_dir
    output_dir = folders.local_path(chosen, "--output_dir")
    if game in atari.RECORDED_WITH_ANOTHER_ROM:
        console.warn(atari.another_rom_warning(game))
    if values.source is None and (absence := rl_unplugged.absence_of(game)):
        raise BatchRLError(f"{absence} Name a copy of its shards with --source.")
    source = values.source or _PUBLIC_SOURCE
    request = atari_runs.Request(source, game, values.run, values.fraction, output_dir)
    written = atari_runs.fetch(request, functools.partial(emulator_check.reward_offset, game))
    _data_flags.report_written(written, values.json)


def _download_d4rl(values: flags.FlagValues) -> None:
    for flag in ("game", "run", "fraction"):
        if values[flag].value is not None:
            raise UsageError(f"--{flag} is for Atari, and --dataset for D4RL. Give only one.")
    output_dir = None
    if values.output_dir is not None:
        output_dir = folders.local_path(values.output_dir, "--output_dir")
    path = d4rl_datasets.fetch(values.dataset, values.source, output_dir)
    size = path.stat().st_size
    if values.json:
        console.report(json.dumps({"dataset": values.dataset, "path": str(path), "bytes": size}))
        return
    use = f"batch-rl continuous --env_name={values.dataset}"
    if output_dir:
        use += f" --dataset={shlex.quote(str(path))}"
    console.report(console.aligned({"File": f"{path}, {size / 1e6:,.1f} MB", "Use": use}))


def _needs_a_value(flag: str) -> UsageError:
    return UsageError(f"--{flag} needs a value. See batch-rl download --help.")
