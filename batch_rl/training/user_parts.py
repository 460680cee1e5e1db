"""Refuses a user's torso, head, penalty or transform that would not train as it is written."""

import pickle
import random
from typing import Any

import numpy as np

from batch_rl.agents.base import OfflineAgent
from batch_rl.backend import Tensor, ops
from batch_rl.data.batch import Batch
from batch_rl.learning import keras_torso
from batch_rl.learning.arrays import select
from batch_rl.learning.networks import QNetwork
from batch_rl.learning.q_learner import QLearner
from batch_rl.learning.transforms import Transformed
from batch_rl.runs import code_identity
from batch_rl.training.jobs import AnyJob
from batch_rl.util.errors import BatchRLError


def check(job: AnyJob, learner: Any, batch_size: int) -> None:
    modules = ", ".join(code_identity.definitions(job.agent.user_parts))
    if not (modules and learner):
        return
    network = learner.network
    if isinstance(network, QNetwork) and isinstance(network.torso, keras_torso.KerasTorso):
        name = network.torso.build.__name__
        extra = network.torso.untrained_extras(network.input_shape)
        if extra:
            raise BatchRLError(
                f"{name} has {extra}, which only Keras's own training "
                "would apply. Remove it. To regularize, write a Penalty on context.weights or "
                "context.online.features, as docs/extending.md shows."
            )
        if network.noise_size and not isinstance(job.agent, OfflineAgent):
            raise BatchRLError(f"{name} has a stochastic layer, which only offline agents apply.")
    if _is_stochastic(learner, batch_size):
        raise BatchRLError(
            f"Your code in {modules} draws random numbers of its own, as with np.random. It is "
            "traced once, so every update would get the same draw. A head or a penalty can set "
            "noise_size and use context.noise, a transform has its `noise`, and a KerasTorso may "
            "have Dropout."
        )


def _is_stochastic(learner: Any, batch_size: int) -> bool:
    """Runs the user's code three times on the same inputs, without compiling it."""
    first = _outputs(learner, batch_size)
    keras_torso.forget_models()  # A `build` may draw its constants.
    second = _outputs(learner, batch_size)
    before = _global_random_state()  # A draw need not change the outputs each time.
    _outputs(learner, batch_size)
    is_same = np.allclose(first, second, rtol=1e-5, atol=1e-7, equal_nan=True)
    return not is_same or _global_random_state() != before


def _global_random_state() -> bytes:
    return pickle.dumps((np.random.get_state(), random.getstate()))


def _outputs(learner: Any, batch_size: int) -> np.ndarray:
    """All that the user's code computes for a made-up batch, as one vector."""
    network, rng = learner.network, np.random.default_rng(0)
    found: list[Tensor] = []
    actions: np.ndarray
    state = {name: ops.convert_to_tensor(array) for name, array in learner.init(0).items()}
    states = rng.integers(256, size=(batch_size, *network.observation_shape))
    if isinstance(network, QNetwork):
        states = states.astype(network.spec.dtype)
        actions = rng.integers(network.num_actions, size=batch_size).astype(np.int32)
    else:
        states = states.astype(np.float32)
        actions = rng.random((batch_size, network.action_size), np.float32)
    rewards, discounts = rng.random((2, batch_size), np.float32)
    batch = Batch(*map(ops.convert_to_tensor, (states, actions, rewards, discounts, states)))

    def noise(size: int) -> Tensor:
        return ops.convert_to_tensor(1 - rng.random(size, np.float32))

    if isinstance(learner, Transformed):
        size = learner.noise_size(batch_size) - learner.learner.noise_size(batch_size)
        batch, learner = learner.apply(state, batch, noise(size)), learner.learner
        found += batch
    weights = select("online", state)
    if isinstance(network, QNetwork) and network.memory_size:
        inputs = ops.cast(batch.observation, "float32")[..., : network.input_shape[-1]]
        found.append(network.torso(weights, inputs))
    elif isinstance(network, QNetwork):
        outputs = network.on_transitions(
            weights, state["background"], batch.observation, batch.action
        )
        found += [*outputs, network.head.best_action(outputs)]
        if isinstance(learner, QLearner):
            own = noise(learner.noise_size(batch_size))
            total, terms = learner.loss(weights, state, batch, outputs, own)
            found += [total, *terms.values()]
    else:
        found += learner.step(state, batch, noise(learner.noise_size(batch_size)))[1].values()
    return np.concatenate([np.ravel(each) for each in found])
