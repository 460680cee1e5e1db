"""What an online DQN learns from."""

import dataclasses
from typing import Annotated, ClassVar

from batch_rl.config.registry import Settings, configurable
from batch_rl.util import kinds


@configurable("WrappedLoggedReplayBuffer")
@dataclasses.dataclass(kw_only=True)
class WrappedLoggedReplayBuffer(Settings):
    """docs/gin.md explains each setting."""

    _command: ClassVar[str] = "record"
    _other_names: ClassVar[tuple[str, ...]] = ("WrappedLoggedPrioritizedReplayBuffer",)

    replay_capacity: Annotated[int, kinds.POSITIVE_COUNT] = 1000000
    batch_size: Annotated[int, kinds.SIZE] = 32
