"""Runs `batch-rl download`."""

import functools
import json
import shlex

from absl import flags

from batch_rl.cli import _written
from batch_rl.cli.flags.download import PUBLIC_SOURCE
from batch_rl.data.downloads import atari_runs, d4rl_datasets, rl_unplugged
from batch_rl.envs import atari, emulator_check, roms
from batch_rl.util import console, folders
from batch_rl.util.errors import BatchRLError, UsageError


def run(values: flags.FlagValues) -> None:
    for flag in ("source", "dataset"):
        if values[flag].present and not str(values[flag].value).strip():
            raise _needs_a_value(flag)
    if values.roms:
        _download_roms(values)
    elif values.dataset:
        _download_d4rl(values)
    else:
        _download_atari(values)


def _download_atari(values: flags.FlagValues) -> None:
    for flag in ("game", "run"):
        if not values[flag].value:
            raise _needs_a_value(flag)
    game = atari.Game.named(values.game).name
    chosen = f"data/{game}/{values.run}" if values.output_dir is None else values.output_dir
    output_dir = folders.local_path(chosen, "--output_dir")
    if values.source is None and (absence := rl_unplugged.absence_of(game)):
        raise BatchRLError(f"{absence} Name a copy of its shards with --source.")
    if atari.Game(game).rom_id in roms.ATARI_PY_MD5:
        try:
            roms.fetch()
        except BatchRLError as error:  # The data is sound without it, and `train` asks again.
            console.warn(error.message)
    source = values.source or PUBLIC_SOURCE
    request = atari_runs.Request(source, game, values.run, values.fraction, output_dir)
    written = atari_runs.fetch(request, functools.partial(emulator_check.reward_offset, game))
    _written.report_written(written, values.json)


def _download_roms(values: flags.FlagValues) -> None:
    for flag in ("game", "run", "fraction", "dataset", "output_dir"):
        if values[flag].present:
            raise UsageError(f"--roms fetches only the ROMs, and takes no --{flag}.")
    roms.fetch(folders.optional_local_path(values.source, "--source"))
    count, folder = len(roms.ATARI_PY_MD5), str(roms.folder())
    words = f"The {count} ROMs that differ from ale-py's are in {folder}, with their MD5s checked."
    console.report(json.dumps({"roms": count, "folder": folder}) if values.json else words)


def _download_d4rl(values: flags.FlagValues) -> None:
    for flag in ("game", "run", "fraction"):
        if values[flag].value is not None:
            raise UsageError(f"--{flag} is for Atari, and --dataset for D4RL. Give only one.")
    output_dir = None
    if values.output_dir is not None:
        output_dir = folders.local_path(values.output_dir, "--output_dir")
    path = d4rl_datasets.fetch(values.dataset, values.source, output_dir)
    size = path.stat().st_size
    if values.json:
        console.report(json.dumps({"dataset": values.dataset, "path": str(path), "bytes": size}))
        return
    use = f"batch-rl continuous --env_name={values.dataset}"
    if output_dir:
        use += f" --dataset={shlex.quote(str(path))}"
    console.report(console.aligned({"File": f"{path}, {size / 1e6:,.1f} MB", "Use": use}))


def _needs_a_value(flag: str) -> UsageError:
    return UsageError(f"--{flag} needs a value. See batch-rl download --help.")
