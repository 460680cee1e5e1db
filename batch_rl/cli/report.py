"""Runs `batch-rl report`."""

from absl import flags

from batch_rl import analysis
from batch_rl.util import console


def run(values: flags.FlagValues, *folders: str) -> None:
    options = {name: v for name, v in values.flag_values_dict().items() if v is not None}
    console.report(str(analysis.report(folders, **options)))
