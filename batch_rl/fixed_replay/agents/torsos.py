"""The gin names of the torsos."""

import dataclasses
from typing import TYPE_CHECKING, Annotated, TypeAlias

from batch_rl.config.registry import Settings, configurable
from batch_rl.util import kinds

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


@configurable("NormalizedConvTorso")
@dataclasses.dataclass(kw_only=True)
class NormalizedConvTorso(Settings):
    """PQN's: three convolutions without padding and a dense layer, each with a LayerNorm."""

    filters: Annotated[tuple[int, int, int], kinds.THREE_SIZES] = (32, 64, 64)
    num_features: Annotated[int, kinds.SIZE] = 512

    def _build(self) -> "torsos.NormalizedConvTorso":
        from batch_rl.learning import torsos

        return torsos.NormalizedConvTorso(self.filters, self.num_features)


@configurable("DenseTorso")
@dataclasses.dataclass(kw_only=True)
class DenseTorso(Settings):
    """Dense layers. Where observations are vectors, it takes the place of any other torso."""

    sizes: Annotated[tuple[int, ...], kinds.SIZES] = (120, 84)
    layer_norm: Annotated[bool, kinds.BOOLEAN] = True

    def _build(self) -> "torsos.DenseTorso":
        from batch_rl.learning import torsos

        return torsos.DenseTorso(self.sizes, self.layer_norm)


Torso: TypeAlias = Annotated[
    ConvTorso | ImpalaTorso | NormalizedConvTorso | DenseTorso,
    kinds.instance_of(ConvTorso, ImpalaTorso, NormalizedConvTorso, DenseTorso),
]


def for_vectors(torso: Torso) -> DenseTorso:
    return torso if isinstance(torso, DenseTorso) else DenseTorso()
