"""Record a fixed policy as a dataset.

  batch-rl collect --game=Pong --policy=runs/pong --epsilon=0.1 \\
    --steps=1000000 --output_dir=pong_expert
  batch-rl collect --policy=hopper_medium-v2.hdf5 --steps=1000000 --output_dir=anew

The same command resumes a recording of discrete actions that was stopped.
"""

from absl import flags

from batch_rl.cli.flags import _data, _trained

REQUIRED = ("policy", "steps", "output_dir")


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_string(
        "game",
        None,
        "An Atari game such as Pong, or a Gymnasium ID such as CartPole-v1 or my_module:MyTask-v0. "
        "Default: the game that the policy was trained for.",
        values,
    )
    flags.DEFINE_multi_string(
        "policy",
        None,
        "Who plays: random, scripted (for Pong), a run folder, a checkpoint's file, a D4RL file, "
        "or module:function, which maps a state to an action. Several policies share the steps "
        "equally",
        values,
    )
    flags.DEFINE_string(
        "output_dir",
        None,
        "The folder to write in. Discrete actions go to replay_logs/, and others to a .hdf5 file.",
        values,
    )
    flags.DEFINE_multi_float(
        "epsilon",
        [],
        "The probability of a random action, for all policies or for each. Default: a run's "
        "epsilon_eval, and 0 for scripted",
        flag_values=values,
    )
    _trained.define_checkpoint(values)
    for name, default, meaning in (
        ("steps", None, "How many steps to record."),
        ("seed", 0, "Decides the games and the random actions. Default: 0."),
        ("num_envs", None, "Games played at once. Default: one for 10,000 steps, up to 16."),
        ("max_steps_per_episode", 27000, "Where an episode is truncated. Default: 27000."),
        ("frame_stack", None, "How many images make a state. Default: the policy's, or 4."),
        (
            "rows_per_shard",
            250000,
            "Rows in each shard. A crash loses the unfinished one. Default: 250000.",
        ),
    ):
        flags.DEFINE_integer(name, default, meaning, flag_values=values)
    flags.DEFINE_boolean(
        "sticky_actions",
        True,
        "Use Atari's sticky actions. --nosticky_actions turns them off.",
        values,
    )
    _trained.define_head_file(values)
    _data.define_json(values)
