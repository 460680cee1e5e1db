"""A report's figures. Each is a set of panels: one grid for a paper, or apart for the page."""

import dataclasses
import functools
import io
import math
import textwrap
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from batch_rl.analysis.reports.aggregates import Estimate
from batch_rl.analysis.reports.comparison import MEASURES, Comparison
from batch_rl.analysis.reports.groups import Group
from batch_rl.analysis.reports.summary import STATISTICS, Summary
from batch_rl.envs.reference_scores import references

# Okabe and Ito's, which stay apart for the colour-blind.
_COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#333333")
_DASHES = ("solid", "dashed", "dotted", "dashdot")
_PANEL_WIDTH, _PANEL_HEIGHT = 3.9, 2.7  # Inches.
_MOST_COLUMNS = 3
_MOST_MARKED_POINTS = 12
_STYLE: Any = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
    "font.size": 9,
    "text.parse_math": False,  # A label's dollar signs are text.
    "text.usetex": False,
    "pdf.fonttype": 42,  # Conferences refuse Type 3 fonts.
    "svg.hashsalt": "batch_rl",
}


class Style(NamedTuple):
    color: str
    linestyle: str


@dataclasses.dataclass(frozen=True)
class Chart:
    name: str  # Of its files.
    title: str
    caption: str
    panels: dict[str, Callable[[Axes], None]]  # By title.
    legend: dict[str, Style] = dataclasses.field(default_factory=dict)
    panel_height: float = _PANEL_HEIGHT

    def whole(self, file_format: str) -> bytes:
        return _render(self, list(self.panels), file_format, self.legend)

    def panel(self, title: str) -> bytes:
        return _render(self, [title], "svg", {})


def styles(groups: Sequence[Group]) -> dict[str, Style]:
    return {
        group.label: Style(_COLORS[i % len(_COLORS)], _DASHES[i // len(_COLORS) % len(_DASHES)])
        for i, group in enumerate(groups)
    }


def learning_curves(comparison: Comparison) -> Chart:
    return Chart(
        "learning_curves",
        "Learning curves",
        "The mean raw return, with a band of one standard deviation over runs, as far as all of a "
        "group's runs go. A vertical line marks where the tables compare them, if that is earlier.",
        {game: functools.partial(_curves, comparison, game) for game in comparison.games},
        styles(comparison.groups),
    )


def _curves(comparison: Comparison, game: str, axes: Axes) -> None:
    furthest = 0
    for group, style in zip(comparison.groups, styles(comparison.groups).values(), strict=True):
        if not (curves := [run.returns for run in group.runs if run.game == game]):
            continue
        updates = sorted(set.intersection(*map(set, curves)))
        returns = np.array([[curve[n] for n in updates] for curve in curves])
        mean, furthest = returns.mean(axis=0), max(furthest, *updates, 0)
        marker = "o" if len(updates) <= _MOST_MARKED_POINTS else None
        axes.plot(updates, mean, marker=marker, markersize=3, linewidth=1.4, **style._asdict())
        if len(curves) > 1:
            spread = returns.std(axis=0, ddof=1)
            if len(updates) == 1:
                axes.errorbar(updates, mean, spread, color=style.color, capsize=3)
            axes.fill_between(updates, mean - spread, mean + spread, **_band(style))
    if comparison.limits[game] < furthest:
        axes.axvline(comparison.limits[game], color="gray", linewidth=0.8)
    bottom, top = axes.get_ylim()
    for name, score in zip(("random", comparison.standard), references(game) or (), strict=False):
        if bottom < score < top:
            axes.axhline(score, color="gray", linewidth=0.7, linestyle="dotted")
            place = axes.get_yaxis_transform()
            axes.text(1.01, score, name, transform=place, va="center", color="gray", fontsize=7)
    axes.set(xlabel=comparison.unit, ylabel="return", xlim=(0, None))
    axes.xaxis.set(major_formatter=EngFormatter(sep=""), major_locator=MaxNLocator(5, integer=True))


def aggregate_scores(summary: Summary) -> Chart:
    colors = [style.color for style in styles(list(summary.estimates)).values()]
    labels = [_wrapped(group.label) for group in summary.estimates]
    panels = {
        name: functools.partial(
            _intervals, labels, [own[name] for own in summary.estimates.values()], colors
        )
        for name in STATISTICS
    }
    caption = f"{summary.standard.title()}-normalised {MEASURES['last5']}, with 95% intervals."
    return Chart("aggregates", "Aggregates", caption, dict(panels), panel_height=_height(labels))


def improvements(summary: Summary) -> Chart:
    by_label = styles(list(summary.estimates))
    labels = [_wrapped(f"{x.label} > {y.label}") for x, y in summary.improvements]
    colors = [by_label[x.label].color for x, _ in summary.improvements]

    def draw(axes: Axes) -> None:
        _intervals(labels, list(summary.improvements.values()), colors, axes)
        axes.axvline(0.5, color="gray", linewidth=0.8)
        axes.set_xlim(-0.03, 1.03)

    caption = "The chance that a run of the first beats one of the second, with 95% intervals."
    title = "Probability of improvement"
    return Chart("improvement", title, caption, {title: draw}, panel_height=_height(labels))


def _intervals(labels: list[str], estimates: list[Estimate], colors: list[str], axes: Axes) -> None:
    axes.use_sticky_edges = False
    for i, ((value, low, high), color) in enumerate(zip(estimates, colors, strict=True)):
        if low is not None and high is not None:
            axes.barh(i, high - low, 0.55, low, color=color, alpha=0.4)
        axes.plot([value, value], [i - 0.275, i + 0.275], color=color, linewidth=2)
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.grid(False, axis="y")


def profiles(summary: Summary) -> Chart:
    legend = styles(list(summary.profiles))

    def draw(axes: Axes) -> None:
        for (value, low, high), style in zip(
            summary.profiles.values(), legend.values(), strict=True
        ):
            axes.plot(summary.thresholds, value, linewidth=1.4, **style._asdict())
            if low is not None and high is not None:
                axes.fill_between(summary.thresholds, low, high, **_band(style))
        axes.set(xlabel=f"{summary.standard}-normalised score", ylabel="share of runs above it")

    caption = f"By the {MEASURES['last5']}, with pointwise 95% bands."
    return Chart(
        "profiles", "Performance profiles", caption, {"Performance profiles": draw}, legend
    )


def _band(style: Style) -> dict[str, Any]:
    return {"color": style.color, "alpha": 0.18, "linewidth": 0}


def _wrapped(label: str) -> str:
    return textwrap.fill(label, 26, max_lines=4)


def _height(labels: Sequence[str]) -> float:
    return 0.7 + len(labels) * (0.14 + 0.15 * max(label.count("\n") + 1 for label in labels))


def _render(chart: Chart, titles: list[str], file_format: str, legend: dict[str, Style]) -> bytes:
    columns = 2 if len(titles) == 4 else min(len(titles), _MOST_COLUMNS)
    rows = math.ceil(len(titles) / columns)
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        size = (columns * _PANEL_WIDTH, rows * chart.panel_height)
        figure = Figure(size, dpi=200, layout="constrained")
        for i, title in enumerate(titles, start=1):
            chart.panels[title](figure.add_subplot(rows, columns, i, title=title))
        if legend:
            figure.legend(
                [Line2D([], [], **style._asdict()) for style in legend.values()],
                [textwrap.fill(label, 50) for label in legend],
                loc="upper center",
                bbox_to_anchor=(0.5, 0),
                ncols=max(1, columns * 50 // (min(50, max(map(len, legend))) + 8)),
                frameon=False,
            )
        file = io.BytesIO()
        undated = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(file_format)
        tight = "tight" if legend else None
        figure.savefig(file, format=file_format, bbox_inches=tight, metadata=undated)
    return file.getvalue()
