"""Fitted Q evaluation (Le et al. 2019): learns the values of a fixed policy from others' data."""

import dataclasses
from typing import Self

from batch_rl.backend import Tensor, ops
from batch_rl.learning import losses
from batch_rl.learning.arrays import Arrays, nest, select
from batch_rl.learning.context import Context, Outputs
from batch_rl.learning.heads import Head
from batch_rl.learning.networks import QNetwork
from batch_rl.learning.optimizers import adam
from batch_rl.learning.q_learner import QLearner

_LEARNING_RATE = 1e-3
_HALVINGS = 4  # How often the learning rate halves during the fit.
_HORIZONS = 3  # A reward this many times 1 / (1 - gamma) steps away counts for 5%.
_LONGEST_HORIZON = 1000
_BLOCK = 10  # Target copies that fall between blocks of updates cost nothing.


@dataclasses.dataclass(frozen=True)
class _ExpectedReturn(Head):
    def td_loss(self, context: Context) -> Tensor:
        """The squared error. Huber's loss would not estimate a mean."""
        value = losses.at_action(context.online.q_values, context.batch.action)
        return ops.mean(ops.square(self.scalar_target(context) - value))


@dataclasses.dataclass(frozen=True, kw_only=True)
class FittedQLearner(QLearner):
    """Q-learning in which the policy, whose weights the state holds, picks the next action."""

    policy: QNetwork

    @classmethod
    def of(cls, policy: QNetwork, state: Arrays, gamma: float, num_updates: int) -> Self:
        """A learner for `policy`. It starts from the policy's torso, whose features are trained."""
        online = select("online", state)
        weights = select("tower0", online) if policy.num_towers > 1 else online
        torso = {name: w for name, w in weights.items() if not name.startswith("head/")}
        half_life = max(1, num_updates // _HALVINGS)
        blocks_per_backup = max(1, num_updates // backups_needed(gamma) // _BLOCK)
        # A head that replaced the torso's dense layer leaves that layer to be drawn anew.
        return cls(
            network=dataclasses.replace(policy, head=_ExpectedReturn(), num_towers=1),
            penalties=(),
            optimizer=adam(_LEARNING_RATE, epsilon=3.125e-4, half_life=half_life),
            update_period=1,
            target_update_period=_BLOCK * blocks_per_backup,
            initial_state={
                **nest("online", torso),
                **nest("policy", online),
                "background": state["background"],
            },
            policy=policy,
        )

    def init(self, seed: int) -> Arrays:
        state = super().init(seed) | nest("policy", select("policy", self.initial_state))
        for network in ("online", "target"):  # Else the first targets are noise.
            state[f"{network}/head/kernel"] = 0 * state[f"{network}/head/kernel"]
        return state

    def _target_pass(self, state: Arrays, observations: Tensor) -> Outputs:
        """Gives every action the value of the policy's action, so a maximum backs that one up."""
        outputs = super()._target_pass(state, observations)
        policy_outputs = self.policy(select("policy", state), state["background"], observations)
        value = losses.at_action(outputs.q_values, self.policy.head.best_action(policy_outputs))
        return outputs._replace(q_values=value[:, None] + ops.zeros_like(outputs.q_values))


def backups_needed(gamma: float) -> int:
    """How many target copies a fit needs. Each carries rewards one step further back."""
    return round(_HORIZONS / max(1 - gamma, 1 / _LONGEST_HORIZON))
