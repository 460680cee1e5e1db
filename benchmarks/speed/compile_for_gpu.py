"""Compiles the paper's update for an H100, without one, and prints the compiler's counts.

They show a program's structure, and are not speeds: nothing runs, and no kernel is tuned.
docs/performance.md says what to install first.
"""

import argparse
import dataclasses
import functools
import os
import re
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

os.environ |= {
    "KERAS_BACKEND": "jax",
    "JAX_PLATFORMS": "cpu",
    "TF_CPP_MIN_LOG_LEVEL": "2",
    "JAX_SKIP_CUDA_CONSTRAINTS_CHECK": "1",
}

import compare
import jax
import numpy as np
import ours
import xla_listings
from jax.experimental import topologies

from batch_rl import backend
from batch_rl.experiment import feed, trainer

# The card's limits, which the compiler would otherwise ask its driver for.
_H100 = {
    "core_count": 132,
    "fpus_per_core": 128,
    "clock_rate_ghz": 1.98,
    "device_memory_size": 84_942_979_072,
    "memory_bandwidth": 3_352_320_000_000,
    "l2_cache_size": 50 << 20,
    "threads_per_warp": 32,
    "threads_per_block_limit": 1024,
    "threads_per_core_limit": 2048,
    "registers_per_block_limit": 65536,
    "registers_per_core_limit": 65536,
    "shared_memory_per_block": 48 << 10,
    "shared_memory_per_block_optin": 227 << 10,
    "shared_memory_per_core": 228 << 10,
    "thread_dim_limit_x": 1024,
    "thread_dim_limit_y": 1024,
    "thread_dim_limit_z": 64,
    "block_dim_limit_x": 2**31 - 1,
    "block_dim_limit_y": 65535,
    "block_dim_limit_z": 65535,
    "cuda_compute_capability": "{ major: 9 feature_extension: ACCELERATED_FEATURES }",
    "driver_version": '"13.0.0"',
    "runtime_version": '"12.9.0"',
    "compile_time_toolkit_version": '"12.9.0"',
    "dnn_version": '"9.10.0"',
}
_BLOCK = 10  # Updates.
_BATCH_SIZE = 32


def h100() -> Any:
    limits = " ".join(f"{name}: {value}" for name, value in _H100.items())
    target = (
        f'platform_name: "CUDA" gpu_device_info {{ {limits} }} '
        "dnn_version_info { major: 9 minor: 10 } runtime_version { major: 12 minor: 9 }"
    )
    return topologies.get_topology_desc(
        platform="cuda", topology="1x1x1", target_config=target
    ).devices[0]


class Variant(NamedTuple):
    name: str
    precision: str = "float32"
    seeds: int = 1
    has_graphs: bool = True


class Counts(NamedTuple):
    """For one update of all the seeds."""

    kernels: float
    launches: float
    grouped_convolutions: int
    megabytes: float
    gigaflops: float


_VARIANTS = [
    Variant("float32"),
    Variant("TensorFloat-32", "tensorfloat32"),
    Variant("bfloat16", "bfloat16"),
    Variant("float32, no CUDA graphs", has_graphs=False),
    Variant("float32, five seeds vectorised", seeds=5),
]


def count(variant: Variant) -> Counts:
    learner, data = ours.learner_and_data(str(compare.RECORDED_PONG), variant.precision)
    source = feed.Feed.on_device(data, backend.select_device(None), 0, None)
    state = learner.init(0)

    # The program that a trainer calls shows the kernels and the launches.
    batches = source.blocks(0, 0, (1, _BLOCK, _BATCH_SIZE))
    inputs = trainer._Inputs(batches, source.noise(0, 0, (1, _BLOCK, 0)))
    run: Any = trainer._run_blocks
    own: tuple[Any, Any] = state, inputs
    if variant.seeds > 1:
        run, own = trainer._run_seeds, ([state] * variant.seeds, [inputs] * variant.seeds)
    with tempfile.TemporaryDirectory() as folder:
        whole = functools.partial(run, learner, source.layout)
        program = _compile(whole, (*own, np.int32(1), source.store), variant, xla_dump_to=folder)
        # With graphs there is a second listing, whose name adds "after_thunk_passes".
        listing = max(Path(folder).glob("*thunk_sequence*.txt"))
        kernels, launches = xla_listings.kernels_and_launches(listing.read_text(), _BLOCK)
    grouped = len(re.findall(r"(?:feature|batch)_group_count=", program.as_text()))

    # In an update that stands alone, every step runs once and reads all of its inputs.
    one = jax.tree.map(lambda x: x[None], data.sample(_BATCH_SIZE, 0, 0))
    update, arguments = learner.update, (state, one, np.zeros((1, 0), np.float32))
    if variant.seeds > 1:
        update = backend.vectorize(update)
        arguments = jax.tree.map(lambda x: np.stack([x] * variant.seeds), arguments)
    alone = _compile(update, arguments, variant).as_text()
    megabytes, gigaflops = xla_listings.bytes_moved(alone) / 1e6, xla_listings.flops(alone) / 1e9
    return Counts(kernels, launches, grouped, megabytes, gigaflops)


def _compile(function: Any, arguments: Any, variant: Variant, **options: str) -> Any:
    card = h100()
    on_card = jax.sharding.SingleDeviceSharding(card)
    shapes = jax.tree.map(
        lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=on_card), arguments
    )
    gpu = dataclasses.replace(
        backend.select_device(None),
        is_gpu=True,
        uses_tensorfloat32=variant.precision == "tensorfloat32",
    )
    program: Any = gpu.compile(function)
    if not variant.has_graphs:
        options["xla_gpu_enable_command_buffer"] = ""
    with jax.default_device(card):  # The back end chooses its convolutions by that.
        return program.lower(*shapes).compile(options)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    print("| One update | Kernels | Launches by the host | Grouped convolutions | MB | GFLOP |")
    print("|---|--:|--:|--:|--:|--:|")
    for variant in _VARIANTS:
        cells = "{:.0f} | {:.1f} | {} | {:,.0f} | {:.2f}".format(*count(variant))
        print(f"| {variant.name} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
