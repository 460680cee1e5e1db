"""`batch-rl import` as a script. It takes the same flags; try --help."""

import sys

from batch_rl import cli

if __name__ == "__main__":
    sys.exit(cli.main(["import", *sys.argv[1:]]))
