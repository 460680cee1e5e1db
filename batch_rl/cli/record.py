"""Train an online agent, and record all its experience as a dataset.

  batch-rl record --gin_files=configs/baselines/pqn_classic.gin --base_dir=cartpole

The shards go to <base_dir>/replay_logs. The same command resumes a run.
`python -um batch_rl.baselines.train` takes the same flags.
"""

from absl import flags

from batch_rl.cli import _training_flags
from batch_rl.launch import from_flags, training

REQUIRED = ()


def define_flags(values: flags.FlagValues) -> None:
    _training_flags.define(values)
    flags.DEFINE_string(
        "agent_name",
        None,
        "dqn, quantile, random, pqn or pqn_lstm. Default: the one that the gin files bind, or dqn.",
        values,
    )


def run(values: flags.FlagValues) -> None:
    training.train(from_flags.online_job(_training_flags.read(values), values.agent_name))
