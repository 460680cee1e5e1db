"""Conservative Q-Learning for Atari.

The Python interface is what this module, `batch_rl.fixed_replay`, `batch_rl.data` and
`batch_rl.extensions` list in `__all__`. Everything else is internal; docs/architecture.md is its
map.
"""

import os
from typing import TYPE_CHECKING

from batch_rl._errors import BatchRLError

if TYPE_CHECKING:
    from batch_rl.learning.policies import GreedyPolicy

__all__ = ["BatchRLError", "__version__", "load_policy"]
__version__ = "0.1.0"


def load_policy(
    folder: str | os.PathLike[str],
    *,
    agent: str | None = None,
    num_atoms: int | None = None,
    num_heads: int | None = None,
    vmin: float | None = None,
    vmax: float | None = None,
) -> "GreedyPolicy":
    """Gives the policy of a run's newest checkpoint, with `q_values(states)` and `act(states)`.

    `folder` may also be one checkpoint's file. The keywords say what the original's TensorFlow 1
    checkpoints leave out, and default to its configs. Ours describe themselves, and ignore them.

    Raises:
        BatchRLError: there is no checkpoint, it is damaged, or it needs other keywords.
    """
    from batch_rl import _stored_networks  # It imports the tensor library.

    return _stored_networks.load_policy(folder, agent, num_atoms, num_heads, vmin, vmax)
