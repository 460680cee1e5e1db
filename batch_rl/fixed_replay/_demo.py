"""The first run: record Pong with a scripted player, learn from it, and show the result."""

import dataclasses
import json
import shutil
import statistics
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, ClassVar

import batch_rl
from batch_rl.config.registry import Binding, Settings, configurable
from batch_rl.data.shards import replay
from batch_rl.data.shards.manifests import Manifest
from batch_rl.data.writing import output
from batch_rl.data.writing.recorder import Recorder
from batch_rl.envs import atari, games, players, recording, scripted_pong
from batch_rl.experiment import metrics
from batch_rl.experiment.run_folder import RunFolder
from batch_rl.util import console, kinds, safe_files, seeding

GAME = "Pong"
_DATA_VERSION = 1  # Names the cache folder: raise it when the recording changes.
_EMULATORS = 4
_ROWS_PER_SHARD = 25000
_MAX_EPISODE_STEPS = 27000


@configurable("DemoRecording")
@dataclasses.dataclass(kw_only=True)
class DemoRecording(Settings):
    """The demo's data. It is the same for every --seed."""

    _command: ClassVar[str] = "train"

    steps: Annotated[int, kinds.POSITIVE_COUNT] = 100000
    epsilon: Annotated[float, kinds.PROBABILITY] = 0.02


@dataclasses.dataclass(frozen=True)
class Demo:
    recording: DemoRecording
    cache_dir: Path
    changed_names: frozenset[str]  # The settings that configs/demo.gin decides.

    @property
    def replay_dir(self) -> Path:
        name = f"demo_pong_v{_DATA_VERSION}_{self.recording.steps}_{self.recording.epsilon}"
        return self.cache_dir / name

    @property
    def _manifest(self) -> Path:
        return self.replay_dir / "demo.json"

    def announce(self, bindings: Sequence[Binding]) -> None:
        introduction = (
            "DEMO: no --replay_dir was given, so this run does not use the DQN Replay Dataset, and "
            f"its scores are not the paper's. It learns from {self.recording.steps:,} steps of a "
            "scripted Pong player, and configs/demo.gin overrides your gin files with:"
        )
        changes = [f"  {binding}" for binding in bindings if binding.name in self.changed_names]
        console.report("\n".join([textwrap.fill(introduction, 80), *changes, ""]))

    def record_if_missing(self) -> None:
        """A recording that was cut short, or has lost a file since, is made again."""
        if self._is_whole():
            return
        self.replay_dir.mkdir(parents=True, exist_ok=True)
        with safe_files.lock(self.replay_dir / ".lock", wait=True):
            if self._is_whole():  # Another run recorded it while we waited.
                return
            for name in (replay.LOGS, replay.UNFINISHED_LOGS):
                shutil.rmtree(self.replay_dir / name, ignore_errors=True)
            manifest = {
                "format_version": _DATA_VERSION,
                "demo": True,
                **dataclasses.asdict(self.recording),
                "returns_of_whole_games": self._record(),
                "file_sizes": self._file_sizes(),
            }
            safe_files.write_text(self._manifest, json.dumps(manifest) + "\n")

    def _is_whole(self) -> bool:
        try:
            return bool(json.loads(self._manifest.read_bytes())["file_sizes"] == self._file_sizes())
        except (FileNotFoundError, KeyError, ValueError):
            return False

    def _file_sizes(self) -> dict[str, int]:
        return {f.name: f.stat().st_size for f in sorted(self.replay_dir.glob(f"{replay.LOGS}/*"))}

    def _record(self) -> list[float]:
        game, steps = atari.Game(GAME), self.recording.steps
        rng = seeding.generator(0, seeding.Purpose.RECORDING)
        plan = Manifest("DEMO: a scripted Pong player", num_actions=game.num_actions)
        with (
            output.claim(self.replay_dir, plan) as shards,
            console.progress("Recording the demo's data", steps, "steps") as advance,
        ):
            with Recorder(shards, _ROWS_PER_SHARD, "scripted") as recorder:
                played = recording.RecordedGames(
                    game, _EMULATORS, _MAX_EPISODE_STEPS, recorder, rng
                )
                player = players.memoryless(scripted_pong.act)
                played.play(player, self.recording.epsilon, steps, advance)
            shards.publish()
        return shards.manifest.returns_of_whole_episodes()

    def conclude(self, folder: RunFolder, game: games.Game, seed: int) -> None:
        """Prints the score, and leaves a learning curve and a video in the run's folder."""
        from batch_rl.analysis import curves
        from batch_rl.envs import reference_scores, video

        evaluated = [line for line in metrics.read(folder.metrics) if "eval_average_return" in line]
        if not evaluated:
            console.report("\nDEMO: evaluation is off, so there is no score, curve or video.")
            return
        references = {"random play": reference_scores.RANDOM_AND_HUMAN[GAME][0]}
        if returns := json.loads(self._manifest.read_bytes())["returns_of_whole_games"]:
            references["the scripted player"] = statistics.fmean(returns)

        curve_path, video_path = folder.path / "learning_curve.png", folder.path / "agent.mp4"
        title = "DEMO: Pong from a scripted player's data, not the paper's"
        curves.draw_returns(curve_path, evaluated, references, title)
        player = batch_rl.load_policy(folder.path)._player()
        rng = seeding.generator(seed, seeding.Purpose.VIDEO)
        longest_episode = max(evaluated[-1]["eval_episode_lengths"])
        caption = "DEMO: the agent is on the right"
        video.film(video_path, game, player, player.q_values, rng, longest_episode, caption)

        others = "; ".join(f"{name}: {score:.1f}" for name, score in references.items())
        console.report(
            f"\nDEMO score: mean return {evaluated[-1]['eval_average_return']:.1f} over "
            f"{len(evaluated[-1]['eval_episode_returns'])} episodes ({others})\n"
            f"Learning curve: {curve_path}\nVideo: {video_path}"
        )
