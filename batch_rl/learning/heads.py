"""A head says what a network's last layer means, and brings the TD loss. `agents/` has ours."""

import abc
import dataclasses
from typing import ClassVar

from batch_rl import backend
from batch_rl.backend import Tensor, ops
from batch_rl.learning import layers, losses
from batch_rl.learning.arrays import Arrays
from batch_rl.learning.context import Context, Outputs
from batch_rl.learning.layers import Shapes

# Every head that has been defined, by its name in a checkpoint.
SUBCLASSES: dict[str, type["Head"]] = {}


@dataclasses.dataclass(frozen=True)
class Head(abc.ABC):
    """Says what a network's last layer means, and gives the TD loss that trains it.

    Subclass it as a frozen dataclass. Checkpoints store its fields.
    """

    uses_target_network: ClassVar[bool] = True
    predicts_returns: ClassVar[bool] = True  # False if its Q-values only rank the actions.

    # The methods that each give a loss. The learner adds them up, and logs each by its name.
    loss_names: ClassVar[tuple[str, ...]] = ("td_loss",)
    # If True, a convolutional torso leaves its dense layer out, and the head gets the convolutions.
    replaces_dense_layer: ClassVar[bool] = False

    def __init_subclass__(cls, kind: str | None = None) -> None:
        """Internal. A shipped head has a `kind`, and a user's goes by its module and name."""
        SUBCLASSES[kind or f"{cls.__module__}.{cls.__name__}"] = cls

    @property
    def width(self) -> int:
        """N, the last layer's outputs for each action."""
        return 1

    @property
    def noise_size(self) -> int:
        """How many random numbers its losses find in `context.noise`."""
        return 0

    def kernel_shapes(self, num_features: int, num_actions: int) -> Shapes:
        """The shape of each of its layers' kernels, by name. By default it has one layer."""
        return {"head": (num_features, num_actions * self.width)}

    def apply_layers(self, weights: Arrays, features: Tensor) -> Tensor:
        """Gives the last layer's outputs, [B, A * N] or [B, A, N].

        Args:
            weights: a network's, by name.
            features: [B, F], from the torso.
        """
        return layers.dense(weights, "head", features)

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
