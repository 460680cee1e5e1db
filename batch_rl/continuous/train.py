"""`python -um batch_rl.continuous.train` is `batch-rl continuous`."""

import sys

from batch_rl import cli

if __name__ == "__main__":
    sys.exit(cli.main(["continuous", *sys.argv[1:]]))
