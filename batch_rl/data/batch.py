"""What a dataset hands to a learner."""

from typing import Any, NamedTuple


class Batch(NamedTuple):
    """B transitions of n steps each, as NumPy arrays or as tensors."""

    observation: Any  # [B, height, width, stack * channels], oldest frame first; or [B, size]
    action: Any  # int32 [B], or if continuous float32 [B, size]
    reward: Any  # float32 [B], the discounted sum over the n steps
    discount: Any  # float32 [B], gamma ** n, or 0 where the episode ended
    next_observation: Any  # as `observation`; meaningless where the discount is 0
