"""The gin names of the optimizers and torsos, which `learning/` defines."""

import dataclasses
from collections.abc import Sequence
from typing import Annotated, Any, TypeAlias

import gin

from batch_rl.config.registry import configurable
from batch_rl.data.observations import ObservationSpec
from batch_rl.learning import optimizers, torsos
from batch_rl.util.kinds import Kind
from batch_rl.util.settings import Settings

_OPTIMIZERS = (optimizers.AdamOptimizer, optimizers.RMSPropOptimizer)

for _optimizer in _OPTIMIZERS:
    _name = f"tf.train.{_optimizer.__name__}"
    configurable(_name, gin_name=_name)(_optimizer)
for _torso in torsos.TORSOS:
    configurable(f"batch_rl.fixed_replay.agents.torsos.{_torso.__name__}")(_torso)


def _instance_of(classes: Sequence[type[Settings]]) -> Kind:
    description = " or ".join(f"@{each.gin_name}()" for each in classes)
    return Kind(description, lambda value: isinstance(value, tuple(classes)))


OPTIMIZER = _instance_of(_OPTIMIZERS)
Optimizer: TypeAlias = Annotated[optimizers.Optimizer, OPTIMIZER]
Torso: TypeAlias = Annotated[torsos.Torso, _instance_of(torsos.TORSOS)]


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
    """Vectors get dense layers, whatever torso is bound."""
    if spec.is_vector and not isinstance(bound, torsos.DenseTorso):
        return torsos.DenseTorso()
    return bound
