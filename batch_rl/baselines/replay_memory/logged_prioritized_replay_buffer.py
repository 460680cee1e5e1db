"""The original's quantile.gin imports this. Its buffer is `WrappedLoggedReplayBuffer` here."""
