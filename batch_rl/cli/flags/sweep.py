"""Train a grid of games, data runs, seeds and bindings, and report on it.

  batch-rl sweep reproductions/minatar.toml
  batch-rl sweep reproductions/cql_1pct.toml --data_dir=data --base_dir=runs/1pct

The same command continues what is unfinished. The files in reproductions/ come
with the package. docs/sweep.md has the format.
"""

from absl import flags

ARGUMENTS = "FILE"
REQUIRED = ()


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_string(
        "base_dir",
        None,
        "Where to put the runs and the report. Default: runs/<FILE's name>.",
        values,
    )
    flags.DEFINE_string(
        "data_dir",
        None,
        "The folder that holds the datasets, as <Game>/<run>. Default: <base_dir>/data if FILE "
        "records its own data, or else the demo's data and settings.",
        values,
    )
    flags.DEFINE_string(
        "ray_address", None, "A Ray cluster's host:port, or auto. Default: this machine.", values
    )
    flags.DEFINE_integer(
        "cpus_per_job",
        None,
        "Cores for each job. With fewer, more jobs run at once. Default: all, divided among the "
        "GPUs, or 4 on Ray.",
        flag_values=values,
    )
    flags.DEFINE_float(
        "gpus_per_job",
        None,
        "GPUs for each job: 0.5 puts two jobs on a card. Default: 1, if there are GPUs.",
        flag_values=values,
    )
    flags.DEFINE_integer(
        "seeds_per_job",
        1,
        "How many seeds of one setting train in one process. On a GPU with JAX, more are faster.",
        flag_values=values,
    )
    flags.DEFINE_boolean(
        "require_gpu", False, "A job that finds no working GPU fails, and does not train.", values
    )
    flags.DEFINE_multi_string(
        "gin_bindings", [], "A setting for every training job, which overrides FILE's", values
    )
    flags.DEFINE_integer("retries", 2, "How often a failed job is resumed.", flag_values=values)
    flags.DEFINE_boolean(
        "dry_run", False, "Check the jobs and print their commands, but run none.", values
    )
    flags.DEFINE_boolean(
        "estimate", True, "First forecast the hours. --noestimate skips that.", values
    )
    flags.DEFINE_boolean("count", False, "Only print the number of jobs.", values)
    flags.DEFINE_integer(
        "index", None, "Only run this job, from 0, in this process.", flag_values=values
    )
