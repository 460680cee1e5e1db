"""What a run without data of its own says at its start, and shows at its end."""

import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from batch_rl.analysis import trained
from batch_rl.envs import d4rl_recording, gyms, scripted_pendulum
from batch_rl.runs import metrics
from batch_rl.runs.metrics import Line
from batch_rl.runs.run_folder import RunFolder
from batch_rl.training.jobs import AnyJob, ContinuousJob
from batch_rl.util import console, safe_files, seeding

_PENDULUM_STEPS = 20000
_TORQUE_NOISE = 0.6  # A standard deviation.


def introduce(job: AnyJob) -> None:
    introduction = (
        f"DEMO: no --replay_dir was given, so this run learns from {job.datasets[0]}, the whole "
        "replay of a small DQN. That is not the DQN Replay Dataset, and the scores are not the "
        "paper's. configs/demo.gin overrides your gin files with:"
    )
    changes = [f"  {binding}" for binding in job.bindings if binding.name in job.presets]
    console.report("\n".join([textwrap.fill(introduction, 80), *changes, ""]))


def prepare_pendulum(job: ContinuousJob) -> None:
    """Introduces the continuous demo, and records its data if the cache lacks it."""
    file, name = Path(job.datasets[0]), scripted_pendulum.GAME
    introduction = (
        f"DEMO: no --dataset was given, so this run learns from {_PENDULUM_STEPS:,} steps of a "
        f"scripted controller with noise in {name}, with configs/continuous/pendulum.gin under "
        "your settings."
    )
    console.report(textwrap.fill(introduction, 80) + "\n")
    game, rng = gyms.Game(name), seeding.generator(0, seeding.Purpose.RECORDING)
    low, high = game.action_bounds

    def act(observation: np.ndarray) -> np.ndarray:
        torque = scripted_pendulum.act(observation) + rng.normal(0, _TORQUE_NOISE)
        return np.asarray(torque.clip(low, high), np.float32)

    file.parent.mkdir(parents=True, exist_ok=True)
    with safe_files.lock(file.with_suffix(".lock"), wait=True):
        if not file.exists():
            arrays = d4rl_recording.record(game, act, _PENDULUM_STEPS, rng)
            arrays["actions"] /= high if job.buffer.actions_are_normalized else 1
            d4rl_recording.write(file, arrays)


def conclude(folder: RunFolder) -> None:
    """Shows the agent's return beside the data's and the recorder's, with a curve and a video."""
    from batch_rl.envs import video  # noqa: PLC0415  Only the demo's end needs ffmpeg.

    evaluated = [line for line in metrics.read(folder.metrics) if "eval_average_return" in line]
    if not evaluated:
        console.report("\nDEMO: evaluation is off, so there is no score, curve or video.")
        return
    run = trained.open_run(folder.path, None, {})
    data, game, seed, last = run.data, run.game(None), folder.record().seed, evaluated[-1]
    assert data and data.recorder_return is not None, "Every built-in dataset has it."
    references = {"The DQN that recorded the data, at its end": data.recorder_return}
    if data.mean_return is not None:  # A small subset may hold no whole episode.
        clipped = ", with clipped rewards" * data.returns_are_clipped
        references = {f"The data's episodes{clipped}": data.mean_return} | references

    curve_path, video_path = folder.path / "learning_curve.png", folder.path / "agent.mp4"
    title = f"DEMO: {game.name} from the built-in dataset, not the paper's"
    _draw_returns(curve_path, evaluated, references, title)
    actor = run.stored.vector_policy()
    rng, longest = seeding.generator(seed, seeding.Purpose.VIDEO), max(last["eval_episode_lengths"])
    video.film(video_path, game, actor, actor.q_values, rng, longest, f"DEMO: {game.name}")

    agent = f"This agent, in {len(last['eval_episode_returns'])} episode(s)"
    returns = references | {agent: last["eval_average_return"]}
    table = console.aligned({name: f"{value:8,.1f}" for name, value in returns.items()})
    console.report(f"\nDEMO: mean returns in {game.name}\n{textwrap.indent(table, '  ')}\n")
    console.report(console.aligned({"Learning curve": curve_path, "Video": video_path}))


def _draw_returns(
    path: Path, evaluated: Sequence[Line], references: Mapping[str, float], title: str
) -> None:
    """A PNG of one run's evaluations, with the references' mean returns as level lines."""
    from matplotlib.figure import Figure  # noqa: PLC0415  It takes a second to load.

    figure = Figure(figsize=(7, 4), dpi=150, layout="constrained")
    axes = figure.subplots()
    updates = [line["updates"] for line in evaluated]
    means = [line["eval_average_return"] for line in evaluated]
    axes.plot(updates, means, "o-", color="C0", label="This agent: mean")
    episodes = [(line["updates"], r) for line in evaluated for r in line["eval_episode_returns"]]
    axes.plot(*zip(*episodes, strict=True), ".", color="C0", alpha=0.3, label="One episode")
    for i, (name, score) in enumerate(references.items(), start=1):
        axes.axhline(score, color=f"C{i}", linestyle="--", linewidth=1, label=name)

    axes.set(title=title, xlabel="updates", ylabel="return")
    axes.set_xlim(left=0)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    with safe_files.atomic_write(path) as file:
        figure.savefig(file, format="png")
