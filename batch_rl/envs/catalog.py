"""Finds a game by its name, among Atari's, MinAtar's, D4RL's or Gymnasium's."""

import gymnasium

from batch_rl.data.importers import d4rl_names
from batch_rl.data.observations import ObservationSpec
from batch_rl.envs import atari, d4rl, gyms, minatar
from batch_rl.envs.games import Game
from batch_rl.util import renamed_games
from batch_rl.util.errors import BatchRLError, did_you_mean


def find(name: str, sticky_actions: bool = True) -> Game:
    """'Pong' is Atari's, and 'CartPole-v1' Gymnasium's. `sticky_actions` is only for Atari."""
    if name.startswith(minatar.PREFIXES):
        return minatar.Game(renamed_games.current_name(name))
    _refuse_old_mujoco(name)
    d4rl_names.refuse_kitchen(name)
    spec = gymnasium.registry.get(name)
    if spec and "ale_py" not in str(spec.entry_point):  # Such as Blackjack-v1, which Atari has too.
        return gyms.Game(name)
    if atari.find_game(name) or atari.find_game(atari.without_decoration(name)):
        return atari.Game.named(name, sticky_actions)
    if name in d4rl.FILE_NAMES:
        return d4rl.Task(name)
    if name.islower() and name.count("-") > 1:
        raise BatchRLError(f"Unknown D4RL task {name!r}.{did_you_mean(name, d4rl.FILE_NAMES)}")
    if "-v" in name:
        return gyms.Game.named(name)
    versions = sorted(known for known in gymnasium.registry if known.startswith(f"{name}-v"))
    if versions:
        raise BatchRLError(f"Unknown game {name!r}.{did_you_mean(name, versions[-1:])}")
    return atari.Game.named(name, sticky_actions)


def _refuse_old_mujoco(name: str) -> None:
    """Versions 2 and 3 need mujoco-py, which no longer installs."""
    robot, _, version = name.rpartition("-")
    successor = gymnasium.registry.get(f"{robot}-v4")
    if version in ("v2", "v3") and successor and "envs.mujoco" in str(successor.entry_point):
        advice = f"Use {robot}-v4"
        task = f"{robot.lower()}-medium-v2"
        if task in d4rl.FILE_NAMES:
            advice += f", or for D4RL's data its own name, such as {task}"
        raise BatchRLError(f"{name} needs mujoco-py, which is discontinued. {advice}.")


def seen_as(game: Game, spec: ObservationSpec) -> Game:
    """Gymnasium's images are stacked and reduced as a dataset's or a network's were."""
    return game.seen_as(spec) if isinstance(game, gyms.Game) else game
