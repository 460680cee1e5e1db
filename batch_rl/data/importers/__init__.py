"""Reads other formats: arrays in .npz or HDF5, and D4RL's, Minari's and RLlib's datasets."""
