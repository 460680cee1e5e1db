"""Internal. All the mathematics, as pure functions of named arrays, written in `keras.ops`.

Start at `cql.py`. Shapes use B for the batch, A for actions and N for the outputs of each action.
"""
