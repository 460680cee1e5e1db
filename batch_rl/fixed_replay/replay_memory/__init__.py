"""The data's settings, at the module path that the original's gin files import."""
