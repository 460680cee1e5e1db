"""What the training commands share."""

from absl import flags


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_string(
        "base_dir",
        None,
        "Where the run keeps its checkpoints and metrics. Default: a new folder under runs/.",
        values,
    )
    flags.DEFINE_multi_string(
        "gin_files", [], "A gin file. Paths under configs/ work from any folder", values
    )
    flags.DEFINE_multi_string(
        "gin_bindings", [], "Name.setting=value, applied after the gin files", values
    )
    flags.DEFINE_boolean("require_gpu", False, "Stop if there is no GPU to train on.", values)
