"""Munchausen DQN (Vieillard et al. 2020). With `minq_weight`, it is Munchausen CQL."""

import dataclasses

import gin

from batch_rl.extensions import Context, Head, Tensor, at_action, huber, ops


@gin.configurable
@dataclasses.dataclass(frozen=True)
class MunchausenHead(Head):
    """Soft Q-learning, with the log-probability of the data's action added to the reward."""

    temperature: float = 0.03
    alpha: float = 0.9
    lowest_bonus: float = -1.0

    def soft_value(self, q_values: Tensor) -> Tensor:
        return self.temperature * ops.logsumexp(q_values / self.temperature, axis=1)

    def td_loss(self, context: Context) -> Tensor:
        batch, target_q = context.batch, context.target.q_values
        # The temperature times log pi(a | s), where pi is the target network's softmax.
        bonus = at_action(target_q, batch.action) - self.soft_value(target_q)
        reward = batch.reward + self.alpha * ops.clip(bonus, self.lowest_bonus, 0)
        target = reward + batch.discount * self.soft_value(context.next_target.q_values)
        value = at_action(context.online.q_values, batch.action)
        return ops.mean(huber(target - value, kappa=1.0))
