"""Make shards from your own episodes.

  batch-rl import --source=episodes.npz --output_dir=my_data

A .npz or HDF5 file holds episodes end to end, in arrays with a row for each
step: observations, actions, rewards, terminals and, if any were cut, timeouts.
"""

from absl import flags

from batch_rl.cli import _data_flags
from batch_rl.data.importers import imports
from batch_rl.util import folders

REQUIRED = ("source", "output_dir")


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_multi_string(
        "source",
        None,
        "A .npz or HDF5 file, a folder of them, a Minari dataset's folder or ID, or RLlib's "
        "JSON lines",
        values,
    )
    flags.DEFINE_string("output_dir", None, "The folder that gets replay_logs/.", values)
    flags.DEFINE_integer(
        "num_actions",
        None,
        "Default: what a Minari dataset states, or else the largest action plus one.",
        flag_values=values,
    )
    flags.DEFINE_boolean("reduce", False, "Make frames 84x84 and grey, as Dopamine does.", values)
    flags.DEFINE_boolean(
        "clip_rewards",
        True,
        "Clip rewards to [-1, 1], as in the DQN Replay Dataset. --noclip_rewards keeps them.",
        values,
    )
    _data_flags.define_time_limit(values)
    _data_flags.define_json(values)


def run(values: flags.FlagValues) -> None:
    written = imports.write(
        [folders.local_path(source, "--source") for source in values.source],
        folders.local_path(values.output_dir, "--output_dir"),
        num_actions=values.num_actions,
        reduce=values.reduce,
        clip_rewards=values.clip_rewards,
        time_limit=values.time_limit,
    )
    _data_flags.report_written(written, values.json)
