"""Runs `batch-rl continuous`."""

from collections.abc import Iterator

from absl import flags

from batch_rl.agents.continuous import ContinuousAgent
from batch_rl.agents.continuous_cql import ContinuousCQLAgent
from batch_rl.cli import _training, demo
from batch_rl.cli.flags.continuous import NUMBERS, SWITCHES
from batch_rl.config.environments import GymEnvironment
from batch_rl.training import from_gin, starting
from batch_rl.training.gin_files import Statement
from batch_rl.util.errors import UsageError


def run(values: flags.FlagValues) -> None:
    job = from_gin.continuous_job(_training.request(values, "dataset"), list(_shorthands(values)))
    if job.is_demo:
        demo.prepare_pendulum(job)
    starting.train(job)


def _shorthands(values: flags.FlagValues) -> Iterator[Statement]:
    """The bindings that flags stand for."""
    for flag in (*NUMBERS, *SWITCHES):
        if values[flag].present:
            value = values[flag].value == "True" if flag in SWITCHES else values[flag].value
            agent = ContinuousAgent if hasattr(ContinuousAgent, flag) else ContinuousCQLAgent
            if agent is ContinuousCQLAgent and values.agent_name not in (None, agent.agent_name):
                raise UsageError(f"--{flag} is for CQL, not for --agent_name={values.agent_name}.")
            yield Statement("", agent.gin_name, agent.aliases.get(flag, flag), value, f"--{flag}")
    if values.gpu is not None:
        yield Statement("", ContinuousAgent.gin_name, "tf_device", f"/gpu:{values.gpu}", "--gpu")
    env_name = values.env if values.env_name is None else values.env_name
    if values.env not in (None, env_name):
        raise UsageError("--env and --env_name are one flag. Give one.")
    if env_name is not None:
        for name, value in (("environment_name", env_name), ("version", None)):
            yield Statement("", GymEnvironment.gin_name, name, value, "--env_name")
