"""Writes replay shards, from a user's episodes or from games as they are played."""
