"""The flags that the commands that open a trained run share."""

from absl import flags

_OF_THE_ORIGINAL = "For the original's checkpoints, which do not say: "


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_string("base_dir", None, "The run folder, ours or the original's.", values)
    define_checkpoint(values)


def define_checkpoint(values: flags.FlagValues) -> None:
    flags.DEFINE_string(
        "checkpoint",
        None,
        "last (the default); best, by its evaluation; peak, by its dataset_q; recommended, "
        "by diagnose; the number in a "
        "checkpoint's name; or its file.",
        values,
    )


def define_head_file(values: flags.FlagValues) -> None:
    flags.DEFINE_string("head_file", None, "The Python file of a head of your own.", values)


def define_network(values: flags.FlagValues) -> None:
    define_head_file(values)
    for define_flag, name, meaning in (
        (flags.DEFINE_string, "agent_name", "dqn, c51, multi_head_dqn or quantile."),
        (flags.DEFINE_integer, "num_atoms", "if not 200, or C51's 51."),
        (flags.DEFINE_integer, "num_heads", "if not 200."),
        (flags.DEFINE_float, "vmin", "if not -vmax."),
        (flags.DEFINE_float, "vmax", "if not 10."),
    ):
        define_flag(name, None, _OF_THE_ORIGINAL + meaning, flag_values=values)
