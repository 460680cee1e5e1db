"""Turns stored rows into batches of transitions."""
