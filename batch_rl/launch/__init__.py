"""Internal. The way from a command's flags, or from Python, to the iteration loop.

from_flags or runners -> Job -> training.train -> a recipe: replay, online or continuous
"""
