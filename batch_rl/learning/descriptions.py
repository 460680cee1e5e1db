"""A network as plain data, which is how a checkpoint holds it."""

import dataclasses
from typing import Any, TypeAlias

from batch_rl.learning import heads, torsos
from batch_rl.learning.arrays import Arrays
from batch_rl.learning.continuous.networks import ActorCritic
from batch_rl.learning.continuous.policies import ContinuousPolicy
from batch_rl.learning.heads import base
from batch_rl.learning.networks import QNetwork
from batch_rl.learning.policies import GreedyPolicy
from batch_rl.learning.recurrent import RecurrentQNetwork
from batch_rl.util.errors import BatchRLError

Network: TypeAlias = QNetwork | ActorCritic
Policy: TypeAlias = GreedyPolicy | ContinuousPolicy

# The keys are stored in checkpoints. A user's head goes by its module and name.
_PARTS: dict[str, type] = {
    "conv": torsos.ConvTorso,
    "impala": torsos.ImpalaTorso,
    "normalized_conv": torsos.NormalizedConvTorso,
    "dense": torsos.DenseTorso,
    "bcq": heads.BCQHead,
    "categorical": heads.CategoricalHead,
    "cloning": heads.CloningHead,
    "ensemble": heads.EnsembleHead,
    "hl_gauss": heads.HLGaussHead,
    "quantile": heads.QuantileHead,
    "scalar": heads.ScalarHead,
}
_KINDS = {part: kind for kind, part in _PARTS.items()}


def policy_of(network: Network, state: Arrays) -> Policy:
    """The policy that acts on the `online` weights of a learner's state."""
    if isinstance(network, ActorCritic):
        return ContinuousPolicy(network, state)
    return GreedyPolicy(network, state)


def describe(network: Network) -> dict[str, Any]:
    """Gives the network's fields, with the kinds of its torso and head, ready for JSON."""
    description = dataclasses.asdict(network)
    if isinstance(network, ActorCritic):
        return description
    for name in ("torso", "head"):
        part = type(getattr(network, name))
        description[name]["kind"] = _KINDS.get(part, f"{part.__module__}.{part.__name__}")
    description["head"]["num_actions"] = description.pop("num_actions")
    return description


def rebuild(description: dict[str, Any]) -> Network:
    """The inverse of `describe`, also after a trip through JSON."""
    fields, network_class = _with_tuples(description), _network_class(description)
    if network_class is ActorCritic:
        return ActorCritic(**fields)
    fields["num_actions"] = fields["head"].pop("num_actions")
    for name in ("torso", "head"):
        kind = fields[name].pop("kind")
        fields[name] = (_PARTS.get(kind) or _imported_head(kind))(**fields[name])
    return network_class(**fields)


def _network_class(description: dict[str, Any]) -> type[Network]:
    """Version 1 of the checkpoint names no class. A field that only one class has stands for it."""
    if "num_critics" in description:
        return ActorCritic
    if "lstm_size" in description:
        return RecurrentQNetwork
    return QNetwork


def _imported_head(kind: str) -> type:
    """Finds a user's head without importing it: a checkpoint must not choose code to run."""
    if kind in base.SUBCLASSES:
        return base.SUBCLASSES[kind]
    # A file in a package can also be imported from its own folder.
    for known, head in base.SUBCLASSES.items():
        if known.split(".")[-2:] == kind.split(".")[-2:]:
            return head
    module, _, name = kind.rpartition(".")
    raise BatchRLError(
        f"This network's head is {name}, of the module {module!r}. Import that module first, "
        "or give a command its file as --head_file."
    )


def _with_tuples(value: Any) -> Any:
    """Turns JSON's lists back into tuples, so that the network can be hashed."""
    if isinstance(value, dict):
        return {key: _with_tuples(item) for key, item in value.items()}
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value
