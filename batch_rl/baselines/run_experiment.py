"""A module that gin files import."""

from batch_rl.launch.runners import LoggedRunner as LoggedRunner
