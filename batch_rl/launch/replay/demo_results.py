"""What the Pong demo shows at its end: a score, a learning curve and a video."""

import statistics
from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from batch_rl.compat.tf1_checkpoints import Description
from batch_rl.envs import reference_scores, video
from batch_rl.envs.games import Game
from batch_rl.experiment import checkpoints, metrics, stored_networks
from batch_rl.experiment.metrics import Line
from batch_rl.experiment.run_folder import RunFolder
from batch_rl.util import console, safe_files, seeding

_WHAT_NEXT = """
This agent mostly imitates its one player. To see CQL learn more than imitation does, run the
paper's experiment in miniature (about two hours on two cores, with the extra `minatar`):
    batch-rl sweep reproductions/minatar.toml"""


def show(folder: RunFolder, game: Game, seed: int, scripted_returns: Sequence[float]) -> None:
    evaluated = [line for line in metrics.read(folder.metrics) if "eval_average_return" in line]
    if not evaluated:
        console.report("\nDEMO: evaluation is off, so there is no score, curve or video.")
        return
    references = {"random play": reference_scores.RANDOM_AND_HUMAN[game.name][0]}
    if scripted_returns:
        references["the scripted player"] = statistics.fmean(scripted_returns)

    curve_path, video_path = folder.path / "learning_curve.png", folder.path / "agent.mp4"
    title = "DEMO: Pong from a scripted player's data, not the paper's"
    _draw_returns(curve_path, evaluated, references, title)
    player = stored_networks.load(checkpoints.paths(folder.checkpoints)[-1], Description()).player()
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
    console.report(_WHAT_NEXT)


def _draw_returns(
    path: Path, evaluated: Sequence[Line], references: Mapping[str, float], title: str
) -> None:
    """A PNG of one run's evaluations, with other players' mean returns as level lines."""
    figure = Figure(figsize=(7, 4), dpi=150, layout="constrained")
    axes = figure.subplots()
    updates = [line["updates"] for line in evaluated]
    means = [line["eval_average_return"] for line in evaluated]
    axes.plot(updates, means, "o-", color="C0", label="the agent: mean")
    episodes = [(line["updates"], r) for line in evaluated for r in line["eval_episode_returns"]]
    axes.plot(*zip(*episodes, strict=True), ".", color="C0", alpha=0.3, label="one episode")
    for i, (name, score) in enumerate(references.items(), start=1):
        axes.axhline(score, color=f"C{i}", linestyle="--", linewidth=1, label=name)

    axes.set(title=title, xlabel="updates", ylabel="return")
    axes.set_xlim(left=0)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=2 + len(references), frameon=False)
    with safe_files.atomic_write(path) as file:
        figure.savefig(file, format="png")
