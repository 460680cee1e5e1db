"""Prints how many transitions each shard of a run gives at a data fraction. Reads no frames.

python data_scripts/count_transitions.py --replay_dir=Pong/1 --fraction=0.01
"""

import sys
from pathlib import Path

from absl import app, flags

from batch_rl import BatchRLError
from batch_rl.data import selection

_REPLAY_DIR = flags.DEFINE_string("replay_dir", None, "A run, or its replay_logs.", required=True)
_FRACTION = flags.DEFINE_float("fraction", 1.0, "The share of each shard to keep.", 0.0, 1.0)


def main(_arguments: list[str]) -> None:
    try:
        rows = selection.select(Path(_REPLAY_DIR.value), fraction=_FRACTION.value)
    except BatchRLError as error:
        sys.exit(f"error: {error.message}")
    for part in rows.parts:
        print(f"shard {part.shard.number}: {part.num_transitions:,} of {part.num_rows:,} rows")
    print(f"{rows.num_transitions:,} transitions")


if __name__ == "__main__":
    app.run(main)
