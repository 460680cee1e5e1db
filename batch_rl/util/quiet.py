"""Importing a tensor library without its banners."""

import contextlib
import os
import sys
from collections.abc import Iterator


@contextlib.contextmanager
def start_up() -> Iterator[None]:
    """TensorFlow writes its first lines from C++, before it reads its log level."""
    if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "0":
        yield
        return
    sys.stderr.flush()
    stderr = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
