"""What a table holds: the facts that `batch-rl describe` prints."""

from typing import Any

import numpy as np

from batch_rl.data.importers.table import Table
from batch_rl.data.writing import preprocessing


def describe(table: Table) -> dict[str, Any]:
    actions: dict[str, Any] = {
        "action_size": table.action.shape[-1],
        "action_least": table.action.min(axis=0).tolist(),
        "action_most": table.action.max(axis=0).tolist(),
    }
    if table.is_discrete:
        counts = np.bincount(preprocessing.as_actions(table.action, None))
        actions = {"action_histogram": counts.tolist()}
    return {
        "format": table.format,
        "steps": len(table.reward),
        "transitions": int(table.is_transition.sum()),
        "episodes": len(table.episodes),
        "game_overs": int(table.terminal.sum()),
        "longest_episode": max(steps.stop - steps.start for steps in table.episodes),
        "observation_size": table.observation.shape[1],
        **actions,
        "has_probabilities": table.log_probability is not None,
        "mean_return": float(table.returns.mean()),
        "returns": table.returns.tolist(),
    }
