"""Fetches the public datasets, and converts RL Unplugged's episode files into shards."""
