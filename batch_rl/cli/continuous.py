"""Runs `batch-rl continuous`."""

from absl import flags

from batch_rl.agents.continuous_cql import ContinuousCQLAgent
from batch_rl.cli.flags.continuous import NUMBERS, SWITCHES
from batch_rl.launch import from_flags, training
from batch_rl.launch.flags import Flags
from batch_rl.util.errors import UsageError


def run(values: flags.FlagValues) -> None:
    env_name = values.env if values.env_name is None else values.env_name
    if values.env not in (None, env_name):
        raise UsageError("--env and --env_name are one flag. Give one.")
    common = Flags.among(values.flag_values_dict())
    training.train(from_flags.continuous_job(common, values.dataset, env_name, _shorthands(values)))


def _shorthands(values: flags.FlagValues) -> dict[str, tuple[str, object]]:
    """By flag, the setting that it binds and the value."""
    bound: dict[str, tuple[str, object]] = {}
    for flag in NUMBERS:
        if values[flag].present:
            bound[flag] = ContinuousCQLAgent.aliases.get(flag, flag), values[flag].value
    for flag in SWITCHES:
        if values[flag].present:
            bound[flag] = flag, values[flag].value == "True"
    if values.gpu is not None:
        bound["gpu"] = "tf_device", f"/gpu:{values.gpu}"
    return bound
