"""`python -m batch_rl` is the `batch-rl` command."""

import sys

from batch_rl import cli

if __name__ == "__main__":
    sys.exit(cli.main())
