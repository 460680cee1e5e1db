"""Measures batch_rl and d3rlpy in turn, each in a fresh process, and prints a table."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from batch_rl.data import ReplayReader
from batch_rl.util import allocation

_HERE = Path(__file__).parent
RECORDED_PONG = _HERE.parents[1] / "tests/samples/recorded/Pong/1"
_RIVAL = "d3rlpy"
_TASKS = ["atari", "small", "minatar", "continuous", "iql", "td3_bc"]
_CONTINUOUS_AGENTS = {"continuous": "cql", "iql": "iql", "td3_bc": "td3_bc"}  # By task.
_NO_GRAPHS = "--xla_gpu_enable_command_buffer="


class Variant(NamedTuple):
    name: str
    library: str
    options: dict[str, Any]
    xla_flags: str | None = None


def variants(libraries: list[str]) -> list[Variant]:
    """On a CPU, only the faster back end is worth varying."""
    first = libraries[0]
    return [
        *(Variant(library, library, {}) for library in libraries),
        Variant(f"{first}, bfloat16", first, {"precision": "bfloat16"}),
        Variant(f"{first}, frames on the device", first, {"frames_on_device": True}),
    ]


def gpu_variants(libraries: list[str], store_gigabytes: float) -> list[Variant]:
    """Each setting that has a default for a GPU. The most wanted come first."""
    found = [Variant(library, library, {}) for library in libraries]
    for library in (each for each in libraries if each != _RIVAL):
        found += [
            Variant(f"{library}, {precision}", library, {"precision": precision})
            for precision in ("tensorfloat32", "bfloat16")
        ]
        # The rest vary the fastest precision, in which the host's costs show most.
        fastest, name = {"precision": "bfloat16"}, f"{library}, bfloat16"
        changes: dict[str, dict[str, Any]] = {
            "evaluation overlaps": {"overlap_evaluation": True},
            "5 seeds in turns": {"seeds": 5},
            "5 seeds vectorised": {"seeds": 5, "vectorize_seeds": True},
            f"a store of {store_gigabytes:g} GB": {"store_gigabytes": store_gigabytes},
            "frames on the host": {"frames_on_device": False},
        }
        if library == "jax":
            found.append(Variant(f"{name}, no CUDA graphs", library, fastest, _NO_GRAPHS))
        else:
            del changes["5 seeds vectorised"]
        found += [Variant(f"{name}, {key}", library, fastest | changes[key]) for key in changes]
    if _RIVAL in libraries:
        found.append(Variant(f"{_RIVAL}, compile_graph", _RIVAL, {"compile_graph": True}))
    return found


def continuous_variants(libraries: list[str]) -> list[Variant]:
    found = [Variant(library, library, {}) for library in libraries]
    ours = [library for library in libraries if library != _RIVAL]
    return [*found, Variant(f"{ours[0]}, bfloat16", ours[0], {"precision": "bfloat16"})]


def make_up_vectors(path: Path) -> None:
    """Of Hopper's sizes. The speed does not depend on their values."""
    rng, steps = np.random.default_rng(0), 100_000
    arrays: dict[str, Any] = {
        "observations": rng.normal(size=(steps, 11)).astype(np.float32),
        "actions": rng.uniform(-1, 1, (steps, 3)).astype(np.float32),
        "rewards": rng.normal(size=steps).astype(np.float32),
        "terminals": np.zeros(steps, bool),
        "timeouts": np.arange(steps) % 1000 == 999,
    }
    np.savez(path, **arrays)


def record_minatar(folder: Path) -> None:
    flags = ["--game=MinAtar/Breakout-v1", "--policy=random", "--steps=50000"]
    command = [sys.executable, "-m", "batch_rl", "collect", *flags, f"--output_dir={folder}"]
    subprocess.run(command, check=True, capture_output=True)


def export_steps(replay_dir: str, path: Path) -> None:
    """The same data, for a process that cannot import our reader."""
    episodes = list(ReplayReader(replay_dir).episodes(fragments=True))
    steps: dict[str, Any] = {
        name: np.concatenate([getattr(episode, name) for episode in episodes])
        for name in ("frames", "actions", "rewards")
    }
    last_steps = np.cumsum([len(episode.actions) for episode in episodes]) - 1
    game_over, is_cut = np.zeros((2, len(steps["actions"])), bool)
    game_over[last_steps] = [episode.game_over for episode in episodes]
    is_cut[last_steps] = ~game_over[last_steps]
    np.savez(path, game_over=game_over, is_cut=is_cut, **steps)


def measure(
    task: str, variant: Variant, flags: argparse.Namespace, scratch: Path
) -> dict[str, float] | None:
    options = {"gpu": flags.gpu, "seconds": flags.seconds, "launched": time.time()}
    if variant.library == _RIVAL:
        command = [flags.d3rlpy_python, _HERE / "rival.py"]
        episodes = scratch / ("minatar.npz" if task == "minatar" else "atari.npz")
        options |= {"episodes": str(episodes), "threads": allocation.cores()}
    else:
        command = [sys.executable, _HERE / "ours.py"]
        options["replay_dir"] = str(scratch / task) if task == "minatar" else flags.replay_dir
    if task in _CONTINUOUS_AGENTS:
        options |= {"vectors": str(scratch / "vectors.npz"), "agent_name": _CONTINUOUS_AGENTS[task]}
    environment = {"KERAS_BACKEND": variant.library, "XDG_CACHE_HOME": str(scratch)}
    environment |= {"XLA_FLAGS": variant.xla_flags} if variant.xla_flags else {}
    result = subprocess.run(
        [*command, json.dumps(options | variant.options)],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    if result.returncode:
        print(f"{variant.name} failed:\n{result.stderr[-1500:]}", file=sys.stderr, flush=True)
        return None
    figures: dict[str, float] = json.loads(result.stdout.splitlines()[-1])
    shown = ", ".join(f"{name} {value:,.1f}" for name, value in figures.items())
    print(f"{variant.name}: {shown}", file=sys.stderr, flush=True)
    return figures


def print_table(task: str, results: dict[str, list[dict[str, float]]]) -> None:
    def median(name: str, key: str) -> float:
        return statistics.median(figures[key] for figures in results[name])

    rivals = [median(name, "updates_per_second") for name in results if name.startswith(_RIVAL)]
    is_evaluated = all("evaluation_steps_per_second" in own[0] for own in results.values())
    columns = ["Updates/s", "Range", "Times d3rlpy", "Host memory (GB)", "First update (s)"]
    columns += ["Evaluation steps/s"] * is_evaluated
    print(f"| {task} | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for name in results:
        rates = [figures["updates_per_second"] for figures in results[name]]
        cells = (
            name,
            f"{statistics.median(rates):,.1f}",
            f"{min(rates):,.1f} to {max(rates):,.1f}",
            f"{statistics.median(rates) / max(rivals):.2f}" if rivals else "not measured",
            f"{median(name, 'peak_kib') * 1024 / 1e9:.2f}",
            f"{median(name, 'first_update_seconds'):.1f}",
            *([f"{median(name, 'evaluation_steps_per_second'):,.0f}"] if is_evaluated else []),
        )
        print(f"| {' | '.join(cells)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--d3rlpy_python", help="the Python that has d3rlpy; without it, only ours")
    parser.add_argument("--backends", nargs="+", choices=["tensorflow", "jax"])
    parser.add_argument("--tasks", nargs="+", choices=_TASKS, default=_TASKS)
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--rehearse_gpu", action="store_true", help="a GPU's rows, on the CPU")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=10, help="of updates, once warm")
    parser.add_argument("--replay_dir", default=str(RECORDED_PONG), help="of Pong")
    flags = parser.parse_args()

    libraries = (flags.backends or ["tensorflow", "jax"]) + [_RIVAL] * bool(flags.d3rlpy_python)
    by_task = {
        "atari": variants(libraries),
        "small": [Variant(library, library, {"small": True}) for library in libraries],
        "minatar": [Variant(library, library, {}) for library in libraries],
        **dict.fromkeys(_CONTINUOUS_AGENTS, continuous_variants(libraries)),
    }
    if flags.gpu or flags.rehearse_gpu:
        by_task["atari"] = gpu_variants(libraries, store_gigabytes=20 if flags.gpu else 0.5)
    failed = set()
    with tempfile.TemporaryDirectory() as scratch:
        export_steps(flags.replay_dir, Path(scratch, "atari.npz"))
        if "minatar" in flags.tasks:
            record_minatar(Path(scratch, "minatar"))
            export_steps(f"{scratch}/minatar", Path(scratch, "minatar.npz"))
        make_up_vectors(Path(scratch, "vectors.npz"))
        for task in flags.tasks:
            results: dict[str, list[dict[str, float]]] = {}
            for variant in by_task[task] * flags.rounds:
                if figures := measure(task, variant, flags, Path(scratch)):
                    results.setdefault(variant.name, []).append(figures)
                else:
                    failed.add(f"{task}, {variant.name}")
            print_table(task, results)
            print(flush=True)
    if failed:
        sys.exit(f"Failed: {'; '.join(sorted(failed))}.")


if __name__ == "__main__":
    main()
