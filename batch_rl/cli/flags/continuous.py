"""Train CQL or a baseline for continuous actions, on D4RL's, Minari's or RLlib's data.

  batch-rl continuous --env_name=hopper-medium-v2 --base_dir=runs/hopper
  batch-rl continuous --dataset=FILE --env_name=Pendulum-v1 \\
    --gin_files=configs/continuous/pendulum.gin

With no data at all, it runs a demo. The same command resumes a run.
`python -um batch_rl.continuous.train` takes the same flags.
"""

from collections.abc import Callable

from absl import flags

from batch_rl.cli.flags import _training

REQUIRED = ()
NUMBERS: dict[str, Callable[..., object]] = {
    "min_q_weight": flags.DEFINE_float,
    "lagrange_thresh": flags.DEFINE_float,
    "min_q_version": flags.DEFINE_integer,
    "policy_lr": flags.DEFINE_float,
    "policy_eval_start": flags.DEFINE_integer,
}
SWITCHES = ("max_q_backup", "deterministic_backup")
_SHORTHAND = "Sets the agent's setting of this name, and overrides gin."


def define(values: flags.FlagValues) -> None:
    flags.DEFINE_string(
        "dataset",
        None,
        "A D4RL .hdf5 file; a Minari dataset's folder or ID; or RLlib's JSON lines, as a file, a "
        ".zip, a folder or a quoted glob. Default: a D4RL name's own file.",
        values,
    )
    flags.DEFINE_list(
        "datasets", None, "In place of --dataset, several of one environment: A,B.", values
    )
    flags.DEFINE_string(
        "env_name",
        None,
        "The environment for evaluation: a Gymnasium ID, my_module:MyTask-v0, or a D4RL name, "
        "which also picks the data and the config. Without one, the agent is not evaluated.",
        values,
    )
    flags.DEFINE_string("env", None, "Another name for --env_name.", values)
    _training.define(values)
    flags.DEFINE_string(
        "agent_name",
        None,
        "cql, iql, td3_bc or bc. Default: the one that the gin files bind, or else cql.",
        values,
    )
    flags.DEFINE_string(
        "init_checkpoint_dir", None, "Start from the newest weights in this run folder.", values
    )
    _training.define_cache_dir(values)
    for name, define in NUMBERS.items():
        define(name, None, _SHORTHAND, flag_values=values)
    for name in SWITCHES:
        flags.DEFINE_enum(name, None, ["True", "False"], _SHORTHAND, values, case_sensitive=False)
    flags.DEFINE_integer("gpu", None, "The number of the GPU to train on.", 0, flag_values=values)
