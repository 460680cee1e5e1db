"""Runs a grid of trainings.

grid -> planning -> running, which starts jobs in a pool and shows their status -> reporting
"""
