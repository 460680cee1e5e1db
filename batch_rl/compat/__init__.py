"""Internal. The names and logs that the original code's users and their tools know."""
