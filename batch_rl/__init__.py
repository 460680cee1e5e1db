"""Conservative Q-Learning for Atari.

The Python interface is what this module, `fixed_replay`, `baselines`, `continuous`, `data`,
`extensions` and `analysis` list in `__all__`. Everything else is internal; docs/architecture.md is
its map.
"""

import os
from typing import TYPE_CHECKING

from batch_rl.util.errors import BatchRLError

if TYPE_CHECKING:
    from batch_rl.learning.descriptions import Policy

__all__ = ["BatchRLError", "__version__", "load_policy"]
__version__ = "0.1.0"


def load_policy(
    folder: str | os.PathLike[str],
    *,
    checkpoint: str | int | None = None,
    agent: str | None = None,
    num_atoms: int | None = None,
    num_heads: int | None = None,
    vmin: float | None = None,
    vmax: float | None = None,
) -> "Policy":
    """Gives a run's policy, with `q_values(states)` and `act(states)`.

    A continuous agent's also takes `q_values(states, actions)`.

    `checkpoint` is 'last' (the default), 'best', 'peak', or the number in a checkpoint's name.
    `folder` may also be one checkpoint's file. The other keywords say what the original's
    TensorFlow 1 checkpoints leave out, and default to its configs. Ours describe themselves.

    Raises:
        BatchRLError: there is no checkpoint, it is damaged, or it needs other keywords.
    """
    from batch_rl.compat.tf1_checkpoints import Description
    from batch_rl.experiment import stored_networks  # It imports the tensor library.

    path = stored_networks.find(folder, "load_policy's folder", checkpoint)
    description = Description(agent, num_atoms, num_heads, vmin, vmax)
    return stored_networks.load(path, description).policy()
