"""Runs `batch-rl subset`."""

from absl import flags

from batch_rl.cli import _written
from batch_rl.data.shards import replay as replays
from batch_rl.data.subsets import selection, subset_writer
from batch_rl.util import folders


def run(values: flags.FlagValues) -> None:
    output_dir = folders.local_path(values.output_dir, "--output_dir")
    replay = replays.at(values.replay_dir)
    subset = selection.resolve(replay, values.fraction, values.rule, values.seed)
    _written.report_written(subset_writer.write(replay, subset, output_dir), values.json)
