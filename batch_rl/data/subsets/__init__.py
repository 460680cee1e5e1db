"""Chooses part of a run, such as the paper's 1%, to train on or to write out."""
