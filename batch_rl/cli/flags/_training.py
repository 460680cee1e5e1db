"""The flags that the training commands share."""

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
        "gin_bindings", [], "A setting, as Name.setting=value. It overrides the gin files", values
    )
    flags.DEFINE_boolean("require_gpu", False, "Stop if there is no GPU to train on.", values)
    flags.DEFINE_integer(
        "seed",
        None,
        "Decides the initial weights, the batches and the games. Default: 0.",
        lower_bound=0,
        flag_values=values,
    )
    flags.DEFINE_list(
        "seeds",
        None,
        "Trains several seeds, such as 1,2,3, in one process. Each is an ordinary run in "
        "<base_dir>/seed_<n>.",
        values,
    )


def define_cache_dir(values: flags.FlagValues) -> None:
    flags.DEFINE_string(
        "cache_dir",
        None,
        "Where loaded frames are kept. Default: $XDG_CACHE_HOME/batch_rl, or ~/.cache/batch_rl.",
        values,
    )
