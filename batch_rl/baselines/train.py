"""`python -um batch_rl.baselines.train`, the original's entry point, is `batch-rl record`."""

import sys

from batch_rl import cli

if __name__ == "__main__":
    sys.exit(cli.main(["record", *sys.argv[1:]]))
