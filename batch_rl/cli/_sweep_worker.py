"""The process of one job of a sweep: `python -m <this> FOLDER COMMAND [flags]`."""

import sys
from pathlib import Path

from batch_rl import cli
from batch_rl.sweep import worker

if __name__ == "__main__":
    worker.take_over(Path(sys.argv[1]))
    sys.exit(cli.main(sys.argv[2:]))
