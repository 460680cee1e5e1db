"""The flags that the data commands share."""

from absl import flags


def define_replay_dir(values: flags.FlagValues) -> None:
    flags.DEFINE_string(
        "replay_dir",
        None,
        "A run, such as Pong/1, or its replay_logs: a folder or any fsspec URL.",
        values,
    )


def define_subset(values: flags.FlagValues) -> None:
    flags.DEFINE_float(
        "fraction", None, "The share of the original run: 0.01 is 1%.", flag_values=values
    )
    flags.DEFINE_string(
        "rule",
        None,
        "prefix (the default): the start of every shard. episodes: random whole episodes. first: "
        "the start of the run. best: the episodes with the highest returns. A subset keeps its own "
        "rule. A prefix of episodes that are not in playing order is labelled file_order.",
        values,
    )
    flags.DEFINE_integer(
        "seed", None, "Decides the episodes under --rule=episodes. Default: 0.", flag_values=values
    )


def define_time_limit(values: flags.FlagValues) -> None:
    flags.DEFINE_integer(
        "time_limit",
        None,
        "For a file that does not tell time-outs from game overs: the steps after which episodes "
        "were cut, or 0 for never. Default: in RLlib's, the longest length if it recurs.",
        lower_bound=0,
        flag_values=values,
    )


def define_json(values: flags.FlagValues) -> None:
    flags.DEFINE_boolean("json", False, "Print the result as one JSON object.", values)
