"""Each subcommand's help and flags. They import nothing slow, so that `--help` answers at once.

A module has `define(values)` and its `REQUIRED` flags, and its docstring is the help. If the
subcommand takes arguments without a flag, the module names them in `ARGUMENTS`.
"""
