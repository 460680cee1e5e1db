"""A policy's own values, set against the data."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from batch_rl import _console
from batch_rl.analysis.diagnosis.samples import Sample
from batch_rl.learning.policies import GreedyPolicy

_MOST_TRANSITIONS = 4096
_BATCH_SIZE = 256


class Values(NamedTuple):
    """One entry for each transition."""

    of_data: np.ndarray  # Q(s, the data's action)
    of_policy: np.ndarray  # Q(s, the policy's action)
    agrees: np.ndarray
    td_error: np.ndarray
    returns: np.ndarray  # NaN where unknown.

    def summary(self, *, are_returns: bool) -> dict[str, float | None]:
        """Behaviour cloning's outputs are not returns, and only their agreement means anything."""
        known = ~np.isnan(self.returns)
        of_values = {
            "data_action_q": _mean(self.of_data),
            "policy_action_q": _mean(self.of_policy),
            "observed_return": _mean(self.returns[known]),
            "q_minus_return": _mean((self.of_data - self.returns)[known]),
            "rms_td_error": float(np.sqrt(np.mean(self.td_error**2))),
        }
        common = {"transitions": len(known), "agreement": _mean(self.agrees)}
        return common | (of_values if are_returns else dict.fromkeys(of_values))


def measure(policy: GreedyPolicy, sample: Sample, label: str) -> Values:
    dataset, pieces = sample.dataset, []
    count = min(len(dataset), _MOST_TRANSITIONS)
    drawn = np.random.default_rng(0).choice(len(dataset), count, replace=False)
    with _console.progress(label, count, "transitions") as advance:
        for indices in _batches(drawn):
            batch, rows = dataset.gather(indices), np.arange(len(indices))
            here, there = (
                policy._answers(batch.observation),
                policy._answers(batch.next_observation),
            )
            of_data = here["q_values"][rows, batch.action]
            target = batch.reward + batch.discount * there["q_values"][rows, there["actions"]]
            pieces.append(
                Values(
                    of_data=of_data,
                    of_policy=here["q_values"][rows, here["actions"]],
                    agrees=here["actions"] == batch.action,
                    td_error=target - of_data,
                    returns=sample.returns[dataset.locate(indices).observation],
                )
            )
            advance(len(indices))
    return Values(*map(np.concatenate, zip(*pieces, strict=True)))


def mean_at_first_steps(sample: Sample, value: Callable[[np.ndarray], np.ndarray]) -> float | None:
    rows = sample.first_rows[:: -(-len(sample.first_rows) // _MOST_TRANSITIONS) or 1]
    found = [value(sample.dataset.store.stacks(some, some)[0]) for some in _batches(rows)]
    return _mean(np.concatenate(found)) if found else None


def _batches(indices: np.ndarray) -> list[np.ndarray]:
    return [indices[i : i + _BATCH_SIZE] for i in range(0, len(indices), _BATCH_SIZE)]


def _mean(values: np.ndarray) -> float | None:
    return float(values.mean()) if values.size else None
