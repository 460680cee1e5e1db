"""With no data at all: record Pong with a scripted player, learn from it, and show the result."""

import dataclasses
import json
import shutil
import textwrap
from pathlib import Path

from batch_rl.config.datasets import DemoRecording
from batch_rl.data.shards import replay
from batch_rl.data.shards.manifests import Manifest
from batch_rl.data.writing import output
from batch_rl.data.writing.recorder import Recorder
from batch_rl.envs import atari, players, recording, scripted_pong
from batch_rl.launch.claims import Claim
from batch_rl.launch.jobs import ReplayJob
from batch_rl.util import console, safe_files, seeding

GAME = "Pong"
_DATA_VERSION = 1  # Names the cache folder: raise it when the recording changes.
_SUMMARY = "demo.json"
_EMULATORS = 4
_ROWS_PER_SHARD = 25000
_MAX_EPISODE_STEPS = 27000


def folder(cache_dir: Path, settings: DemoRecording) -> Path:
    return cache_dir / f"demo_pong_v{_DATA_VERSION}_{settings.steps}_{settings.epsilon}"


def prepare(job: ReplayJob) -> None:
    """Says that this is a demo, and records its data if that is missing."""
    assert job.demo_recording
    introduction = (
        "DEMO: no --replay_dir was given, so this run does not use the DQN Replay Dataset, and "
        f"its scores are not the paper's. It learns from {job.demo_recording.steps:,} steps of a "
        "scripted Pong player, and configs/demo.gin overrides your gin files with:"
    )
    changes = [f"  {binding}" for binding in job.bindings if binding.name in job.presets]
    console.report("\n".join([textwrap.fill(introduction, 80), *changes, ""]))
    record_if_missing(Path(job.dataset), job.demo_recording)


def conclude(job: ReplayJob, claim: Claim) -> None:
    from batch_rl.launch.replay import demo_results  # noqa: PLC0415  Only it needs ffmpeg.

    assert job.game
    summary = json.loads(Path(job.dataset, _SUMMARY).read_bytes())
    for seed, run in claim.folders.items():
        demo_results.show(run, job.game, seed, summary["returns_of_whole_games"])


def record_if_missing(replay_dir: Path, settings: DemoRecording) -> None:
    """A recording that was cut short, or has lost a file since, is made again."""
    if _is_whole(replay_dir):
        return
    replay_dir.mkdir(parents=True, exist_ok=True)
    with safe_files.lock(replay_dir / ".lock", wait=True):
        if _is_whole(replay_dir):  # Another run recorded it while we waited.
            return
        for name in (replay.LOGS, replay.UNFINISHED_LOGS):
            shutil.rmtree(replay_dir / name, ignore_errors=True)
        summary = {
            "format_version": _DATA_VERSION,
            "demo": True,
            **dataclasses.asdict(settings),
            "returns_of_whole_games": _record(replay_dir, settings),
            "file_sizes": _file_sizes(replay_dir),
        }
        safe_files.write_text(replay_dir / _SUMMARY, json.dumps(summary) + "\n")


def _is_whole(replay_dir: Path) -> bool:
    try:
        recorded_sizes = json.loads((replay_dir / _SUMMARY).read_bytes())["file_sizes"]
    except (FileNotFoundError, KeyError, ValueError):
        return False
    return bool(recorded_sizes == _file_sizes(replay_dir))


def _file_sizes(replay_dir: Path) -> dict[str, int]:
    return {file.name: file.stat().st_size for file in sorted(replay_dir.glob(f"{replay.LOGS}/*"))}


def _record(replay_dir: Path, settings: DemoRecording) -> list[float]:
    game, rng = atari.Game(GAME), seeding.generator(0, seeding.Purpose.RECORDING)
    plan = Manifest("DEMO: a scripted Pong player", num_actions=game.num_actions)
    with (
        output.claim(replay_dir, plan) as shards,
        console.progress("Recording the demo's data", settings.steps, "steps") as advance,
    ):
        with Recorder(shards, game.spec, _ROWS_PER_SHARD, "scripted") as recorder:
            games = recording.RecordedGames(game, _EMULATORS, _MAX_EPISODE_STEPS, recorder, rng)
            player = players.memoryless(scripted_pong.act)
            games.play(player, settings.epsilon, settings.steps, advance)
        shards.publish()
    return shards.manifest.returns_of_whole_episodes()
