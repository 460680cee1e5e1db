"""The settings of what an agent learns from. docs/gin.md explains each."""

import dataclasses
from typing import Annotated, Self

from batch_rl.config.registry import configurable
from batch_rl.data.shards.subset_spec import RULES
from batch_rl.util import kinds
from batch_rl.util.settings import Role, Settings


@configurable("batch_rl.fixed_replay.replay_memory.fixed_replay_buffer.WrappedFixedReplayBuffer")
@dataclasses.dataclass(kw_only=True)
class WrappedFixedReplayBuffer(Settings):
    """Which rows of the shards a run trains on, and how many it holds at a time."""

    command = "train"

    batch_size: Annotated[int, kinds.SIZE] = 32
    # None leaves each to a subset's manifest.
    data_fraction: Annotated[float | None, kinds.optional(kinds.FRACTION)] = None
    data_rule: Annotated[str | None, kinds.optional(kinds.one_of(*RULES))] = None
    data_seed: Annotated[int | None, kinds.optional(kinds.COUNT)] = None
    data_weights: Annotated[tuple[float, ...] | None, kinds.optional(kinds.WEIGHTS)] = None
    num_buffers: Annotated[int | None, kinds.optional(kinds.POSITIVE_COUNT)] = None
    replay_capacity: Annotated[int | None, kinds.optional(kinds.POSITIVE_COUNT)] = None
    frames_on_device: Annotated[bool | None, kinds.SWITCH, Role.MAY_CHANGE] = None


@configurable("batch_rl.baselines.replay_memory.logged_replay_buffer.WrappedLoggedReplayBuffer")
@dataclasses.dataclass(kw_only=True)
class WrappedLoggedReplayBuffer(Settings):
    """The replay that an online DQN learns from."""

    command = "record"

    replay_capacity: Annotated[int, kinds.POSITIVE_COUNT] = 1000000
    batch_size: Annotated[int, kinds.SIZE] = 32


@configurable("batch_rl.continuous.run_experiment.TransitionDataset")
@dataclasses.dataclass(kw_only=True)
class TransitionDataset(Settings):
    """How a dataset with continuous actions is read."""

    command = "continuous"

    batch_size: Annotated[int, kinds.SIZE] = 256
    actions_are_normalized: Annotated[bool | None, kinds.SWITCH] = None
    time_limit: Annotated[int | None, kinds.optional(kinds.COUNT)] = None

    def as_recorded(self) -> Self:
        """Internal. Data that is not refused is read under None as under False."""
        return dataclasses.replace(self, actions_are_normalized=bool(self.actions_are_normalized))
