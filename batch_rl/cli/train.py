"""Runs `batch-rl train`."""

from absl import flags

from batch_rl.launch import from_flags, training
from batch_rl.launch.flags import Flags
from batch_rl.util import console


def run(values: flags.FlagValues) -> None:
    if values["replay_dir"].present > 1:
        console.warn(
            f"--replay_dir is given more than once, and only the last counts: {values.replay_dir}. "
            "To train on several, use --replay_dirs=A,B."
        )
    common = Flags.among(values.flag_values_dict())
    job = from_flags.replay_job(
        common, values.replay_dir, values.agent_name, values.init_checkpoint_dir, values.replay_dirs
    )
    training.train(job)
