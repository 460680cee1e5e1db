"""`python -um batch_rl.fixed_replay.train`, the original's entry point, is `batch-rl train`."""

import sys

from batch_rl import cli

if __name__ == "__main__":
    sys.exit(cli.main(["train", *sys.argv[1:]]))
