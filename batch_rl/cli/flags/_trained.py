"""The flags that the commands that open a trained run share."""

from absl import flags

_ONLY_FOR_TF1 = " Only a TensorFlow 1 checkpoint needs it."


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_string(
        "base_dir",
        None,
        "The folder of a run, from this package or the TensorFlow 1 code. evaluate and export "
        "also take builtin:<Game>.",
        values,
    )
    define_checkpoint(values)


def define_checkpoint(values: flags.FlagValues) -> None:
    flags.DEFINE_string(
        "checkpoint",
        None,
        "Which checkpoint to use: last (the default), best (the highest score), peak (the highest "
        "dataset_q), recommended (chosen by diagnose), the number in its name, or its file.",
        values,
    )


def define_head_file(values: flags.FlagValues) -> None:
    flags.DEFINE_string(
        "head_file", None, "The Python file that defines your own head or torso, if any.", values
    )


def define_network(values: flags.FlagValues) -> None:
    define_head_file(values)
    for define_flag, name, meaning in (
        (flags.DEFINE_string, "agent_name", "The agent: dqn, c51, multi_head_dqn or quantile."),
        (flags.DEFINE_integer, "num_atoms", "The number of atoms. Default: 200, or 51 for C51."),
        (flags.DEFINE_integer, "num_heads", "The number of heads. Default: 200."),
        (flags.DEFINE_float, "vmin", "The lowest atom of C51. Default: -vmax."),
        (flags.DEFINE_float, "vmax", "The highest atom of C51. Default: 10."),
    ):
        define_flag(name, None, meaning + _ONLY_FOR_TF1, flag_values=values)
