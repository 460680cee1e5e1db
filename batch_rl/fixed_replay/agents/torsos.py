"""The gin names of the torsos."""

import dataclasses
from typing import TYPE_CHECKING, Annotated

from batch_rl.settings import kinds
from batch_rl.settings.base import Settings, configurable

if TYPE_CHECKING:
    from batch_rl.learning import torsos


@configurable("ConvTorso")
@dataclasses.dataclass(kw_only=True)
class ConvTorso(Settings):
    """Three convolutions and a dense layer. The defaults are the paper's."""

    filters: Annotated[tuple[int, int, int], kinds.THREE_SIZES] = (32, 64, 64)
    num_features: Annotated[int, kinds.SIZE] = 512

    def _build(self) -> "torsos.ConvTorso":
        from batch_rl.learning import torsos

        return torsos.ConvTorso(self.filters, self.num_features)


@configurable("ImpalaTorso")
@dataclasses.dataclass(kw_only=True)
class ImpalaTorso(Settings):
    """Three residual stacks and a dense layer. The defaults are Dopamine's."""

    filters: Annotated[tuple[int, int, int], kinds.THREE_SIZES] = (16, 32, 32)
    num_blocks: Annotated[int, kinds.FEW] = 2
    num_features: Annotated[int, kinds.SIZE] = 512

    def _build(self) -> "torsos.ImpalaTorso":
        from batch_rl.learning import torsos

        return torsos.ImpalaTorso(self.filters, self.num_blocks, self.num_features)
