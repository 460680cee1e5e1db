"""The scales of features, rewards and actions that a network takes from its data."""

import dataclasses
from collections.abc import Callable

import numpy as np

from batch_rl.agents.base import OfflineAgent
from batch_rl.agents.continuous import ContinuousAgent
from batch_rl.agents.offline import FixedReplayAgent
from batch_rl.data.sampling.dataset import Dataset
from batch_rl.learning import scaling
from batch_rl.learning.actor_critic import ActorCritic
from batch_rl.learning.data_spec import DataSpec
from batch_rl.learning.descriptions import Network
from batch_rl.learning.networks import QNetwork
from batch_rl.training.offline.data import Data
from batch_rl.util import console
from batch_rl.util.errors import BatchRLError

_VERY_DIFFERENT = 100  # Times a typical feature's size.


def fitted(
    data: Data, agent: OfflineAgent, load: Callable[[], Dataset], earlier: Network | None
) -> DataSpec:
    """The weights of an `earlier` network mean nothing with other scales, so it keeps its own."""
    spec = data.spec
    if isinstance(agent, ContinuousAgent):
        return _for_continuous_actions(data, agent, load, earlier)
    assert isinstance(agent, FixedReplayAgent)
    if not spec.observations.is_vector:
        if agent.standardize:
            raise BatchRLError(f"{agent.gin_name}.standardize is for vectors, not images.")
        return spec
    if agent.standardize and isinstance(earlier, QNetwork):
        standardization, unit = earlier.standardization, earlier.reward_unit
        return dataclasses.replace(spec, standardization=standardization, reward_unit=unit)

    dataset = load()
    batch = dataset.locate(np.arange(len(dataset)))
    measured = scaling.Standardization.of(batch.observation, dataset.store.frames)
    if not agent.standardize:
        _warn_of_sizes(np.hypot(measured.means, measured.deviations), spec, agent)
        return spec
    unit = scaling.reward_unit(batch.reward)
    return dataclasses.replace(spec, standardization=measured, reward_unit=unit)


def _for_continuous_actions(
    data: Data, agent: ContinuousAgent, load: Callable[[], Dataset], earlier: Network | None
) -> DataSpec:
    spec = data.spec
    if isinstance(earlier, ActorCritic) and earlier.spec == spec.observations:
        low, high = earlier.action_low, earlier.action_high
        if (data.games or len(low) != len(spec.action_low)) and (low, high) != (
            spec.action_low,
            spec.action_high,
        ):
            raise BatchRLError(
                f"The weights are for actions from {low} to {high}, but these go from "
                f"{spec.action_low} to {spec.action_high}."
            )
        if agent.standardize not in (None, bool(earlier.standardization)):
            raise BatchRLError(
                f"The weights were trained with {agent.gin_name}.standardize = "
                f"{not agent.standardize}. Bind that too."
            )
        if not np.isclose(earlier.reward_unit, spec.reward_unit):
            console.note(f"Rewards are divided by {earlier.reward_unit:.4g}, as the weights need.")
        return dataclasses.replace(
            spec,
            action_low=low,
            action_high=high,
            standardization=earlier.standardization,
            reward_unit=earlier.reward_unit,
        )
    if not (spec.table if agent.standardize is None else agent.standardize):
        return spec
    dataset = load()
    measured = scaling.Standardization.of(dataset.start_rows, dataset.store.frames)
    return dataclasses.replace(spec, standardization=measured)


def _warn_of_sizes(sizes: np.ndarray, spec: DataSpec, agent: FixedReplayAgent) -> None:
    typical = max(1.0, np.quantile(sizes, 0.5, method="lower"))
    if sizes.max() > _VERY_DIFFERENT * typical:
        largest = int(sizes.argmax())
        name = repr(spec.table.state_names[largest]) if spec.table else largest
        console.warn(
            f"feature {name} is about {sizes.max():,.0f} in size, over {_VERY_DIFFERENT} times a "
            f"typical one, and will drown the others. Bind {agent.gin_name}.standardize = True, as "
            "configs/table.gin does."
        )
