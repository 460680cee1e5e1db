"""Train an online agent, and record all its experience as a dataset.

  batch-rl record --gin_files=configs/baselines/pqn_classic.gin --base_dir=cartpole

The shards go to <base_dir>/replay_logs. The same command resumes a run.
`python -um batch_rl.baselines.train` takes the same flags.
"""

from absl import flags

from batch_rl.cli.flags import _training

REQUIRED = ()


def define(values: flags.FlagValues) -> None:
    _training.define(values)
    flags.DEFINE_string(
        "agent_name",
        None,
        "The agent: dqn, quantile, random, pqn or pqn_lstm. Default: the one that the gin files "
        "bind, or dqn.",
        values,
    )
    flags.DEFINE_string(
        "init_checkpoint_dir",
        None,
        "Another run's folder, such as an offline agent's, whose newest weights a DQN starts from.",
        values,
    )
    flags.DEFINE_string(
        "replay_dir", None, "Offline data, from which a DQN draws a part of each batch.", values
    )
