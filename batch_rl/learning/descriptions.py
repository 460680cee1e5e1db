"""A network as plain data, which is how a checkpoint holds it."""

import dataclasses
from typing import Any, TypeAlias

from batch_rl.data.observations import ObservationSpec
from batch_rl.learning import heads, torsos
from batch_rl.learning.arrays import Arrays
from batch_rl.learning.continuous.networks import ActorCritic
from batch_rl.learning.continuous.policies import ContinuousPlayer, ContinuousPolicy
from batch_rl.learning.heads import base
from batch_rl.learning.networks import QNetwork
from batch_rl.learning.policies import GreedyPolicy, Player
from batch_rl.learning.recurrent import RecurrentQNetwork
from batch_rl.util.errors import BatchRLError

Network: TypeAlias = QNetwork | ActorCritic
Policy: TypeAlias = GreedyPolicy | ContinuousPolicy

_NETWORKS: dict[str, Any] = {each.kind: each for each in (QNetwork, RecurrentQNetwork, ActorCritic)}
_TORSOS = {torso.kind: torso for torso in torsos.TORSOS}
# The keys are stored in checkpoints. A user's head goes by its module and name.
_HEADS: dict[str, type] = {
    "bcq": heads.BCQHead,
    "categorical": heads.CategoricalHead,
    "cloning": heads.CloningHead,
    "ensemble": heads.EnsembleHead,
    "hl_gauss": heads.HLGaussHead,
    "quantile": heads.QuantileHead,
    "scalar": heads.ScalarHead,
}
_HEAD_KINDS = {head: kind for kind, head in _HEADS.items()}


def policy_of(network: Network, state: Arrays) -> Policy:
    """The policy that acts on the `online` weights of a learner's state."""
    if isinstance(network, ActorCritic):
        return ContinuousPolicy(network, state)
    return GreedyPolicy(network, state)


def player_of(network: Network, state: Arrays, pad_to: int = 1) -> Player | ContinuousPlayer:
    """That policy, ready to play parallel games."""
    if isinstance(network, ActorCritic):
        return ContinuousPlayer(ContinuousPolicy(network, state, pad_to))
    return Player(GreedyPolicy(network, state, pad_to))


def describe(network: Network) -> dict[str, Any]:
    """Gives the network's kind and fields, and its torso's and head's, ready for JSON."""
    description = {"kind": network.kind, **dataclasses.asdict(network)}
    if isinstance(network, QNetwork):
        head = type(network.head)
        description["torso"]["kind"] = network.torso.kind
        description["head"]["kind"] = _HEAD_KINDS.get(head, f"{head.__module__}.{head.__name__}")
    return description


def rebuild(description: dict[str, Any]) -> Network:
    """The inverse of `describe`, also after a trip through JSON."""
    fields = _with_tuples(description)
    network_class = _NETWORKS[fields.pop("kind")]
    if issubclass(network_class, QNetwork):
        torso_kind, head_kind = fields["torso"].pop("kind"), fields["head"].pop("kind")
        fields["spec"] = ObservationSpec(**fields["spec"])
        fields["torso"] = _TORSOS[torso_kind](**fields["torso"])
        fields["head"] = (_HEADS.get(head_kind) or _imported_head(head_kind))(**fields["head"])
    network: Network = network_class(**fields)
    return network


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
