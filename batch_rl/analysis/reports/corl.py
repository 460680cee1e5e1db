"""CORL's published scores on D4RL, and the runs that they may stand beside."""

import tomllib
from collections.abc import Sequence
from pathlib import Path

from batch_rl.analysis.reports.runs import Run
from batch_rl.data.data_record import RECORDED_ANEW
from batch_rl.envs import d4rl

UPDATES = 1_000_000
_PUBLISHED = tomllib.loads(Path(__file__).with_name("corl_scores.toml").read_text())
_NAMES = ("CQL", "IQL", "TD3+BC", "BC")  # Of the file's agents.


def returns(game: str, runs: Sequence[Run]) -> dict[str, float]:
    """As raw returns, for the agents that some run trained on the whole of the game's set."""
    scores, references = _PUBLISHED["scores"].get(game), d4rl.references(game)
    if not (scores and references):
        return {}
    agents = {run.record.agent for run in runs if run.record and _has_the_whole_set(run)}
    random, expert = references
    return {
        f"CORL's {name}": random + score / 100 * (expert - random)
        for name, agent, score in zip(_NAMES, _PUBLISHED["agents"], scores, strict=True)
        if agent in agents
    }


def _has_the_whole_set(run: Run) -> bool:
    data = run.data
    return bool(
        data and data.policy in (None, RECORDED_ANEW) and data.fraction == 1 and not data.mixed_with
    )
