"""CQL for continuous actions, on soft actor-critic (Kumar et al. 2020, appendix F).

Here actions lie in [-1, 1]. Shapes use B for the batch, N for the actions that are drawn for each
state, and D for an action's size. docs/continuous-cql.md has the formulas.
"""

import copy
import dataclasses
import itertools
import math
from typing import Annotated, NamedTuple

from batch_rl.agents.continuous import ActorCriticAgent
from batch_rl.agents.continuous_learner import ContinuousLearner
from batch_rl.backend import Tensor, ops
from batch_rl.config.registry import configurable
from batch_rl.data.batch import Batch
from batch_rl.learning import losses
from batch_rl.learning.actor_critic import standard_normal
from batch_rl.learning.arrays import Arrays
from batch_rl.learning.context import ContinuousContext
from batch_rl.learning.data_spec import DataSpec
from batch_rl.util import kinds
from batch_rl.util.errors import BatchRLError

ACTIONS_IN_MAX_BACKUP = 10
LOG_ALPHA, LOG_MULTIPLIER = "penalty/log_alpha", "penalty/log_multiplier"
_VERSION = kinds.Kind("2 or 3", lambda value: value in (2, 3), int)


@configurable("batch_rl.continuous.agent.ContinuousCQLAgent")
@dataclasses.dataclass(kw_only=True, unsafe_hash=True)
class ContinuousCQLAgent(ActorCriticAgent):
    """Kumar et al. 2020, on soft actor-critic. docs/continuous-cql.md has the formulas."""

    agent_name = "cql"
    label = "Continuous CQL"
    aliases = {"minq_weight": "min_q_weight", "policy_eval_start": "bc_iters"}  # noqa: RUF012

    min_q_weight: Annotated[float, kinds.NOT_NEGATIVE] = 5.0
    """The penalty's weight. 0 is plain soft actor-critic. `minq_weight` is the same setting."""
    min_q_version: Annotated[int, _VERSION] = 3
    """3 subtracts the candidates' log densities, and 2 does not."""
    temp: Annotated[float, kinds.POSITIVE] = 1.0
    """The logsumexp's temperature."""
    num_random: Annotated[int, kinds.FEW] = 10
    """Candidate actions from each of the three sources."""
    lagrange_thresh: Annotated[float, kinds.NUMBER] = -1.0
    """From 0 up, a multiplier is tuned to hold the weighted gap here."""
    twin_q: Annotated[bool, kinds.BOOLEAN] = True
    """Two critics, or one."""
    max_q_backup: Annotated[bool, kinds.BOOLEAN] = False
    """The target takes the best of ten next actions."""
    deterministic_backup: Annotated[bool, kinds.BOOLEAN] = True
    """The target has no entropy term."""
    bc_iters: Annotated[int, kinds.COUNT] = 40000
    """The first updates, in which the actor clones the data. `policy_eval_start` is the same
    setting."""
    target_entropy: Annotated[float | None, kinds.optional(kinds.NUMBER)] = None
    """None is minus the action's size."""
    policy_lr: Annotated[float, kinds.POSITIVE] = 1e-4
    """Adam's rate for the actor and the entropy's weight."""
    hidden_sizes: Annotated[tuple[int, ...], kinds.SIZES] = (256, 256, 256)
    """The layers of the actor and of each critic."""

    def check(self) -> None:
        if self.lagrange_thresh >= 0 and not self.min_q_weight:
            raise BatchRLError(
                f"{self.gin_name}.lagrange_thresh tunes a multiple of min_q_weight, which is 0. "
                "Bind it to -1."
            )

    def describe(self) -> str:
        words = f"min_q_weight {self.min_q_weight:g}"
        if self.lagrange_thresh >= 0:
            words += f", tuned to a threshold of {self.lagrange_thresh:g}"
        return f"{words}; the first {self.bc_iters:,} updates clone" if self.bc_iters else words

    def build(self, spec: DataSpec) -> "ContinuousCQL":
        network = self.build_network(spec, num_critics=2 if self.twin_q else 1)
        return ContinuousCQL(network, copy.copy(self))


class Noise(NamedTuple):
    """What an update's actions are drawn from. All but `uniform` are standard normal."""

    uniform: Tensor  # [B, N, D], in (-1, 1]
    policy: Tensor  # [B, N, D], for the policy at s
    next_policy: Tensor  # [B, N, D], for the policy at s'
    backup: Tensor  # [B, 1 or ACTIONS_IN_MAX_BACKUP, D], for the Bellman target
    actor: Tensor  # [B, 1, D], for the actor's loss


class ContinuousCQL(ContinuousLearner[ContinuousCQLAgent]):
    def critic_loss(
        self, weights: Arrays, target_weights: Arrays, batch: Batch, noise: Noise
    ) -> tuple[Tensor, Arrays]:
        """Gives the squared error plus the weighted penalty, summed over the critics, and metrics.

        Args:
            weights: of the actor and the critics, with the multipliers' logarithms.
            target_weights: of the target critics.
            batch: B transitions, with actions [B, D].
            noise: for the candidate actions and the Bellman target.
        """
        target = self.bellman_target(weights, target_weights, batch, noise)
        actions = batch.action[:, None, :]
        if self.agent.min_q_weight:
            candidates, log_density = self.candidates(weights, batch, noise)
            actions = ops.concatenate([actions, candidates], axis=1)
        values = self.network.critics(weights, batch.observation, actions, self.agent.dtype)
        dataset_q = values[:, :, 0]

        errors = ops.mean(ops.square(dataset_q - target), axis=1)
        loss = ops.sum(errors)
        metrics = {"td_loss": ops.mean(errors), "dataset_q": ops.mean(dataset_q)}
        if self.agent.min_q_weight:
            gaps = self.gaps(values, log_density)
            metrics["minq_loss"] = ops.mean(gaps)
            if self.agent.lagrange_thresh < 0:
                loss += ops.sum(self.agent.min_q_weight * gaps)
            else:
                excess = ops.sum(self.agent.min_q_weight * gaps - self.agent.lagrange_thresh)
                loss += losses.lagrangian(weights[LOG_MULTIPLIER], excess)
        return loss, metrics

    def bellman_target(
        self, weights: Arrays, target_weights: Arrays, batch: Batch, noise: Noise
    ) -> Tensor:
        """r + discount * the lowest target critic's value at s'. It is [B], with no gradient."""
        next_policy = self.network.actor(weights, batch.next_observation)
        actions, log_density = next_policy.sample(noise.backup)
        values = self.network.critics(
            target_weights, batch.next_observation, actions, self.agent.dtype
        )
        value = ops.min(ops.max(values, axis=2), axis=0)  # Only max_q_backup draws several.
        if not (self.agent.deterministic_backup or self.agent.max_q_backup):
            value -= ops.exp(weights[LOG_ALPHA]) * log_density[:, 0]
        return ops.stop_gradient(self.agent.learned_reward(batch.reward) + batch.discount * value)

    def candidates(self, weights: Arrays, batch: Batch, noise: Noise) -> tuple[Tensor, Tensor]:
        """The actions to push down, [B, 3N, D], and the log densities they were drawn with."""
        uniform = ops.full(noise.uniform.shape[:2], -self.network.action_size * math.log(2))
        drawn = [
            (noise.uniform, uniform),
            self.network.actor(weights, batch.observation).sample(noise.policy),
            self.network.actor(weights, batch.next_observation).sample(noise.next_policy),
        ]
        actions, log_density = (ops.concatenate(x, axis=1) for x in zip(*drawn, strict=True))
        return ops.stop_gradient(actions), ops.stop_gradient(log_density)

    def gaps(self, values: Tensor, log_density: Tensor) -> Tensor:
        """Gives each critic's unweighted penalty, [critics].

        Args:
            values: [critics, B, 1 + 3N], of the data's action and then of the candidates.
            log_density: [B, 3N], with which the candidates were drawn.
        """
        if self.agent.min_q_version == 3:
            scores = values[:, :, 1:] / self.agent.temp - log_density
        else:
            scores = values / self.agent.temp
        return ops.mean(self.agent.temp * ops.logsumexp(scores, axis=2) - values[:, :, 0], axis=1)

    def actor_loss(
        self, weights: Arrays, batch: Batch, noise: Noise, is_cloning: Tensor
    ) -> tuple[Tensor, Arrays]:
        """Gives the actor's loss plus the loss that tunes alpha, the entropy's weight, and metrics.

        Args:
            weights: as for `critic_loss`. The critics get no gradient.
            batch: B transitions, with actions [B, D].
            noise: for the actor's own action.
            is_cloning: a scalar. If true, the data's log-likelihood takes the place of Q.
        """
        policy = self.network.actor(weights, batch.observation)
        action, log_density = policy.sample(noise.actor)
        fixed = {name: ops.stop_gradient(weight) for name, weight in weights.items()}
        values = self.network.critics(fixed, batch.observation, action, self.agent.dtype)
        value = ops.mean(ops.min(values, axis=0))
        likelihood = ops.mean(policy.log_density(batch.action[:, None, :]))

        entropy, alpha = -ops.mean(log_density), ops.exp(fixed[LOG_ALPHA])
        loss = -alpha * entropy - ops.where(is_cloning, likelihood, value)
        wanted = self.agent.target_entropy
        excess = entropy - (-self.network.action_size if wanted is None else wanted)
        alpha_loss = weights[LOG_ALPHA] * ops.stop_gradient(excess)
        return loss + alpha_loss, {"actor_loss": loss, "policy_q": value, "entropy": entropy}

    def loss(self, context: ContinuousContext) -> tuple[Tensor, Arrays]:
        """So all gradients of an update are taken at the same weights."""
        weights, batch, noise = context.weights, context.batch, self.shaped(context.noise)
        critic_loss, metrics = self.critic_loss(weights, context.target_weights, batch, noise)
        actor_loss, more = self.actor_loss(
            weights, batch, noise, context.step < self.agent.bc_iters
        )
        return critic_loss + actor_loss, metrics | more

    def step(self, state: Arrays, batch: Batch, noise: Tensor) -> tuple[Arrays, Arrays]:
        agent = self.agent
        rates = {"actor": agent.policy_lr, LOG_ALPHA: agent.policy_lr, "": agent.qf_lr}
        state, metrics = self.descend(self.loss, state, batch, noise, rates)
        return self.move_targets(state, agent.soft_target_tau), metrics

    @property
    def own_metric_names(self) -> list[str]:
        penalty = ["minq_loss"] if self.agent.min_q_weight else []
        return ["td_loss", *penalty, "actor_loss", "dataset_q", "policy_q", "entropy"]

    @property
    def own_variables(self) -> list[str]:
        return ["log_alpha", "log_multiplier"] if self.agent.lagrange_thresh >= 0 else ["log_alpha"]

    def own_noise_size(self, batch_size: int) -> int:
        return batch_size * sum(self._actions_per_state) * self.network.action_size

    def shaped(self, noise: Tensor) -> Noise:
        """Turns one update's random numbers into the noise from which actions are drawn.

        Args:
            noise: [noise_size], uniform on (0, 1].
        """
        noise = ops.reshape(noise, (-1, sum(self._actions_per_state), self.network.action_size))
        edges = list(itertools.accumulate(self._actions_per_state, initial=0))
        uniform, *rest = (noise[:, start:stop] for start, stop in itertools.pairwise(edges))
        return Noise(2 * uniform - 1, *map(standard_normal, rest))

    @property
    def _actions_per_state(self) -> list[int]:
        """How many actions are drawn for each state, in the order of `Noise`'s fields."""
        candidates = self.agent.num_random if self.agent.min_q_weight else 0
        backup = ACTIONS_IN_MAX_BACKUP if self.agent.max_q_backup else 1
        return [candidates, candidates, candidates, backup, 1]
