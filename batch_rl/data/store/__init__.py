"""Holds the chosen frames in memory, losslessly and many times smaller."""
