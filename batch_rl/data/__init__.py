"""Replay data in NumPy, without TensorFlow. The names in `__all__` are public.

The modules are internal; docs/architecture.md is their map.
"""

from batch_rl.data.batch import Batch
from batch_rl.data.importers.imports import import_table
from batch_rl.data.reader import ReplayReader
from batch_rl.data.shards.episodes import Episode
from batch_rl.data.writing.writer import ReplayWriter

__all__ = ["Batch", "Episode", "ReplayReader", "ReplayWriter", "import_table"]
