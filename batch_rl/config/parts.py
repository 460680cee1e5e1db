"""The gin names of the optimizers and torsos, which `learning/` defines."""

import dataclasses
from collections.abc import Sequence
from typing import Annotated, Any, TypeAlias

import gin

from batch_rl.config import user_code
from batch_rl.config.registry import REGISTERED, configurable
from batch_rl.data.observations import ObservationSpec
from batch_rl.learning import optimizers, torsos
from batch_rl.learning.keras_torso import KerasTorso
from batch_rl.util.kinds import Kind
from batch_rl.util.settings import Settings

_OPTIMIZERS = (optimizers.AdamOptimizer, optimizers.RMSPropOptimizer)

for _optimizer in _OPTIMIZERS:
    _name = f"tf.train.{_optimizer.__name__}"
    configurable(_name, gin_name=_name)(_optimizer)
_ALL_TORSOS: list[type[torsos.Torso]] = [*torsos.TORSOS, KerasTorso]
for _torso in _ALL_TORSOS:
    configurable(f"batch_rl.fixed_replay.agents.torsos.{_torso.__name__}")(_torso)


def _instance_of(classes: Sequence[type[Settings]]) -> Kind:
    description = " or ".join(f"@{each.gin_name}()" for each in classes)
    return Kind(description, lambda value: isinstance(value, tuple(classes)))


OPTIMIZER = _instance_of(_OPTIMIZERS)
Optimizer: TypeAlias = Annotated[optimizers.Optimizer, OPTIMIZER]
_TORSO = Kind(
    f"{_instance_of(torsos.TORSOS).description}, or your own instance of batch_rl.extensions.Torso",
    lambda value: isinstance(value, torsos.Torso),
    lambda torso: torso if type(torso) in REGISTERED else user_code.checked(torso),
)
Torso: TypeAlias = Annotated[torsos.Torso, _TORSO]


def default_adam(learning_rate: float) -> Any:
    """A field whose default is Adam, with Dopamine's epsilon."""
    return _default(optimizers.AdamOptimizer, learning_rate=learning_rate, epsilon=3.125e-4)


def default_rmsprop() -> Any:
    """A field whose default is the RMSProp of Dopamine's DQN."""
    return _default(
        optimizers.RMSPropOptimizer, learning_rate=2.5e-4, decay=0.95, epsilon=1e-5, centered=True
    )


def _default(optimizer: type, **values: Any) -> Any:
    """What gin binds for the optimizer's class outranks `values`."""
    return dataclasses.field(
        default_factory=lambda: optimizer(**(values | gin.get_bindings(optimizer)))
    )


def torso_for(spec: ObservationSpec, bound: torsos.Torso) -> torsos.Torso:
    """On vectors, dense layers take the place of our convolutions."""
    if spec.is_vector and type(bound) in torsos.TORSOS and type(bound) is not torsos.DenseTorso:
        return torsos.DenseTorso()
    return bound
