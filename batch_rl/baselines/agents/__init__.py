"""The agents, at the module paths that the original's gin files import."""
