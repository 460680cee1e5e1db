"""Write a policy as a SavedModel and as ONNX, to run without batch_rl.

  batch-rl export --base_dir=runs/pong --output_dir=pong_policy

Both take `states`, uint8 (n, 84, 84, 4) in Atari, and give `q_values` and
`actions`.
"""

import os

from absl import flags

from batch_rl import analysis
from batch_rl.cli import _run_flags
from batch_rl.util import console

REQUIRED = ("base_dir", "output_dir")


def define_flags(values: flags.FlagValues) -> None:
    _run_flags.define(values)
    flags.DEFINE_string("output_dir", None, "A new or empty folder.", values)
    flags.DEFINE_list(
        "formats", None, "saved_model, onnx or both. Default: all that are installed.", values
    )
    _run_flags.define_network(values)


def run(values: flags.FlagValues) -> None:
    os.environ["KERAS_BACKEND"] = "tensorflow"  # Both formats are made from its graph.
    keywords = _run_flags.arguments(values)
    console.report(console.aligned(analysis.export(**keywords)))
