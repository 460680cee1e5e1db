"""Runs `batch-rl export`."""

import os

from absl import flags

from batch_rl import analysis
from batch_rl.cli import _trained
from batch_rl.util import console


def run(values: flags.FlagValues) -> None:
    os.environ["KERAS_BACKEND"] = "tensorflow"  # Both formats are made from its graph.
    keywords = _trained.arguments(values)
    console.report(console.aligned(analysis.export(**keywords)))
