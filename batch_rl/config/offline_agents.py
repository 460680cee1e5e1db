"""The agents of `batch-rl train`. Any of them becomes CQL with `minq_weight` above zero."""

import abc
import dataclasses
import math
from typing import Annotated

from batch_rl.config import parts, user_code
from batch_rl.config.agents import QLearning
from batch_rl.config.registry import configurable
from batch_rl.data.observations import ObservationSpec
from batch_rl.learning import cql, heads
from batch_rl.learning.heads.cloning import Cloning
from batch_rl.learning.networks import QNetwork
from batch_rl.learning.penalties import DR3, Penalty
from batch_rl.learning.torsos import ConvTorso
from batch_rl.util import kinds
from batch_rl.util.errors import BatchRLError
from batch_rl.util.settings import Role

_MODULE = "batch_rl.fixed_replay.agents"
_MOST_MIXING_WEIGHTS = 1 << 16  # The host draws them for every update.


@dataclasses.dataclass(kw_only=True)
class FixedReplayAgent(QLearning):
    """Q-learning with penalties, on a fixed dataset. docs/gin.md explains each setting."""

    command = "train"
    gin_name = "FixedReplayAgent"
    aliases = {"min_q_weight": "minq_weight"}  # noqa: RUF012

    minq_weight: Annotated[float, kinds.NOT_NEGATIVE] = 0.0
    lagrange_thresh: Annotated[float, kinds.NUMBER] = -1.0
    dr3_weight: Annotated[float, kinds.NOT_NEGATIVE] = 0.0
    penalties: Annotated[tuple[Penalty, ...], user_code.PENALTIES] = ()
    normalize_features: Annotated[bool, kinds.BOOLEAN] = False
    standardize: Annotated[bool, kinds.BOOLEAN] = False
    replay_suffix: Annotated[int | None, kinds.optional(kinds.SHARD_NUMBER)] = None

    min_replay_history: Annotated[int, kinds.COUNT, Role.NO_EFFECT] = 20000
    epsilon_train: Annotated[float, kinds.PROBABILITY, Role.NO_EFFECT] = 0.01
    epsilon_decay_period: Annotated[int, kinds.COUNT, Role.NO_EFFECT] = 250000

    def check(self) -> None:
        if self.lagrange_thresh >= 0 and not self.minq_weight:
            raise BatchRLError(
                f"{self.gin_name}.lagrange_thresh tunes a multiple of minq_weight, which is 0. "
                "Bind minq_weight too."
            )

    def build_penalties(self) -> tuple[Penalty, ...]:
        return (*self._own_penalties(), *self.penalties)

    def _own_penalties(self) -> list[Penalty]:
        """CQL's penalty is always among them, so that it is logged even at weight 0."""
        penalties: list[Penalty] = []
        if self.lagrange_thresh < 0:
            penalties.append(cql.Conservative(weight=self.minq_weight))
        else:
            threshold = self.lagrange_thresh
            penalties.append(cql.LagrangeConservative(threshold, weight=self.minq_weight))
        if self.dr3_weight:
            penalties.append(DR3(weight=self.dr3_weight))
        return penalties

    def build_network(self, spec: ObservationSpec, num_actions: int) -> QNetwork:
        network = super().build_network(spec, num_actions)
        return dataclasses.replace(network, normalize_features=self.normalize_features)

    def global_step_after(self, training_steps: int) -> int:
        """As in Dopamine, an update falls on every agent step that `update_period` divides."""
        return math.ceil(training_steps / self.update_period)

    @property
    def user_parts(self) -> tuple[object, ...]:
        return (*super().user_parts, *self.penalties)


@configurable(f"{_MODULE}.quantile_agent.FixedReplayQuantileAgent")
@dataclasses.dataclass(kw_only=True)
class FixedReplayQuantileAgent(FixedReplayAgent):
    """QR-DQN. With `minq_weight` above zero, it is the agent of the CQL paper."""

    td_loss_name = "QuantileLoss"

    num_atoms: Annotated[int, kinds.SIZE] = 200
    kappa: Annotated[float, kinds.POSITIVE] = 1.0

    def build_head(self) -> heads.Head:
        return heads.QuantileHead(self.num_atoms, self.kappa)


@configurable(f"{_MODULE}.dqn_agent.FixedReplayDQNAgent")
@dataclasses.dataclass(kw_only=True)
class FixedReplayDQNAgent(FixedReplayAgent):
    """Mnih et al. 2015, with Dopamine's optimizer."""

    td_loss_name = "HuberLoss"
    initializer = "glorot"

    optimizer: parts.Optimizer = parts.default_rmsprop()

    def build_head(self) -> heads.Head:
        return heads.ScalarHead()


@dataclasses.dataclass(kw_only=True)
class _CategoricalAgent(FixedReplayAgent):
    td_loss_name = "CrossEntropyLoss"

    num_atoms: Annotated[int, kinds.ATOMS] = 51
    vmin: Annotated[float | None, kinds.optional(kinds.NUMBER)] = None
    vmax: Annotated[float, kinds.NUMBER] = 10.0
    optimizer: parts.Optimizer = parts.default_adam(2.5e-4)

    def check(self) -> None:
        super().check()
        if self._vmin >= self.vmax:
            raise BatchRLError(
                f"{self.gin_name}.vmin ({self._vmin}) must be less than vmax ({self.vmax})."
            )

    @property
    def _vmin(self) -> float:
        return -self.vmax if self.vmin is None else self.vmin


@configurable(f"{_MODULE}.rainbow_agent.FixedReplayRainbowAgent")
@dataclasses.dataclass(kw_only=True)
class FixedReplayRainbowAgent(_CategoricalAgent):
    """C51 (Bellemare et al. 2017), under Dopamine's name for it."""

    def build_head(self) -> heads.Head:
        return heads.CategoricalHead(self.num_atoms, self._vmin, self.vmax)


@configurable(f"{_MODULE}.hl_gauss_agent.FixedReplayHLGaussAgent")
@dataclasses.dataclass(kw_only=True)
class FixedReplayHLGaussAgent(_CategoricalAgent):
    """HL-Gauss (Farebrother et al. 2024). `num_atoms` counts its bins."""

    sigma: Annotated[float, kinds.POSITIVE] = 0.75

    def build_head(self) -> heads.Head:
        return heads.HLGaussHead(self.num_atoms, self._vmin, self.vmax, self.sigma)


@dataclasses.dataclass(kw_only=True)
class _EnsembleAgent(FixedReplayAgent):
    td_loss_name = "HuberLoss"

    transform_strategy: Annotated[str, kinds.one_of("IDENTITY", "STOCHASTIC")] = "IDENTITY"
    num_convex_combinations: Annotated[int | None, kinds.optional(kinds.SIZE)] = 1

    def check(self) -> None:
        super().check()
        if (count := self._num_members * self._num_mixtures) > _MOST_MIXING_WEIGHTS:
            raise BatchRLError(
                f"{self.gin_name} would draw {count:,} mixing weights for each update, and the "
                f"limit is {_MOST_MIXING_WEIGHTS:,}. Lower num_convex_combinations."
            )

    def build_head(self) -> heads.Head:
        return heads.EnsembleHead(self._num_members, self._num_mixtures)

    @property
    @abc.abstractmethod
    def _num_members(self) -> int: ...

    @property
    def _num_mixtures(self) -> int:
        if self.transform_strategy == "IDENTITY":
            return 0
        return self.num_convex_combinations or self._num_members


@configurable(f"{_MODULE}.multi_head_dqn_agent.FixedReplayMultiHeadDQNAgent")
@dataclasses.dataclass(kw_only=True)
class FixedReplayMultiHeadDQNAgent(_EnsembleAgent):
    """Ensemble-DQN (Agarwal et al. 2020). With `transform_strategy='STOCHASTIC'`, it is REM."""

    num_heads: Annotated[int, kinds.SIZE] = 200

    @property
    def _num_members(self) -> int:
        return self.num_heads


@configurable(f"{_MODULE}.multi_network_dqn_agent.FixedReplayMultiNetworkDQNAgent")
@dataclasses.dataclass(kw_only=True)
class FixedReplayMultiNetworkDQNAgent(_EnsembleAgent):
    """Ensemble-DQN or REM (Agarwal et al. 2020), in which each member is a whole network."""

    initializer = "glorot"

    num_networks: Annotated[int, kinds.FEW] = 1

    def build_network(self, spec: ObservationSpec, num_actions: int) -> QNetwork:
        network = super().build_network(spec, num_actions)
        return dataclasses.replace(network, num_towers=self.num_networks)

    @property
    def _num_members(self) -> int:
        return self.num_networks


@configurable(f"{_MODULE}.bc_agent.FixedReplayBCAgent")
@dataclasses.dataclass(kw_only=True)
class FixedReplayBCAgent(FixedReplayAgent):
    """Behaviour cloning: predicts the data's action, and ignores the rewards."""

    td_loss_name = "CrossEntropyLoss"

    def build_head(self) -> heads.Head:
        return heads.CloningHead()


@configurable(f"{_MODULE}.bcq_agent.FixedReplayBCQAgent")
@dataclasses.dataclass(kw_only=True)
class FixedReplayBCQAgent(FixedReplayAgent):
    """Fujimoto et al. 2019, "Benchmarking Batch Deep Reinforcement Learning Algorithms"."""

    td_loss_name = "HuberLoss"

    threshold: Annotated[float, kinds.DECAY] = 0.3
    logit_decay: Annotated[float, kinds.NOT_NEGATIVE] = 0.01
    double_dqn: Annotated[bool, kinds.BOOLEAN] = True

    def build_head(self) -> heads.Head:
        return heads.BCQHead(self.threshold)

    def _own_penalties(self) -> list[Penalty]:
        return [*super()._own_penalties(), Cloning(self.logit_decay)]


@configurable(f"{_MODULE}.implicit_quantile_agent.FixedReplayImplicitQuantileAgent")
@dataclasses.dataclass(kw_only=True)
class FixedReplayImplicitQuantileAgent(FixedReplayAgent):
    """IQN (Dabney et al. 2018), with Dopamine's names for its settings."""

    td_loss_name = "QuantileLoss"

    num_tau_samples: Annotated[int, kinds.ATOMS] = 64
    num_tau_prime_samples: Annotated[int, kinds.ATOMS] = 64
    num_quantile_samples: Annotated[int, kinds.ATOMS] = 32
    quantile_embedding_dim: Annotated[int, kinds.SIZE] = 64
    kappa: Annotated[float, kinds.POSITIVE] = 1.0

    def build_head(self) -> heads.Head:
        return heads.ImplicitQuantileHead(
            self.num_tau_samples,
            self.num_tau_prime_samples,
            self.num_quantile_samples,
            embedding_size=self.quantile_embedding_dim,
            hidden_size=getattr(self.torso, "num_features", ConvTorso.num_features),
            kappa=self.kappa,
        )


@configurable(f"{_MODULE}.iql_agent.FixedReplayIQLAgent")
@dataclasses.dataclass(kw_only=True)
class FixedReplayIQLAgent(FixedReplayAgent):
    """Implicit Q-learning (Kostrikov et al. 2022), for discrete actions."""

    expectile: Annotated[float, kinds.DECAY] = 0.7
    beta: Annotated[float, kinds.NOT_NEGATIVE] = 3.0
    share_torso: Annotated[bool, kinds.BOOLEAN] = False

    def build_head(self) -> heads.Head:
        return heads.IQLHead(self.expectile, self.beta)

    def build_network(self, spec: ObservationSpec, num_actions: int) -> QNetwork:
        network = super().build_network(spec, num_actions)
        if self.share_torso:
            return network
        return dataclasses.replace(network, num_towers=network.head.width)


@configurable(f"{_MODULE}.custom_agent.FixedReplayCustomAgent")
@dataclasses.dataclass(kw_only=True)
class FixedReplayCustomAgent(FixedReplayAgent):
    """An agent with a head of your own. docs/extending.md shows how to write one."""

    head: Annotated[heads.Head, user_code.HEAD] = None  # type: ignore[assignment]

    def build_head(self) -> heads.Head:
        return self.head

    @property
    def user_parts(self) -> tuple[object, ...]:
        return (self.head, *super().user_parts)


BY_NAME: dict[str, type[FixedReplayAgent]] = {  # As --agent_name takes them.
    "quantile": FixedReplayQuantileAgent,
    "dqn": FixedReplayDQNAgent,
    "c51": FixedReplayRainbowAgent,
    "multi_head_dqn": FixedReplayMultiHeadDQNAgent,
    "multi_network_dqn": FixedReplayMultiNetworkDQNAgent,
    "hl_gauss": FixedReplayHLGaussAgent,
    "bc": FixedReplayBCAgent,
    "bcq": FixedReplayBCQAgent,
    "implicit_quantile": FixedReplayImplicitQuantileAgent,
    "iql": FixedReplayIQLAgent,
    "custom": FixedReplayCustomAgent,
}
