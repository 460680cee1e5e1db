"""Puts the runs of each game on an equal footing, and says what that left out."""

import collections
import dataclasses
import statistics
from collections.abc import Mapping, Sequence

from batch_rl.analysis.reports import corl, groups, protocol, runs
from batch_rl.analysis.reports.groups import Group
from batch_rl.analysis.reports.runs import Run
from batch_rl.data.data_record import RECORDED_ANEW
from batch_rl.envs import d4rl, reference_scores
from batch_rl.util import kinds

_LAST_FEW = 5
_NEAR_THE_END = 0.8  # Of the updates.
_MAX_NAMED = 4
_ABOUT_EXTERNAL = (
    "External scores were not measured here. Their budget, data and evaluation may differ."
)
MEASURES = {
    "last5": "mean of the last five evaluations",
    "last": "last evaluation",
    "best": "best evaluation",
}


@dataclasses.dataclass(frozen=True)
class Comparison:
    groups: list[Group]
    limits: dict[str, int]  # By game: the updates at which its runs are compared.
    counted: dict[str, set[int]]  # By game: the updates whose evaluations count.
    measure: str  # Of the first tables, and of the aggregates.
    references: Mapping[str, tuple[float, float]]  # The user's, by game: what is 0, and what is 1.

    @property
    def games(self) -> list[str]:
        return sorted(self.limits)

    @property
    def own_groups(self) -> list[Group]:
        return [group for group in self.groups if not group.is_external]

    @property
    def footnotes(self) -> list[str]:
        """For under each table of scores."""
        found = [sentence for group in self.groups for sentence in group.differences]
        runs = (run for group in self.groups for run in group.runs)
        anew = sorted({run.game for run in runs if run.data and run.data.policy == RECORDED_ANEW})
        if anew:
            found.append(
                f"The data of {', '.join(anew)} was {RECORDED_ANEW}, and is not D4RL's file."
            )
        return found + [_ABOUT_EXTERNAL] * any(group.is_external for group in self.groups)

    @property
    def unit(self) -> str:
        return self.groups[0].runs[0].unit

    @property
    def standard(self) -> str:
        """Whose score is 1, once normalised."""
        if self.references.keys() & self.games:
            return "reference"
        if any(map(d4rl.references, self.games)):
            return "expert"
        is_published = any(map(reference_scores.references, self.games))
        return "recorder" if not is_published and any(map(self.recorder, self.games)) else "human"

    def recorder(self, game: str) -> float | None:
        """The mean score of the agents that recorded a game's data, if all runs state theirs."""
        by_data = {run.data_folder: run.recorder_return for run in self._runs_of(game)}
        scores = [score for score in by_data.values() if score is not None]
        return statistics.fmean(scores) if len(scores) == len(by_data) else None

    def data_returns(self, game: str) -> dict[str, float]:
        """The mean score of the episodes in each kind of data, if all its runs state theirs."""
        found = {}
        for name, members in groups.by_data(self.groups).items():
            own = (run for group in members for run in group.runs if run.game == game)
            by_folder = {run.data_folder: run.data_return for run in own}
            scores = [score for score in by_folder.values() if score is not None]
            if scores and len(scores) == len(by_folder):
                found[name] = statistics.fmean(scores)
        return found

    def levels(self, game: str) -> dict[str, float]:
        """Other policies' scores, by name."""
        levels = self.data_returns(game)
        score = self.recorder(game)
        if score is not None:
            levels["recorder"] = score
        if game in self.references:
            return levels | dict(zip(("baseline", "reference"), self.references[game], strict=True))
        names = ("random", "expert" if d4rl.references(game) else "human")
        return levels | dict(zip(names, reference_scores.references(game) or (), strict=False))

    def published(self, game: str, checkpoint: str) -> dict[str, float]:
        """Others' scores at their 'last' or 'best' checkpoint, if these runs are like theirs."""
        if game in d4rl.FILE_NAMES:
            return corl.returns(game, self._runs_of(game)) if checkpoint == "last" else {}
        if not protocol.matches_published(self._runs_of(game), self.limits[game]):
            return {}
        by_name = {name: own[checkpoint] for name, own in reference_scores.PUBLISHED.items()}
        return {name: scores[game] for name, scores in by_name.items() if game in scores}

    @property
    def protocol(self) -> str:
        """A sentence if Atari was not scored in the standard way. Otherwise ''."""
        changes = protocol.changes([run for group in self.groups for run in group.runs])
        return f"Evaluation is not the standard one: {'; '.join(changes)}." if changes else ""

    def normalized(self, game: str, score: float) -> float | None:
        if game in self.references:
            low, high = self.references[game]
            return (score - low) / (high - low)
        if self.standard != "recorder":
            return reference_scores.normalized(game, score)
        recorder = self.recorder(game) or 0
        return score / recorder if recorder > 0 else None

    def scores(self, group: Group, game: str, measure: str) -> list[float]:
        """One for each replicate."""
        return [self.score(run, measure) for run in group.runs if run.game == game]

    def score(self, run: Run, measure: str) -> float:
        returns = [r for n, r in sorted(run.returns.items()) if n in self.counted[run.game]]
        if measure == "best":
            return max(returns)
        return returns[-1] if measure == "last" else statistics.fmean(returns[-_LAST_FEW:])

    def too_few(self, games: Sequence[str]) -> str:
        """A sentence on games with under five evaluations, for a caption. Otherwise ''."""
        counts = {
            game: min(len(self.counted[game] & run.returns.keys()) for run in self._runs_of(game))
            for game in games
        }
        few = ", ".join(f"{count} in {game}" for game, count in counts.items() if count < _LAST_FEW)
        return f" There are fewer than five evaluations to average: {few}." if few else ""

    def _runs_of(self, game: str) -> list[Run]:
        return [run for group in self.own_groups for run in group.runs if run.game == game]

    @property
    def games_of_aggregates(self) -> list[str]:
        return [
            game
            for game in self.games
            if self.normalized(game, 0) is not None
            and all(self.scores(group, game, "last") for group in self.groups)
        ]


def is_reference(scores: object) -> bool:
    """Whether it is two numbers, the lower first."""
    if not (isinstance(scores, list | tuple) and len(scores) == 2):
        return False
    return all(map(kinds.NUMBER.accepts, scores)) and bool(scores[0] < scores[1])


def compare(
    found: Sequence[Run],
    updates: int | None,
    measure: str | None,
    references: Mapping[str, tuple[float, float]],
    notes: list[str],
) -> Comparison:
    """At `updates`, or else where each game's shortest run ends."""
    short = [run for run in found if max(run.returns) < (updates or 0)]
    if short:
        notes.append(
            f"Left out, with no evaluation from {updates:,} {short[0].unit} on: {_paths(short)}."
        )
    by_game = collections.defaultdict(list)
    for run in (run for run in found if run not in short):
        by_game[run.game].append(run)

    kept, counted = [], {}
    for game, own in sorted(by_game.items()):
        own, points = _equal_points(game, own, updates, notes)
        if own:
            kept += own
            counted[game] = points
    limits = {game: max(points) for game, points in counted.items()}
    measure = measure or _default_measure(counted)
    comparison = Comparison(groups.of(kept), limits, counted, measure, references)
    notes += filter(None, [comparison.protocol])
    unknown = sorted(references.keys() - limits.keys())
    if unknown:
        notes.append(f"There are reference scores for {', '.join(unknown)}, but no runs.")
    if measure == "last5":
        notes += filter(None, [comparison.too_few(comparison.games).strip()])
    notes += _about_runs(kept)
    return comparison


def _default_measure(counted: Mapping[str, set[int]]) -> str:
    """Five evaluations say where a run ended only if all of them lie near its end."""
    for points in counted.values():
        if len(points) < _LAST_FEW or sorted(points)[-_LAST_FEW] < _NEAR_THE_END * max(points):
            return "last"
    return "last5"


def _equal_points(
    game: str, own: list[Run], updates: int | None, notes: list[str]
) -> tuple[list[Run], set[int]]:
    limit, unit = updates or min(max(run.returns) for run in own), own[0].unit
    longest = max(max(run.returns) for run in own)
    if not updates and longest > limit:
        shortest = [run for run in own if max(run.returns) == limit]
        notes.append(
            f"{game}: the runs are of unequal length, from {limit:,} to {longest:,} {unit}, and "
            f"are compared no further than the shortest: {_paths(shortest)}. To leave short runs "
            "out, give the report `updates`."
        )
    late = [run for run in own if min(run.returns) > limit]
    if late:
        notes.append(f"Left out, with no evaluation by {limit:,} {unit}: {_paths(late)}.")
    own = [run for run in own if run not in late]
    if not own:
        return [], set()

    points = [{n for n in run.returns if n <= limit} for run in own]
    common, every = set.intersection(*points), set.union(*points)
    if not common:
        notes.append(
            f"{game}: the runs were never evaluated at the same {unit}, so the comparison is not "
            f"exact. Each counts its own evaluations up to {limit:,}."
        )
    elif common != every:
        notes.append(f"{game}: only the {len(common)} evaluation(s) that all its runs have count.")
    return own, common or every


def _about_runs(kept: Sequence[Run]) -> list[str]:
    notes = []
    if any(run.record and run.record.demo for run in kept):
        notes.append("Demo runs have neither the paper's data nor its settings.")
    if any(run.all_games for run in kept):
        notes.append(
            "A network for n games counts 1/n of its updates in each, so it is compared with "
            "separate networks at the same total."
        )
    unfinished = [run for run in kept if run.iterations < (run.planned_iterations or 0)]
    if unfinished:
        notes.append(f"{len(unfinished)} run(s) are unfinished: {_paths(unfinished)}.")
    with_means = [run for run in kept if run.data and run.data.mean_return is not None]
    clipped = {run.game for run in with_means if run.data_return is None}
    if clipped:
        notes.append(
            f"The data's own return is not shown for {', '.join(sorted(clipped))}: its rewards are "
            "clipped, and the scores are not."
        )
    if any(not run.record for run in kept):
        notes.append(
            "The original's runs keep no settings. They are grouped by their paths, and taken to "
            f"make {runs.ORIGINAL_UPDATES_PER_ITERATION:,} updates in an iteration."
        )
    return notes


def about_replicates(comparison: Comparison) -> list[str]:
    notes = []
    for group in comparison.groups:
        counts = {game: len(comparison.scores(group, game, "last")) for game in comparison.games}
        absent = [game for game, count in counts.items() if count == 0]
        if absent:
            notes.append(f"{group.label}: no run of {', '.join(absent)}.")
        single = [game for game, count in counts.items() if count == 1]
        if single:
            notes.append(f"{group.label}: one run of {', '.join(single)}, which shows no spread.")
        origins = (run.record and run.record.initial_weights for run in group.runs)
        sources = sorted({origin.path for origin in origins if origin})
        if len(sources) > 1:
            notes.append(
                f"{group.label}: its runs began from {len(sources)} different checkpoints, such as "
                f"{sources[0]} and {sources[1]}, and count as replicates."
            )
        twins = collections.defaultdict(list)
        for run in group.runs:
            if run.record:
                data = run.data and (run.data.shards, run.data.crc32)
                inputs = str((data, run.record.initial_weights))
                twins[run.game, run.record.seed, inputs].append(run)
        for same in (same for same in twins.values() if len(same) > 1):
            notes.append(f"The same seed and data, so not independent replicates: {_paths(same)}.")
    left_out = sorted(set(comparison.games) - set(comparison.games_of_aggregates))
    if left_out:
        notes.append(
            f"The aggregates leave out {', '.join(left_out)}: they need a run of every group, and "
            f"{'an' if comparison.standard == 'expert' else 'a'} {comparison.standard} score. "
            "A reference of your own gives any game one."
        )
    if len(comparison.games_of_aggregates) == 1:
        notes.append("The aggregates cover one game, so they say nothing of others.")
    return notes


def _paths(some: Sequence[Run]) -> str:
    named = ", ".join(str(run.path) for run in some[:_MAX_NAMED])
    return f"{named} and {len(some) - _MAX_NAMED} more" if len(some) > _MAX_NAMED else named
