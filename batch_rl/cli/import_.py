"""Runs `batch-rl import`."""

from absl import flags

from batch_rl.cli import _written
from batch_rl.data.importers import imports
from batch_rl.util import folders


def run(values: flags.FlagValues) -> None:
    written = imports.write(
        [folders.local_path(source, "--source") for source in values.source],
        folders.local_path(values.output_dir, "--output_dir"),
        num_actions=values.num_actions,
        reduce=values.reduce,
        clip_rewards=values.clip_rewards,
        time_limit=values.time_limit,
        frame_stack=values.frame_stack,
    )
    _written.report_written(written, values.json)
