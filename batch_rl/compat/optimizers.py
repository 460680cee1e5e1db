"""The gin names of TensorFlow 1's optimizers, with its defaults."""

import dataclasses
from typing import TYPE_CHECKING, Annotated

from batch_rl.config.registry import Settings, configurable
from batch_rl.util import kinds

if TYPE_CHECKING:
    from batch_rl.learning.optimizers import Adam, RMSProp


@configurable("tf.train.AdamOptimizer")
@dataclasses.dataclass(kw_only=True)
class AdamOptimizer(Settings):
    """Adam, with TensorFlow 1's formula."""

    learning_rate: Annotated[float, kinds.POSITIVE] = 0.001
    beta1: Annotated[float, kinds.DECAY] = 0.9
    beta2: Annotated[float, kinds.DECAY] = 0.999
    epsilon: Annotated[float, kinds.POSITIVE] = 1e-8
    half_life: Annotated[int | None, kinds.optional(kinds.POSITIVE_COUNT)] = None

    def _build(self) -> "Adam":
        from batch_rl.learning.optimizers import Adam

        return Adam(**vars(self))


@configurable("tf.train.RMSPropOptimizer")
@dataclasses.dataclass(kw_only=True)
class RMSPropOptimizer(Settings):
    """RMSProp, with TensorFlow 1's formula."""

    learning_rate: Annotated[float, kinds.POSITIVE] = 0.001
    decay: Annotated[float, kinds.DECAY] = 0.9
    momentum: Annotated[float, kinds.DECAY] = 0.0
    epsilon: Annotated[float, kinds.POSITIVE] = 1e-10
    centered: Annotated[bool, kinds.BOOLEAN] = False
    half_life: Annotated[int | None, kinds.optional(kinds.POSITIVE_COUNT)] = None

    def _build(self) -> "RMSProp":
        from batch_rl.learning.optimizers import RMSProp

        return RMSProp(**vars(self))
