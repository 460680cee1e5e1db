"""Conservative Q-Learning for Atari.

The Python interface is what this module, `batch_rl.fixed_replay` and `batch_rl.data` list in
`__all__`. Everything else is internal; docs/architecture.md is its map.
"""

from batch_rl._errors import BatchRLError

__all__ = ["BatchRLError", "__version__"]
__version__ = "0.1.0"
