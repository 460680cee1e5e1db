"""Imports JAX with the job's share of the machine. MinAtar needs it on either back end."""

import os

from batch_rl.util import allocation, quiet

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # So that jobs can share a card.
THREADS = int(os.environ.setdefault("PJRT_NPROC", str(allocation.cores())))

with quiet.start_up():
    import jax as jax
