"""Which rows a run trains on, and how many at a time."""

import dataclasses
from typing import Annotated, ClassVar

from batch_rl.config.registry import Role, Settings, configurable
from batch_rl.data.subsets import rules
from batch_rl.util import kinds

_RULE = kinds.one_of(*rules.RULES)


@configurable("WrappedFixedReplayBuffer")
@dataclasses.dataclass(kw_only=True)
class WrappedFixedReplayBuffer(Settings):
    """docs/gin.md explains each setting."""

    _command: ClassVar[str] = "train"

    batch_size: Annotated[int, kinds.SIZE] = 32
    # None leaves each to a subset's manifest.
    data_fraction: Annotated[float | None, kinds.optional(kinds.FRACTION)] = None
    data_rule: Annotated[str | None, kinds.optional(_RULE)] = None
    data_seed: Annotated[int | None, kinds.optional(kinds.COUNT)] = None
    num_buffers: Annotated[int | None, kinds.optional(kinds.POSITIVE_COUNT)] = None
    replay_capacity: Annotated[int | None, kinds.optional(kinds.POSITIVE_COUNT)] = None
    frames_on_device: Annotated[bool | None, kinds.SWITCH, Role.MAY_CHANGE] = None
