"""Train an online agent, and record all its experience as a dataset.

  batch-rl record --gin_files=configs/baselines/pqn_classic.gin --base_dir=cartpole

The shards go to <base_dir>/replay_logs. The same command resumes a run.
`python -um batch_rl.baselines.train` takes the same flags.
"""

from absl import flags

from batch_rl.cli import _training_flags

REQUIRED = ()


def define_flags(values: flags.FlagValues) -> None:
    _training_flags.define(values)
    flags.DEFINE_string(
        "agent_name",
        None,
        "dqn, quantile, random, pqn or pqn_lstm. Default: the one that the gin files bind, or dqn.",
        values,
    )
    flags.DEFINE_integer(
        "seed",
        0,
        "Decides the initial weights, the games and the batches. Default: 0.",
        lower_bound=0,
        flag_values=values,
    )


def run(values: flags.FlagValues) -> None:
    from batch_rl.baselines import _job, _training

    _training.train(_job.from_flags(**values.flag_values_dict()))
