"""`report`: gathers the parts, and writes their files."""

import dataclasses
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from batch_rl.analysis.reports import (
    comparison,
    contents,
    external,
    figures,
    page,
    ranking,
    runs,
    summary,
    tables,
)
from batch_rl.analysis.reports.charts import Chart
from batch_rl.analysis.reports.runs import Root
from batch_rl.analysis.reports.tables import Table
from batch_rl.data.shards.replay import LOGS
from batch_rl.envs import atari
from batch_rl.util import anonymous, console, folders, kinds, safe_files
from batch_rl.util.errors import BatchRLError
from batch_rl.util.version import VERSION

# A rerun must not leave stale ones.
_OPTIONAL = ("aggregates", "choices", "improvement", "profiles", "ranking", "values", "weights")
_TABLE_FORMATS = {"md": tables.as_markdown, "csv": tables.as_csv, "tex": tables.as_latex}
_FIGURE_FORMATS = ("png", "pdf")
_MAX_REASONS_SHOWN = 5


@dataclasses.dataclass(frozen=True)
class Report:
    page: Path
    notes: list[str]  # What is missing or unequal.
    headline: str  # In Markdown: the first table, and with no evaluations the ranking too.

    def __str__(self) -> str:
        notes = "".join(f"Note: {note}\n" for note in self.notes)
        return f"{self.headline}\n{notes}Report: {self.page}"


def report(
    run_folders: folders.Location | Iterable[folders.Location] | Mapping[str, Any],
    output_dir: folders.Location,
    *,
    updates: int | None = None,
    game: str | None = None,
    title: str | None = None,
    measure: str | None = None,
    references: Mapping[str, tuple[float, float]] | None = None,
    scores: folders.Location | Iterable[folders.Location] = (),
) -> Report:
    """Writes `report.html`, `tables/` and `figures/` for all the runs under some folders.

    Args:
        run_folders: one folder, or several in the order of the columns. 'Ours=runs/mine' makes
            one method of a folder's runs, and so does a dictionary of folders by name.
        output_dir: where the files go. An earlier report there is replaced.
        updates: where to compare, leaving out shorter runs. By default, each game's runs are
            compared where the shortest ends.
        game: the game of TensorFlow 1 runs whose paths do not name one.
        title: the title of `report.html`.
        measure: a run's score in the first tables and the aggregates: 'last5', the mean of its
            last five evaluations, 'last' or 'best'. By default 'last5' if those five lie in the
            last fifth of training, and otherwise 'last'.
        references: by game, the scores that are 0 and 1 once normalised. They take the place of
            random play's and the human's, or of the recorder's.
        scores: a table, or several, of others' results, with the columns method, game, seed and
            score.
    """
    return write(
        _roots(run_folders),
        folders.local_path(output_dir, "`output_dir`"),
        updates=updates,
        game=game,
        title=title,
        measure=measure,
        references=references,
        scores=external.read([folders.local_path(each, "`scores`") for each in _each_of(scores)]),
    )


def write(
    roots: Sequence[Root],
    output: Path,
    *,
    updates: int | None = None,
    game: str | None = None,
    title: str | None = None,
    measure: str | None = None,
    references: Mapping[str, tuple[float, float]] | None = None,
    scores: Sequence[external.Score] = (),
) -> Report:
    """`report`, for folders and scores that have been read."""
    updates = kinds.optional(kinds.POSITIVE_COUNT).check("`updates`", updates)
    measure = kinds.optional(kinds.one_of(*comparison.MEASURES)).check("`measure`", measure)
    notes: list[str] = []
    found = runs.find(roots, game and atari.Game.named(game).name, notes)
    names = _short_data_names(found) | anonymous.short_names([root.path for root in roots])
    shorten = functools.partial(anonymous.in_text, names=names)
    checked_references = _checked(references or {})
    evaluated = [run for run in found if run.returns]
    sections: dict[str, list[Table | Chart]] = {}
    if evaluated:
        notes += [f"Left out: {run.path} has no evaluation." for run in found if not run.returns]
        compared = comparison.compare(evaluated, updates, measure, checked_references, notes)
        if compared.groups:
            title, lead = title or _title(compared), _lead(compared)
            compared = external.beside(compared, scores, notes)
            notes += comparison.about_replicates(compared)
            sections = _sections(compared, shorten)
    elif ranked := ranking.contents(found, notes, shorten):
        notes += ["Left out: the external scores, since no run has an evaluation."] * bool(scores)
        title, sections = title or "Offline RL", {"Ranking": ranked}
        lead = f"{_counted(len(found), 'run')} with no evaluation."
    if not (title and sections):
        reasons = notes[:_MAX_REASONS_SHOWN] or ["No folder has a run.json or a logs/log_N."]
        places = ", ".join(str(root.path) for root in roots[:_MAX_REASONS_SHOWN])
        raise BatchRLError("\n".join([f"There is no run to report under {places}.", *reasons]))

    items = [item for section in sections.values() for item in section]
    files: dict[str, str | bytes] = {}
    rare = set().union(*(tables.beyond_pdflatex(item) for item in items if isinstance(item, Table)))
    if rare:
        notes.append(
            f"The LaTeX has {''.join(sorted(rare))}, which pdfLaTeX cannot set, and the figures' "
            "font may lack. Use XeLaTeX or LuaLaTeX with a font that has them, or other names."
        )
    shared_notes = list(map(shorten, notes))
    with console.progress("Drawing", len(items) + 1, "tables and figures") as advance:
        for item in items:
            files.update(_files_of(item))
            advance(1)
        files["report.html"] = page.render(
            title, f"{lead} Made by batch_rl {VERSION}.", shared_notes, sections
        )
    files["notes.md"] = "".join(f"- {tables.markdown_text(note)}\n" for note in shared_notes)
    output.mkdir(parents=True, exist_ok=True)
    with safe_files.lock(output / ".lock", wait=True):  # Another job may be reporting here too.
        _write(output, files)
    shown = [item for item in items if isinstance(item, Table)][: 1 if evaluated else 2]
    return Report(output / "report.html", notes, "\n".join(map(tables.as_markdown, shown)))


def _short_data_names(found: Sequence[runs.Run]) -> dict[Path, Path]:
    """Warnings name these folders, and a search for paths would stop at a space in one."""
    places = {data.folder.removesuffix(f"/{LOGS}") for run in found for data in run.datasets}
    return {Path(place): Path(anonymous.last_part(place)) for place in places}


def _each_of(locations: Any) -> list[Any]:
    return [locations] if isinstance(locations, str | os.PathLike) else list(locations)


def _roots(given: Any) -> list[Root]:
    def split(location: Any) -> tuple[str, Any]:
        name, has_name, rest = str(location).partition("=")
        if not (isinstance(location, str) and has_name) or os.path.isdir(location):
            return "", location  # A sweep's folders have = in their names.
        # So may a method's name.
        cuts = [i for i, letter in enumerate(location) if letter == "="]
        found = (i for i in cuts if os.path.isdir(os.path.expanduser(location[i + 1 :])))
        cut = next(found, None)
        if cut is not None:
            return location[:cut], location[cut + 1 :]
        return ("", location) if "/" in name else (name, rest)

    if isinstance(given, Mapping):
        pairs = [(name, each) for name, locations in given.items() for each in _each_of(locations)]
    else:
        pairs = list(map(split, _each_of(given)))
    return [
        Root(folders.local_path(each, "A folder of runs"), name.strip(), bool(name.strip()))
        for name, each in pairs
    ]


def _checked(references: Mapping[str, Any]) -> dict[str, tuple[float, float]]:
    checked = {}
    for game, scores in references.items():
        if not comparison.is_reference(scores):
            raise BatchRLError(
                f"The reference scores of {game} must be two numbers, the lower first: {scores}."
            )
        checked[atari.find_game(game) or game] = float(scores[0]), float(scores[1])
    return checked


def _title(compared: comparison.Comparison) -> str:
    title = "Offline RL" if compared.unit == "updates" else "Online RL"
    return f"{title} on Atari" if all(map(atari.find_game, compared.games)) else title


def _lead(compared: comparison.Comparison) -> str:
    num_runs = len({run.path for group in compared.groups for run in group.runs})
    return (
        f"{_counted(num_runs, 'run')} in {_counted(len(compared.groups), 'group')}, on "
        f"{_counted(len(compared.games), 'game')}. Seeds and data runs are replicates."
    )


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}s" if count > 1 else f"{count} {noun}"


def _sections(
    compared: comparison.Comparison, shorten: Callable[[str], str]
) -> dict[str, list[Table | Chart]]:
    def scores(*measures: str) -> list[Table | Chart]:
        both = (contents.scores(compared, m, normalized=n) for m in measures for n in (False, True))
        return [table for table in both if table.records]

    over_games: list[Table | Chart] = []
    overall = summary.summarize(compared)
    if overall:
        over_games += [contents.aggregate_scores(overall), figures.aggregate_scores(overall)]
        over_games.append(figures.profiles(overall))
        if overall.improvements:
            over_games += [contents.improvements(overall), figures.improvements(overall)]
    curves = (figures.learning_curves, figures.predicted_values)
    others = [measure for measure in comparison.MEASURES if measure != compared.measure]
    sections: dict[str, list[Table | Chart]] = {
        "Scores": [*scores(compared.measure), *filter(None, [figures.scores_by_weight(compared)])],
        "Learning curves": [chart for draw in curves if (chart := draw(compared))],
        "Over all games": over_games,
        "Other measures": scores(*others),
        "Settings": [contents.settings(compared)],
        "Runs": [contents.runs(compared, shorten)],
    }
    return {name: items for name, items in sections.items() if items}


def _files_of(item: Table | Chart) -> Iterator[tuple[str, str | bytes]]:
    if isinstance(item, Table):
        for suffix, render in _TABLE_FORMATS.items():
            yield f"tables/{item.name}.{suffix}", render(item)
    else:
        for suffix in _FIGURE_FORMATS:
            yield f"figures/{item.name}.{suffix}", item.whole(suffix)


def _write(output: Path, files: dict[str, str | bytes]) -> None:
    for name in (*_OPTIONAL, *(f"normalized_{measure}" for measure in comparison.MEASURES)):
        for folder, suffixes in (("tables", _TABLE_FORMATS), ("figures", _FIGURE_FORMATS)):
            for suffix in suffixes:
                (output / folder / f"{name}.{suffix}").unlink(missing_ok=True)
    for name, content in files.items():
        (output / name).parent.mkdir(parents=True, exist_ok=True)
        with safe_files.atomic_write(output / name) as file:
            file.write(content.encode(errors="replace") if isinstance(content, str) else content)
