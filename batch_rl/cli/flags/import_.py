"""Make shards from your own episodes.

  batch-rl import --source=episodes.npz --output_dir=my_data

A .npz or HDF5 file holds episodes end to end, in arrays with a row for each
step: observations, actions, rewards, terminals and, if any were cut, timeouts.
"""

from absl import flags

from batch_rl.cli.flags import _data

REQUIRED = ("source", "output_dir")


def define(values: flags.FlagValues) -> None:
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
    flags.DEFINE_integer(
        "frame_stack",
        None,
        "How many pictures make a state. Default: 4, or 1 for boolean grids.",
        flag_values=values,
    )
    flags.DEFINE_boolean("reduce", False, "Make frames 84x84 and grey, as Dopamine does.", values)
    flags.DEFINE_boolean(
        "clip_rewards",
        True,
        "Clip rewards to [-1, 1], as in the DQN Replay Dataset. --noclip_rewards keeps them.",
        values,
    )
    _data.define_time_limit(values)
    _data.define_json(values)
