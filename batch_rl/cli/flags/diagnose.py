"""Judge a run by its data alone, and rank its checkpoints.

  batch-rl diagnose --base_dir=runs/pong

It needs no emulator.
"""

from absl import flags

from batch_rl.cli.flags import _data, _trained, _training

REQUIRED = ("base_dir",)


def define(values: flags.FlagValues) -> None:
    _trained.define(values)
    flags.DEFINE_string("replay_dir", None, "The run's training data, if it has moved.", values)
    flags.DEFINE_string(
        "held_out_dir",
        None,
        "Other data of the same game, on which to judge the policy. Default: the episodes of the "
        "run's dataset that it did not train on.",
        values,
    )
    flags.DEFINE_integer(
        "fqe_updates",
        None,
        "Updates of each fit of fitted Q evaluation; 0 skips it. Default: 6000.",
        flag_values=values,
    )
    flags.DEFINE_string(
        "plot", None, "Where to save the figure. Default: <base_dir>/diagnosis.png.", values
    )
    _training.define_cache_dir(values)
    _data.define_json(values)
    _trained.define_network(values)
