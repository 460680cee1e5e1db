"""What `diagnose` measures of a run with continuous actions. Returns are of its scaled rewards."""

import dataclasses
from typing import Any

import numpy as np

from batch_rl.analysis.diagnosis import importance, samples, values
from batch_rl.analysis.diagnosis.transitions import Transitions
from batch_rl.analysis.trained import Trained
from batch_rl.config.datasets import TransitionDataset
from batch_rl.data.importers import sources
from batch_rl.data.importers.continuous_steps import ContinuousSteps
from batch_rl.data.subsets import selection
from batch_rl.learning.actor_critic import ActorCritic
from batch_rl.learning.continuous_policies import ContinuousPolicy
from batch_rl.util import console, folders
from batch_rl.util.errors import BatchRLError

_MAX_STEPS_WEIGHED = 1_000_000


def trained_steps(
    run: Trained, location: folders.Location | None
) -> tuple[ContinuousSteps, ContinuousSteps]:
    """Gives the run's steps, and the whole episodes that its subset left out.

    `location` says where its first dataset has moved.
    """
    if not (run.record and run.data):
        raise BatchRLError(f"{run.stored.path} has no run.json beside it to say how data is read.")
    trained, left_out = [], []
    for recorded in run.record.datasets:
        place = location if location is not None and recorded is run.data else recorded.folder
        steps = read(run, place)
        is_kept = steps.is_in(
            selection.resolve(None, recorded.fraction, recorded.rule, recorded.seed)
        )
        trained.append(steps.take(is_kept))
        if trained[-1].checksums != recorded.crc32:
            raise BatchRLError(
                f"{place} is not the data that {run.folder.path} was trained on. Other data goes "
                "in `held_out_dir`."
            )
        episode = np.cumsum(steps.is_last) - steps.is_last
        left_out.append(steps.take(~np.isin(episode, episode[is_kept])))
    return ContinuousSteps.concatenate(trained), ContinuousSteps.concatenate(left_out)


def read(run: Trained, location: folders.Location) -> ContinuousSteps:
    steps = ContinuousSteps.of(
        sources.read_continuous(location, run.data.time_limit if run.data else None)
    )
    network = run.stored.network
    assert isinstance(network, ActorCritic)
    sizes = network.observation_shape, (network.action_size,)
    if (steps.observation.shape[1:], steps.action.shape[1:]) != sizes:
        raise BatchRLError(
            f"{location} has observations or actions of another size than the run's."
        )
    return steps


def refuse_overlap(
    trained: ContinuousSteps, held_out: ContinuousSteps, location: folders.Location
) -> None:
    """Two episodes with continuous actions are never equal by chance."""

    def contents(steps: ContinuousSteps) -> set[bytes]:
        return {steps.observation[e].tobytes() + steps.action[e].tobytes() for e in steps.episodes}

    shared = contents(trained) & contents(held_out)
    if shared:
        raise BatchRLError(
            f"The run trained on {len(shared):,} of the episodes in {location}. Give "
            "`held_out_dir` only episodes that it never saw."
        )


class ValueProbe:
    """Sets the policy's own values against some steps."""

    def __init__(self, run: Trained, steps: ContinuousSteps) -> None:
        network = run.stored.network
        assert isinstance(network, ActorCritic)
        self._steps, self._policy = steps, ContinuousPolicy(network, run.stored.state)
        self._gamma = run.agent_setting("gamma")
        self._network, own = network, run.record.agent_settings if run.record else {}
        self._reward = own.get("reward_scale", 1.0) * steps.reward + own.get("reward_shift", 0.0)
        center, reach = network.action_center_and_reach
        are_normalized = run.setting(TransitionDataset, "actions_are_normalized")
        actions = steps.action * reach + center if are_normalized else steps.action
        self._actions = actions.clip(center - reach, center + reach)
        self._log_volume = 0.0 if are_normalized else float(np.log(reach).sum())
        self._returns = samples.discounted_returns(
            self._reward, steps.terminal, np.flatnonzero(steps.is_last), self._gamma
        )

    def values(self) -> values.Values:
        steps = self._steps
        rows = np.flatnonzero(steps.is_transition)
        rows = rows[values.drawn(len(rows))]
        of_data = self._q_values(steps.observation[rows], self._actions[rows])
        future = self._gamma * ~steps.terminal[rows] * self._q_values(steps.next_observation[rows])
        of_policy = self._q_values(steps.observation[rows])
        td_error = self._reward[rows] + future - of_data
        return values.Values(of_data, of_policy, np.zeros(0), td_error, self._returns[rows])

    def _q_values(self, states: np.ndarray, actions: np.ndarray | None = None) -> np.ndarray:
        """Cloning has none."""
        if not self._network.predicts_returns:
            return np.full(len(states), np.nan)
        return self._policy.q_values(states, actions)

    def transitions(self) -> Transitions:
        steps = dataclasses.replace(self._steps, action=self._actions, reward=self._reward)
        return Transitions.of_steps(steps, self._gamma)

    def first_steps(self) -> dict[str, Any]:
        rows = [episode.start for episode in self._steps.episodes]
        observed = self._returns[rows]
        return {
            "episodes": len(rows),
            "own_q": values.mean_if_all_known(self._q_values(self._steps.observation[rows])),
            "observed_return": values.mean_if_all_known(observed),
        }

    def importance_sampling(self) -> dict[str, Any] | None:
        steps, logs = self._steps, self._steps.log_probability
        if np.isnan(logs).any() or self._network.actor_kind == "deterministic":
            return None
        if np.ptp(logs) == 0 and not np.isclose(
            logs[0], -self._log_volume - steps.action.shape[1] * np.log(2)
        ):
            console.warn(
                "every action of the data has the same density, and it is not uniform play's. That "
                "is a placeholder, so importance sampling is left out."
            )
            return None

        def log_policy(rows: np.ndarray) -> np.ndarray:
            density = self._policy.log_density(steps.observation[rows], self._actions[rows])
            return np.asarray(density - self._log_volume)

        episodes = [importance.Played(s, bool(steps.terminal[s.stop - 1])) for s in steps.episodes]
        return importance.measure(
            episodes,
            self._reward,
            logs,
            log_policy,
            gamma=self._gamma,
            most_steps=_MAX_STEPS_WEIGHED,
        )
