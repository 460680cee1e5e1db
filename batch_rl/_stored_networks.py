"""Finds and opens a trained network, ours or the original's."""

import os
from pathlib import Path

from batch_rl._errors import BatchRLError
from batch_rl.compat import tf1_checkpoints
from batch_rl.data import folders
from batch_rl.experiment import checkpoints
from batch_rl.learning import descriptions
from batch_rl.learning.arrays import Arrays, select
from batch_rl.learning.networks import QNetwork
from batch_rl.learning.policies import GreedyPolicy
from batch_rl.settings import kinds


def find(location: str | os.PathLike[str], argument: str) -> Path:
    """The newest checkpoint of a run folder or of its `checkpoints`, or else the file itself."""
    path = folders.local_path(location, argument)
    for file in (path, Path(f"{path}.index")):
        if file.is_file() and file.suffix in (".npz", ".index"):
            return file
    for folder in (path / "checkpoints", path):
        if ours := checkpoints.paths(folder):
            return ours[-1]
        if original := tf1_checkpoints.newest(folder):
            return original
    if seed := min(path.glob("seed_*/checkpoints"), default=None):
        raise BatchRLError(f"{path} holds a run for each seed. Choose one, such as {seed.parent}.")
    problem = "holds no checkpoint" if path.exists() else "does not exist"
    raise BatchRLError(
        f"{path} {problem}. {argument} must be a run, with checkpoints/ckpt_*.npz or the "
        "original's checkpoints/tf_ckpt-*.index."
    )


def is_original(path: Path) -> bool:
    return path.suffix == ".index"


def misfit(network: QNetwork, state: Arrays) -> str | None:
    """The first way in which the state's weights are not that network's."""
    wanted = network.weight_shapes()
    found = {k: w.shape for k, w in select("online", state).items() if not k.startswith("penalty/")}
    for name in [*wanted, *found]:
        if found.get(name) != wanted.get(name):
            return f"its {name} is {found.get(name, 'absent')}, not {wanted.get(name, 'absent')}"
    return None


def load_policy(
    location: str | os.PathLike[str],
    agent: str | None,
    num_atoms: int | None,
    num_heads: int | None,
    vmin: float | None,
    vmax: float | None,
) -> GreedyPolicy:
    path = find(location, "load_policy's folder")
    if is_original(path):
        state, evident = tf1_checkpoints.read(path)
        if evident and agent not in (None, evident):
            raise BatchRLError(f"{path} has the variables of agent={evident!r}, not of {agent!r}.")
        if not (agent := agent or evident):
            raise BatchRLError(
                f"{path} does not say which agent wrote it. Pass agent='dqn', 'c51' or "
                "'multi_head_dqn' (REM too)."
            )
        _check_keywords(num_atoms, num_heads, vmin, vmax)
        network = tf1_checkpoints.network(state, agent, num_atoms, num_heads, vmin, vmax)
    else:
        checkpoint = checkpoints.load(path)
        try:
            state, network = checkpoint.state, descriptions.rebuild(checkpoint.policy)
        except (KeyError, TypeError) as error:
            raise BatchRLError(f"The network of {path} cannot be rebuilt ({error}).") from error
    if problem := misfit(network, state):
        raise BatchRLError(f"{path} does not fit its network: {problem}.")
    return GreedyPolicy(network, state)


def _check_keywords(
    num_atoms: int | None, num_heads: int | None, vmin: float | None, vmax: float | None
) -> None:
    for name, value, kind in (
        ("num_atoms", num_atoms, kinds.SIZE),
        ("num_heads", num_heads, kinds.SIZE),
        ("vmin", vmin, kinds.NUMBER),
        ("vmax", vmax, kinds.NUMBER),
    ):
        if value is not None and not kind.accepts(value):
            raise BatchRLError(f"{name} must be {kind.description}, not {value!r}.")
