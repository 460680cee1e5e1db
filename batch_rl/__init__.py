"""Conservative Q-Learning for Atari.

The Python interface is what this module and `batch_rl.fixed_replay` list in `__all__`.
Everything else is internal; docs/architecture.md is its map.
"""

from batch_rl._errors import BatchRLError

__all__ = ["BatchRLError", "__version__"]
__version__ = "0.1.0"
