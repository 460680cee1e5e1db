"""Fits a network to the sizes of its data's features and rewards, or warns of them."""

import dataclasses

import numpy as np

from batch_rl.agents.offline import FixedReplayAgent
from batch_rl.data.sampling.dataset import ReplayDataset
from batch_rl.learning import scaling
from batch_rl.learning.networks import QNetwork
from batch_rl.util import console

_VERY_DIFFERENT = 100  # Times a typical feature's size.


def fitted(network: QNetwork, dataset: ReplayDataset, agent: FixedReplayAgent) -> QNetwork:
    """Scales the network's input vectors and rewards to the data, if `standardize` is set."""
    batch = dataset.locate(np.arange(len(dataset)))
    measured = scaling.Standardization.of(batch.observation, dataset.store.frames)
    if not agent.standardize:
        _warn_of_sizes(np.hypot(measured.means, measured.deviations), network, agent)
        return network
    return dataclasses.replace(
        network,
        standardization=measured,
        reward_unit=scaling.reward_unit(batch.reward) if network.head.predicts_returns else 1.0,
    )


def _warn_of_sizes(sizes: np.ndarray, network: QNetwork, agent: FixedReplayAgent) -> None:
    typical = max(1.0, np.quantile(sizes, 0.5, method="lower"))
    if sizes.max() > _VERY_DIFFERENT * typical:
        largest = int(sizes.argmax())
        name = repr(network.table.state_names[largest]) if network.table else largest
        console.warn(
            f"feature {name} is about {sizes.max():,.0f} in size, over {_VERY_DIFFERENT} times a "
            f"typical one, and will drown the others. Bind {agent.gin_name}.standardize = True, as "
            "configs/table.gin does."
        )
