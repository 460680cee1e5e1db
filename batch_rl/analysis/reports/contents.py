"""What a report's tables hold."""

import statistics
from collections.abc import Callable, Sequence

from batch_rl.analysis.reports import aggregates, corl, groups
from batch_rl.analysis.reports.aggregates import Estimate
from batch_rl.analysis.reports.comparison import MEASURES, Comparison
from batch_rl.analysis.reports.summary import STATISTICS, Summary
from batch_rl.analysis.reports.tables import Record, Table
from batch_rl.util import anonymous

_ABSENT = "n/a"
_INTERVALS = (
    f"In brackets are 95% intervals from {aggregates.SAMPLES:,} stratified bootstrap samples."
)
# From d3rlpy's reproductions/offline/discrete_cql.py, and the defaults of what that calls.
_ABOUT_D3RLPY = (
    "They come from its own evaluation: 10 episodes that start with up to 30 no-ops, every 125,000 "
    "updates. Ours play for a number of steps, with no no-ops."
)
_ABOUT_INTERVALS = "They need two runs of every game, and are too narrow with fewer than about ten."


def _others(
    comparison: Comparison, checkpoint: str, normalized: bool
) -> dict[str, dict[str, float]]:
    """The columns beside the groups': by title, each game's score."""
    others: dict[str, dict[str, float]] = {}
    for game in comparison.games:
        levels = comparison.data_returns(game) if normalized else comparison.levels(game)
        titled = {name[0].upper() + name[1:]: score for name, score in levels.items()}
        for title, score in (comparison.published(game, checkpoint) | titled).items():
            others.setdefault(title, {})[game] = score
    return others


def scores(comparison: Comparison, measure: str, *, normalized: bool) -> Table:
    checkpoint = "best" if measure == "best" else "last"
    others = _others(comparison, checkpoint, normalized)
    top = 100 if comparison.standard == "expert" else 1  # As each field's papers have it.
    rows: list[list[str]] = []
    records, best = [], set()
    external = {group.label for group in comparison.groups if group.is_external}
    for game in comparison.games:
        row = [game, f"{comparison.limits[game]:,}"]
        ours = [(g.label, comparison.scores(g, game, measure), True) for g in comparison.groups]
        diverged = {
            group.label: sum(run.has_diverged for run in group.runs if run.game == game)
            for group in comparison.groups
        }
        theirs = [(n, [s[game]] if game in s else [], False) for n, s in others.items()]
        is_large = any(abs(value) >= 1000 for _, values, _ in ours + theirs for value in values)
        digits = 0 if is_large else 1
        if normalized:
            digits = 3 if top == 1 else 1
        for name, values, is_ours in ours + theirs:
            if normalized:
                fractions = (comparison.normalized(game, value) for value in values)
                values = [top * fraction for fraction in fractions if fraction is not None]
            if not values:
                row.append(_ABSENT)
                continue
            mean = statistics.fmean(values)
            deviation = statistics.stdev(values) if len(values) > 1 else None
            spread = "" if deviation is None else f" ± {deviation:,.{digits}f}"
            count = f" ({len(values)})" if is_ours else ""
            if is_ours and diverged[name]:
                count = f" ({len(values)}, {diverged[name]} diverged)"
            row.append(f"{mean:z,.{digits}f}{spread}{count}")
            record: Record = {"game": game, "group": name, "mean": mean, "sd": deviation}
            of_runs = {"runs": len(values), comparison.unit: comparison.limits[game]}
            of_runs_or_none: Record = dict(of_runs if is_ours else dict.fromkeys(of_runs))
            if name in external:
                of_runs_or_none[comparison.unit] = None
            records.append(
                {
                    **record,
                    **of_runs_or_none,
                    "measure": measure if is_ours and name not in external else None,
                }
            )
        means = [statistics.fmean(values) if values else None for _, values, _ in ours]
        best |= {
            (len(rows), 2 + place) for place in _places_of_best(means) if row[2 + place] != _ABSENT
        }
        rows.append(row)

    caption = "Mean ± standard deviation (runs)."
    if any(title.startswith("Data") for title in others):
        caption += " Data is the mean score of the dataset's own episodes."
    if normalized and comparison.standard == "reference":
        caption += " 0 is the baseline score, and 1 the reference score."
    elif normalized and comparison.standard != "recorder":
        caption += f" 0 is random play, and {top} {comparison.standard}."
    elif normalized or "Recorder" in others:
        caption += " The recorder is the agent that made the data, played greedily at its end."
        caption += " Scores are divided by its mean in that game." if normalized else ""
    kind = f"{comparison.standard.title()}-normalised" if normalized else "Raw"
    if measure == "last5":
        caption += comparison.too_few(comparison.games)
    if measure == "best":
        caption += " The best is chosen by the very games that score it, so it flatters."
    if any(title.startswith("CORL's") for title in others):
        caption += (
            f" CORL's are the last scores that it publishes, on D4RL's own files and after "
            f"{corl.UPDATES:,} updates. The second column has our budget."
        )
    if any(title.startswith("d3rlpy's") for title in others):
        caption += f" d3rlpy's are the {checkpoint} scores in d3rlpy-benchmarks. {_ABOUT_D3RLPY}"
    caption = f"{caption} {comparison.protocol}".strip()
    return Table(
        name=f"{'normalized' if normalized else 'raw'}_{measure}",
        title=f"{kind} score: {MEASURES[measure]}",
        caption=caption,
        header=[
            "Game",
            comparison.unit.title(),
            *(group.label for group in comparison.groups),
            *others,
        ],
        rows=rows,
        records=records,
        best=best,
        footnotes=comparison.footnotes,
    )


def _places_of_best(values: Sequence[float | None]) -> list[int]:
    """The indices of the highest value, or none if fewer than two values are known."""
    known = [value for value in values if value is not None]
    return [i for i, value in enumerate(values) if len(known) > 1 and value == max(known)]


def aggregate_scores(summary: Summary) -> Table:
    estimates = {group.label: own for group, own in summary.estimates.items()}
    best = set()
    for column, name in enumerate(STATISTICS, start=1):
        sign = -1 if name == "Optimality gap" else 1
        values = [sign * float(own[name].value) for own in estimates.values()]
        best |= {(row, column) for row in _places_of_best(values)}
    if summary.of_data:
        estimates["Data"] = {name: Estimate(x, None, None) for name, x in summary.of_data.items()}
    return Table(
        name="aggregates",
        title=f"Aggregates of the {summary.standard}-normalised score: {MEASURES[summary.measure]}",
        caption=f"{summary.scope} A lower gap is better. {_INTERVALS}",
        advice=_ABOUT_INTERVALS,
        header=["Group", *STATISTICS],
        rows=[[label, *map(_with_interval, own.values())] for label, own in estimates.items()],
        records=[
            {"group": label, "statistic": name, **_as_record(estimate)}
            for label, own in estimates.items()
            for name, estimate in own.items()
        ],
        best=best,
        footnotes=summary.footnotes,
    )


def improvements(summary: Summary) -> Table:
    pairs = summary.improvements.items()
    return Table(
        name="improvement",
        title=f"Probability of improvement: {MEASURES[summary.measure]}",
        caption=f"The probability that a run of X beats a run of Y in a random game. "
        f"{summary.scope} {_INTERVALS}",
        advice=_ABOUT_INTERVALS,
        header=["X", "Y", "P(X > Y)"],
        rows=[[x.label, y.label, _with_interval(estimate)] for (x, y), estimate in pairs],
        records=[{"x": x.label, "y": y.label, **_as_record(e)} for (x, y), e in pairs],
        text_columns=2,
        footnotes=summary.footnotes,
    )


def _with_interval(estimate: Estimate) -> str:
    interval = "" if estimate.low is None else f" [{estimate.low:z.3f}, {estimate.high:z.3f}]"
    return f"{estimate.value:z.3f}{interval}"


def _as_record(estimate: Estimate) -> Record:
    return {name: None if x is None else float(x) for name, x in estimate._asdict().items()}


def settings(comparison: Comparison) -> Table:
    of_groups = [group.settings for group in comparison.own_groups]
    data = ["WrappedFixedReplayBuffer.data_fraction", "WrappedFixedReplayBuffer.data_rule"]
    names = list(dict.fromkeys([*data, "minq_weight", *groups.varying(of_groups, or_absent=True)]))
    header = ["Setting", *(group.label for group in comparison.own_groups)]
    rows = [[name, *(own.get(name, _ABSENT) for own in of_groups)] for name in names]
    return Table(
        name="settings",
        title="Settings",
        caption="The data, the penalty's weight, and all else in which the groups differ.",
        header=header,
        rows=rows,
        records=[dict(zip(header, row, strict=True)) for row in rows],
        text_columns=len(header),
    )


def runs(comparison: Comparison, shorten: Callable[[str], str]) -> Table:
    rows, records = [], []
    for group in comparison.own_groups:
        for run in sorted(group.runs, key=lambda run: run.game):
            names: Record = {
                "group": group.label,
                "game": run.game,
                "folder": shorten(str(run.path)),
                "data": anonymous.without_paths(run.data_folder),
                "seed": run.record.seed if run.record else None,
            }
            own = {measure: comparison.score(run, measure) for measure in MEASURES}
            progress = {"iterations": run.iterations, "planned": run.planned_iterations}
            records.append({**names, **progress, **own, "diverged": run.has_diverged})
            rows.append(
                [
                    *(_ABSENT if value is None else str(value) for value in names.values()),
                    " of ".join(f"{count:,}" for count in progress.values() if count),
                    *(f"{score:z,.1f}" for score in own.values()),
                ]
            )
    return Table(
        name="runs",
        title="Runs",
        caption=f"Each run's raw scores, at the {comparison.unit} of its game's comparison.",
        header=[
            "Group",
            "Game",
            "Folder",
            "Data",
            "Seed",
            "Iterations",
            "Last five",
            "Last",
            "Best",
        ],
        rows=rows,
        records=records,
        text_columns=4,
    )
