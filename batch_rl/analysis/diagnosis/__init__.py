"""What the data alone can tell of a run."""
