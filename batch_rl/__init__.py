"""Conservative Q-Learning for Atari.

The Python interface is what this module, `fixed_replay`, `baselines`, `continuous`, `data`,
`extensions` and `analysis` list in `__all__`. Everything else is internal; docs/architecture.md is
its map.
"""

import os

from batch_rl.compat.tf1_checkpoints import Description
from batch_rl.experiment import stored_networks
from batch_rl.learning.descriptions import Policy
from batch_rl.util.errors import BatchRLError
from batch_rl.util.version import VERSION

__all__ = ["BatchRLError", "__version__", "load_policy"]
__version__ = VERSION


def load_policy(
    folder: str | os.PathLike[str],
    *,
    checkpoint: str | int | None = None,
    agent: str | None = None,
    num_atoms: int | None = None,
    num_heads: int | None = None,
    vmin: float | None = None,
    vmax: float | None = None,
) -> Policy:
    """Gives a run's policy, with `q_values(states)` and `act(states)`.

    A continuous agent's also takes `q_values(states, actions)`.

    Args:
        folder: a run folder, ours or the original's, or one checkpoint's file.
        checkpoint: 'last' (the default), 'best', 'peak', or the number in a checkpoint's name.
        agent: for the original's TensorFlow 1 checkpoints, which do not describe themselves:
            'dqn', 'c51', 'multi_head_dqn' or 'quantile'.
        num_atoms: of such a checkpoint, if not as in the original's configs.
        num_heads: of such a checkpoint, if not 200.
        vmin: of such a checkpoint, if not -vmax.
        vmax: of such a checkpoint, if not 10.

    Raises:
        BatchRLError: there is no checkpoint, it is damaged, or it needs other keywords.
    """
    path = stored_networks.find(folder, "load_policy's folder", checkpoint)
    description = Description(agent, num_atoms, num_heads, vmin, vmax)
    return stored_networks.load(path, description).policy()
