"""The recipe of `batch-rl continuous`: CQL on a dataset with continuous actions."""
