"""Runs `batch-rl train`."""

from absl import flags

from batch_rl.launch import from_flags, training
from batch_rl.launch.flags import Flags


def run(values: flags.FlagValues) -> None:
    common = Flags.among(values.flag_values_dict())
    job = from_flags.replay_job(
        common, values.replay_dir, values.agent_name, values.init_checkpoint_dir, values.replay_dirs
    )
    training.train(job)
