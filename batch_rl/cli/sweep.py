"""Runs `batch-rl sweep`."""

import os

from absl import flags

from batch_rl import analysis, cli
from batch_rl.sweep import grid, running
from batch_rl.util import console
from batch_rl.util.errors import BatchRLError


def run(values: flags.FlagValues, file: str, *more: str) -> None:
    options = values.flag_values_dict()
    count, index = options.pop("count"), options.pop("index")
    if more:
        raise BatchRLError(f"Give one sweep file, and not also {more[0]!r}.")
    if count:
        console.report(str(len(grid.read(file).cells)))
    elif index is None:
        analysis.sweep(file, **options)
    elif values.dry_run or values.ray_address:
        raise BatchRLError("--index runs one job here, so it takes no --dry_run or --ray_address.")
    else:
        arguments, environment = running.job_at(
            index,
            file,
            values.base_dir,
            values.data_dir,
            require_gpu=values.require_gpu,
            gin_bindings=values.gin_bindings,
        )
        os.environ.update(environment)
        cli.run(arguments[0], arguments[1:])
