"""Store an Atari dataset as a tape: its inputs, without its frames.

  batch-rl pack --replay_dir=Pong/1 --game=Pong --output=pong.tape

A tape takes under a byte a step. It works wherever --replay_dir does, and the
emulator draws the same frames again. An episode that the emulator cannot
retrace keeps its frames.
"""

from absl import flags

from batch_rl.cli.flags import _data

REQUIRED = ("replay_dir", "output")


def define(values: flags.FlagValues) -> None:
    _data.define_replay_dir(values)
    flags.DEFINE_string(
        "game", None, "The Atari game. Default: the one that a recording names.", values
    )
    flags.DEFINE_string("output", None, "The file to write, which ends in .tape.", values)
    _data.define_json(values)
