"""Others' datasets of vector observations, read whole: D4RL's, Minari's and RLlib's."""
