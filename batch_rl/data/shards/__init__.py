"""Reads Dopamine's replay shards. Start at `replay.py`, which finds those of a run."""
