"""Internal. Replay shards: reading, choosing rows, sampling and writing, all in NumPy."""
