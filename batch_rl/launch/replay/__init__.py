"""The recipe of `batch-rl train`: offline Q-learning on replay shards."""
