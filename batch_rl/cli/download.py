"""Fetch a run of the DQN Replay Dataset, or a share of it, as shards.

  batch-rl download --game=Pong --run=1 --fraction=0.01

It streams, and fetches no more than the fraction needs. The same command
resumes one that was interrupted.
"""

from absl import flags

from batch_rl import _console
from batch_rl.cli import _data_flags

REQUIRED = ("game", "run", "source")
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
        "source",
        _PUBLIC_SOURCE,
        "A folder or fsspec URL with <Game>/run_<run>-* as in RL Unplugged, or with "
        f"<Game>/<run>/replay_logs. Default: {_PUBLIC_SOURCE}",
        values,
    )
    flags.DEFINE_string(
        "output_dir", None, "The folder that gets replay_logs/. Default: data/<Game>/<run>.", values
    )
    _data_flags.define_json(values)


def run(values: flags.FlagValues) -> None:
    from batch_rl.data import downloads, folders
    from batch_rl.envs import atari

    game = atari.Game.named(values.game).name
    chosen = f"data/{game}/{values.run}" if values.output_dir is None else values.output_dir
    output_dir = folders.local_path(chosen, "--output_dir")
    if game in atari.RECORDED_WITH_ANOTHER_ROM:
        _console.warn(atari.another_rom_warning(game))
    written = downloads.fetch(values.source, game, values.run, values.fraction, output_dir)
    _data_flags.report_written(written, values.json)
