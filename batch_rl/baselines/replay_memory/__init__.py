"""The replay buffer's settings, at the module paths that the original's gin files import."""
