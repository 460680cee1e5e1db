"""CQL for continuous actions, on soft actor-critic. docs/continuous-cql.md explains it.

Here actions lie in [-1, 1]. Shapes use B for the batch, N for the actions that are drawn for each
state, and D for an action's size.
"""
