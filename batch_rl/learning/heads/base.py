"""What every head has."""

import abc
import dataclasses
from typing import ClassVar

from batch_rl import backend
from batch_rl.backend import Tensor, ops
from batch_rl.learning import losses
from batch_rl.learning.context import Context, Outputs

# Every head that has been defined, by module and name, so that a checkpoint's can be found.
SUBCLASSES: dict[str, type["Head"]] = {}


@dataclasses.dataclass(frozen=True)
class Head(abc.ABC):
    """Says what a network's last layer means, and gives the TD loss that trains it.

    Subclass it as a frozen dataclass. Checkpoints store its fields.
    """

    uses_target_network: ClassVar[bool] = True
    predicts_returns: ClassVar[bool] = True  # False if its Q-values only rank the actions.

    def __init_subclass__(cls) -> None:
        SUBCLASSES[f"{cls.__module__}.{cls.__name__}"] = cls

    @property
    def width(self) -> int:
        """N, the last layer's outputs for each action."""
        return 1

    @property
    def noise_size(self) -> int:
        """How many random numbers `td_loss` finds in `context.noise`."""
        return 0

    def q_values(self, distribution: Tensor) -> Tensor:
        """Gives the Q-values, [B, A].

        Args:
            distribution: [B, A, N], the last layer's outputs.
        """
        return ops.mean(distribution, axis=2)

    def best_action(self, outputs: Outputs) -> Tensor:
        """Gives the greedy actions, [B], for acting and for the Bellman target.

        Args:
            outputs: a network's, for B states.
        """
        return backend.argmax(outputs.q_values, axis=1)

    @abc.abstractmethod
    def td_loss(self, context: Context) -> Tensor:
        """The loss of one batch, a scalar."""

    def scalar_target(self, context: Context) -> Tensor:
        """Q-learning's target, r + discount * Q(s', a'). It is [B], and has no gradient."""
        next_action = self.best_action(context.next_chooser)
        next_value = losses.at_action(context.next_target.q_values, next_action)
        return context.batch.reward + context.batch.discount * next_value
