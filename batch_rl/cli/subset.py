"""Write a share of a run as shards of its own.

  batch-rl subset --replay_dir=Pong/1 --output_dir=Pong_1pct --fraction=0.01

Training on it gives the numbers of training on that share of its source. The
same command resumes one that was interrupted.
"""

from absl import flags

from batch_rl.cli import _data_flags
from batch_rl.data.shards.replay import Replay
from batch_rl.data.subsets import selection, subset_writer
from batch_rl.util import folders

REQUIRED = ("replay_dir", "output_dir", "fraction")


def define_flags(values: flags.FlagValues) -> None:
    _data_flags.define_replay_dir(values)
    flags.DEFINE_string("output_dir", None, "The folder that gets replay_logs/.", values)
    _data_flags.define_subset(values)
    _data_flags.define_json(values)


def run(values: flags.FlagValues) -> None:
    output_dir = folders.local_path(values.output_dir, "--output_dir")
    replay = Replay(values.replay_dir)
    subset = selection.resolve(replay, values.fraction, values.rule, values.seed)
    _data_flags.report_written(subset_writer.write(replay, subset, output_dir), values.json)
