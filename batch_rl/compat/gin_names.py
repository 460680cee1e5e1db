"""Gin names that belong to TensorFlow 1 and to Dopamine modules which no longer import."""

import dataclasses
from typing import TYPE_CHECKING, Annotated

from batch_rl.settings import kinds
from batch_rl.settings.base import Settings, configurable

if TYPE_CHECKING:
    from batch_rl.learning.optimizers import Adam

# Importing these only registered gin names, and those are registered here instead.
DEAD_IMPORTS = frozenset(
    {
        "dopamine.agents.rainbow.rainbow_agent",
        "dopamine.discrete_domains.atari_lib",
        "dopamine.discrete_domains.run_experiment",
        "dopamine.replay_memory.prioritized_replay_buffer",
        "gin.tf.external_configurables",
    }
)


@configurable("tf.train.AdamOptimizer")
@dataclasses.dataclass(kw_only=True)
class AdamOptimizer(Settings):
    """Adam, with TensorFlow 1's formula and defaults."""

    learning_rate: Annotated[float, kinds.POSITIVE] = 0.001
    beta1: Annotated[float, kinds.DECAY] = 0.9
    beta2: Annotated[float, kinds.DECAY] = 0.999
    epsilon: Annotated[float, kinds.POSITIVE] = 1e-8
    half_life: Annotated[int | None, kinds.optional(kinds.POSITIVE_COUNT)] = None

    def _build(self) -> "Adam":
        from batch_rl.learning.optimizers import Adam

        return Adam(self.learning_rate, self.beta1, self.beta2, self.epsilon, self.half_life)


@configurable("dopamine.discrete_domains.atari_lib.create_atari_environment", shown_parts=2)
@dataclasses.dataclass(kw_only=True)
class AtariEnvironment(Settings):
    """The game that a run is evaluated in."""

    game_name: Annotated[str | None, kinds.optional(kinds.GAME)] = None
    sticky_actions: Annotated[bool, kinds.BOOLEAN] = True
