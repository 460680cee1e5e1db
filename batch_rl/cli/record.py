"""Runs `batch-rl record`."""

from absl import flags

from batch_rl.launch import from_flags, training
from batch_rl.launch.flags import Flags


def run(values: flags.FlagValues) -> None:
    common = Flags.among(values.flag_values_dict())
    training.train(
        from_flags.online_job(
            common, values.agent_name, values.replay_dir, values.init_checkpoint_dir
        )
    )
