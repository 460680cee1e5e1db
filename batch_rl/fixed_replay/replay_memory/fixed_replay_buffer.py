"""Which rows a run trains on, and how many at a time."""

import dataclasses
from typing import Annotated

from batch_rl.settings import kinds
from batch_rl.settings.base import Settings, configurable


@configurable("WrappedFixedReplayBuffer")
@dataclasses.dataclass(kw_only=True)
class WrappedFixedReplayBuffer(Settings):
    """docs/gin.md explains each setting."""

    batch_size: Annotated[int, kinds.SIZE] = 32
    data_fraction: Annotated[float, kinds.FRACTION] = 1.0
    replay_capacity: Annotated[int | None, kinds.optional(kinds.POSITIVE_COUNT)] = None
