"""Profiles the paper's config on the back end that KERAS_BACKEND names, and lists the costs."""

import argparse
import collections
import contextlib
import tempfile
import time
from pathlib import Path
from typing import Any

import compare
import jax
import ours

from batch_rl import backend

_ROWS = 25
# On a CPU, these wrap the operations, and would count their time again.
_WRAPPERS = (
    *("$", "Eager", "Executor", "Thunk", "TFE_", "Kernel", "Block", "Cpu", "Pj"),
    *("function", "while.", "on_cpu"),
)


def _tracing(folder: str) -> contextlib.AbstractContextManager[Any]:
    if backend.name() == "jax":
        return jax.profiler.trace(folder)  # type: ignore[no-any-return]
    import tensorflow as tf

    return tf.profiler.experimental.Profile(folder)  # type: ignore[no-any-return]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument(
        "--precision", default="float32", choices=["float32", "tensorfloat32", "bfloat16"]
    )
    parser.add_argument("--continuous", action="store_true", help="continuous CQL, not Atari's")
    parser.add_argument("--small", action="store_true", help="the small network, not the paper's")
    flags = parser.parse_args()

    device, count = ours.select_device(flags.gpu, flags.precision), 500 if flags.gpu else 40
    with device.as_default(), tempfile.TemporaryDirectory() as scratch:
        if flags.continuous:
            compare.make_up_vectors(vectors := Path(scratch, "vectors.npz"))
            trainer = ours.prepare_continuous(str(vectors), device, flags.precision)
        else:
            _, trainer = ours.prepare(
                str(compare.RECORDED_PONG), device, flags.precision, small=flags.small
            )
        list(trainer.advance([0], 0, count))
        with _tracing(scratch):
            began = time.perf_counter()
            list(trainer.advance([0], count, 2 * count))
            seconds = time.perf_counter() - began
        trace = jax.profiler.ProfileData.from_file(str(next(Path(scratch).rglob("*.xplane.pb"))))

    nanoseconds: collections.Counter[str] = collections.Counter()
    calls: collections.Counter[str] = collections.Counter()
    for plane in trace.planes:
        for line in plane.lines if ("GPU" in plane.name) == flags.gpu else ():
            for event in line.events if "Stream" in line.name or not flags.gpu else ():
                if not event.name.startswith(_WRAPPERS):
                    nanoseconds[event.name] += event.duration_ns
                    calls[event.name] += 1
    print(f"{backend.name()} on {device.description}: {1000 * seconds / count:.3f} ms an update.")
    print("Operations may overlap.\n ms/update  calls/update  operation")
    for name, total in nanoseconds.most_common(_ROWS):
        print(f"{total / 1e6 / count:10.3f}{calls[name] / count:14.1f}  {name[-90:]}")
    print(f"{nanoseconds.total() / 1e6 / count:10.3f}{calls.total() / count:14.1f}  all")


if __name__ == "__main__":
    main()
