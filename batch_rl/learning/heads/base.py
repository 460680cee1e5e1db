"""What every head has."""

import abc
import dataclasses
from typing import ClassVar

from batch_rl import backend
from batch_rl.backend import Tensor, ops
from batch_rl.learning import losses
from batch_rl.learning.context import Context, Outputs


@dataclasses.dataclass(frozen=True)
class Head(abc.ABC):
    """Subclass it as a frozen dataclass. Checkpoints store its fields."""

    _bootstraps: ClassVar[bool] = True  # Whether the target network need run.
    _subclasses: ClassVar[dict[str, type["Head"]]] = {}  # By module and name.

    def __init_subclass__(cls) -> None:
        Head._subclasses[f"{cls.__module__}.{cls.__name__}"] = cls

    @property
    def width(self) -> int:
        """N, the last layer's outputs for each action."""
        return 1

    @property
    def noise_size(self) -> int:
        """The random numbers that `td_loss` finds in `context.noise`."""
        return 0

    def q_values(self, distribution: Tensor) -> Tensor:
        """[B, A, N] gives [B, A]."""
        return ops.mean(distribution, axis=2)

    def best_action(self, outputs: Outputs) -> Tensor:
        """[B], for acting and for the Bellman target."""
        return backend.argmax(outputs.q_values, axis=1)

    @abc.abstractmethod
    def td_loss(self, context: Context) -> Tensor:
        """A scalar."""

    def scalar_target(self, context: Context) -> Tensor:
        """[B], Q-learning's r + discount * Q(s', a'), with no gradient."""
        next_action = self.best_action(context.next_chooser)
        next_value = losses.at_action(context.next_target.q_values, next_action)
        return context.batch.reward + context.batch.discount * next_value
