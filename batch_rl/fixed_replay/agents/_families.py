"""What pairs of agents share."""

import abc
import dataclasses
from typing import TYPE_CHECKING, Annotated, ClassVar

from batch_rl.compat.optimizers import AdamOptimizer
from batch_rl.fixed_replay.agents._base import FixedReplayAgent, Optimizer, by_default
from batch_rl.util import kinds
from batch_rl.util.errors import BatchRLError

if TYPE_CHECKING:
    from batch_rl.learning.heads import Head

_MOST_MIXING_WEIGHTS = 1 << 16  # The host draws them for every update.


@dataclasses.dataclass(kw_only=True)
class CategoricalAgent(FixedReplayAgent):
    _td_loss_name: ClassVar[str] = "CrossEntropyLoss"

    num_atoms: Annotated[int, kinds.ATOMS] = 51
    vmin: Annotated[float | None, kinds.optional(kinds.NUMBER)] = None
    vmax: Annotated[float, kinds.NUMBER] = 10.0
    optimizer: Optimizer = dataclasses.field(
        default_factory=by_default(AdamOptimizer, learning_rate=2.5e-4, epsilon=3.125e-4)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self._vmin >= self.vmax:
            raise BatchRLError(
                f"{self._gin_name}.vmin ({self._vmin}) must be less than vmax ({self.vmax})."
            )

    @property
    def _vmin(self) -> float:
        return -self.vmax if self.vmin is None else self.vmin


@dataclasses.dataclass(kw_only=True)
class EnsembleAgent(FixedReplayAgent):
    _td_loss_name: ClassVar[str] = "HuberLoss"

    transform_strategy: Annotated[str, kinds.one_of("IDENTITY", "STOCHASTIC")] = "IDENTITY"
    num_convex_combinations: Annotated[int | None, kinds.optional(kinds.SIZE)] = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if (count := self._num_members * self._num_mixtures) > _MOST_MIXING_WEIGHTS:
            raise BatchRLError(
                f"{self._gin_name} would draw {count:,} mixing weights for each update, and the "
                f"limit is {_MOST_MIXING_WEIGHTS:,}. Lower num_convex_combinations."
            )

    @property
    @abc.abstractmethod
    def _num_members(self) -> int: ...

    @property
    def _num_mixtures(self) -> int:
        if self.transform_strategy == "IDENTITY":
            return 0
        return self.num_convex_combinations or self._num_members

    def _head(self) -> "Head":
        from batch_rl.learning.heads import EnsembleHead

        return EnsembleHead(self._num_members, self._num_mixtures)
