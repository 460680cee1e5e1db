"""Copy a part of a dataset into a folder of its own.

  batch-rl subset --replay_dir=Pong/1 --output_dir=Pong_1pct --fraction=0.01

Training on the copy gives the same results as training on that part of the
source. The same command resumes a copy that was interrupted.
"""

from absl import flags

from batch_rl.cli.flags import _data

REQUIRED = ("replay_dir", "output_dir", "fraction")


def define(values: flags.FlagValues) -> None:
    _data.define_replay_dir(values)
    flags.DEFINE_string("output_dir", None, "The folder that gets replay_logs/.", values)
    _data.define_subset(values)
    _data.define_json(values)
