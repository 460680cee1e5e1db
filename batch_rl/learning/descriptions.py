"""A network as plain data, which is how a checkpoint holds it."""

import dataclasses
from typing import Any, TypeAlias

from batch_rl._errors import BatchRLError
from batch_rl.learning import heads, torsos
from batch_rl.learning.arrays import Arrays
from batch_rl.learning.continuous.networks import ActorCritic
from batch_rl.learning.continuous.policies import ContinuousPolicy
from batch_rl.learning.networks import QNetwork
from batch_rl.learning.policies import GreedyPolicy
from batch_rl.learning.recurrent import RecurrentQNetwork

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
    if isinstance(network, ActorCritic):
        return ContinuousPolicy(network, state)
    return GreedyPolicy(network, state)


def describe(network: Network) -> dict[str, Any]:
    description = dataclasses.asdict(network)
    if isinstance(network, ActorCritic):
        return description
    for name in ("torso", "head"):
        part = type(getattr(network, name))
        description[name]["kind"] = _KINDS.get(part, f"{part.__module__}.{part.__name__}")
    description["head"]["num_actions"] = description.pop("num_actions")
    return description


def rebuild(description: dict[str, Any]) -> Network:
    fields = _with_tuples(description)
    if "num_critics" in fields:
        return ActorCritic(**fields)
    fields["num_actions"] = fields["head"].pop("num_actions")
    for name in ("torso", "head"):
        kind = fields[name].pop("kind")
        fields[name] = (_PARTS.get(kind) or _imported_head(kind))(**fields[name])
    return (RecurrentQNetwork if "lstm_size" in fields else QNetwork)(**fields)


def _imported_head(kind: str) -> type:
    """Never imports it: a checkpoint must not choose code to run."""
    module, _, name = kind.rpartition(".")
    known = heads.Head._subclasses
    # A file in a package can also be imported from its own folder.
    same_file = (head for key, head in known.items() if key.split(".")[-2:] == kind.split(".")[-2:])
    if not (found := known.get(kind) or next(same_file, None)):
        raise BatchRLError(
            f"This network's head is {name}, of the module {module!r}. Import that module first, "
            "or give a command its file as --head_file."
        )
    return found


def _with_tuples(value: Any) -> Any:
    """JSON has only lists, which cannot be hashed."""
    if isinstance(value, dict):
        return {key: _with_tuples(item) for key, item in value.items()}
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value
