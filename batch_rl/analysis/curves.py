"""Learning curves."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from batch_rl.experiment.metrics import Line
from batch_rl.util import safe_files


def draw_returns(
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
