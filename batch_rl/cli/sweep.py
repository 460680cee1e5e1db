"""Train a grid of games, data runs, seeds and bindings, and report on it.

  batch-rl sweep reproductions/cql_1pct.toml --data_dir=data --base_dir=runs/1pct

The same command continues what is unfinished. The files in reproductions/ come
with the package. docs/sweep.md has the format.
"""

from absl import flags

from batch_rl import analysis, cli
from batch_rl.sweep import grid, running
from batch_rl.util import console
from batch_rl.util.errors import BatchRLError

ARGUMENTS = "FILE"
REQUIRED = ()


def define_flags(values: flags.FlagValues) -> None:
    flags.DEFINE_string("base_dir", None, "Gets a folder for each run, and the report.", values)
    flags.DEFINE_string(
        "data_dir", None, "Holds <Game>/<run>. Without it, Pong runs on the demo's data.", values
    )
    flags.DEFINE_string(
        "ray_address", None, "A Ray cluster's host:port, or auto. Default: this machine.", values
    )
    flags.DEFINE_integer(
        "cpus_per_job",
        None,
        "Fewer let more jobs run at once. Default: all, shared among the GPUs; on Ray, 4.",
        flag_values=values,
    )
    flags.DEFINE_float(
        "gpus_per_job",
        None,
        "From 0 to 1: 0.5 puts two jobs on a card. Default: 1, if there are GPUs.",
        flag_values=values,
    )
    flags.DEFINE_integer("retries", 2, "How often a failed job is resumed.", flag_values=values)
    flags.DEFINE_boolean("dry_run", False, "Check all, and print each job's command.", values)
    flags.DEFINE_boolean(
        "estimate", True, "First forecast the hours. --noestimate skips that.", values
    )
    flags.DEFINE_boolean("count", False, "Only print the number of jobs.", values)
    flags.DEFINE_integer(
        "index", None, "Only run this job, from 0, in this process.", flag_values=values
    )


def run(values: flags.FlagValues, file: str, *more: str) -> None:
    options = values.flag_values_dict()
    count, index = options.pop("count"), options.pop("index")
    if more:
        raise BatchRLError(f"Give one sweep file, and not also {more[0]!r}.")
    if count:
        console.report(str(len(grid.read(file).cells)))
    elif values.base_dir is None:
        raise BatchRLError("--base_dir needs a value. See batch-rl sweep --help.")
    elif index is None:
        analysis.sweep(file, **options)
    elif values.dry_run or values.ray_address:
        raise BatchRLError("--index runs one job here, so it takes no --dry_run or --ray_address.")
    else:
        name, *arguments = running.arguments_at(index, file, values.base_dir, values.data_dir)
        cli.run(name, arguments)
