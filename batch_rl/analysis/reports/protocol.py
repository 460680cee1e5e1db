"""Whether Atari runs were made and scored as the published ones were."""

from collections.abc import Sequence

from batch_rl.analysis.reports.runs import Run
from batch_rl.envs import atari

# Machado et al. 2018, as Dopamine and the CQL paper have it.
_STANDARD = {"sticky_actions": True, "max_steps_per_episode": 27_000, "epsilon_eval": 0.001}
_PUBLISHED_UPDATES = 12_500_000
_PUBLISHED_ROWS = range(450_000, 550_000)  # 1% of 50 million, in whole episodes.


def changes(runs: Sequence[Run]) -> list[str]:
    """Each setting of evaluation in which some run differs from the standard."""
    found = set()
    for run in runs:
        if run.record and run.game and atari.find_game(run.game):
            for binding, value in run.record.bindings.items():
                name = binding.rpartition(".")[2]
                if _STANDARD.get(name, value) != value:
                    found.add(f"{name} is {value}, not {_STANDARD[name]}")
    return sorted(found)


def matches_published(runs: Sequence[Run], updates: int) -> bool:
    """Whether a game's runs have the data, the budget and the evaluation of d3rlpy's."""
    return updates == _PUBLISHED_UPDATES and not changes(runs) and all(map(_has_their_data, runs))


def _has_their_data(run: Run) -> bool:
    data = run.data
    if not data or data.policy or data.mixed_with:  # Not one replay of the public dataset.
        return False
    return (data.rule, data.fraction) == ("episodes", 0.01) and (data.rows or 0) in _PUBLISHED_ROWS
