"""Which datasets of a game are replicates of each other."""

import collections
import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from batch_rl.analysis.reports.runs import Run
from batch_rl.data.shards.replay import LOGS

_RUN_NUMBER = re.compile(r"((seed|run)[-_= ]?)?\d+", re.IGNORECASE)


def names(runs: Sequence[Run]) -> dict[Run, str]:
    """Names the data of each run whose game has several kinds that nothing else tells apart."""
    by_content: dict[str, tuple[str, str]] = {}  # A copy is the same data.
    kinds: dict[object, dict[Run, tuple[str, str]]] = collections.defaultdict(dict)
    for run in (run for run in runs if "shards" in run.data):
        place = _place(run)
        kind = by_content.setdefault(
            str(run.data["shards"]), (run.data.get("set_up", place), place)
        )
        kinds[run.game, run.data.get("policy")][run] = kind

    found = {}
    for of_game in kinds.values():
        places = dict(reversed(of_game.values()))  # By set-up, where its first run's data lay.
        if len(places) > 1:
            last_parts = [PurePosixPath(place).name for place in places.values()]
            for run, (set_up, _) in of_game.items():
                name = PurePosixPath(places[set_up]).name
                found[run] = name if last_parts.count(name) == 1 else set_up
    return found


def _place(run: Run) -> str:
    """The data's folder, without the game's name, and without a run's number as in Pong/1."""
    parts = [part for part in PurePosixPath(run.data_folder or "").parts if part != LOGS]
    if parts and _RUN_NUMBER.fullmatch(parts[-1]):
        parts.pop()
    return str(PurePosixPath(*(part for part in parts if part not in str(run.game).split("/"))))
