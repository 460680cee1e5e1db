"""Plays a recorded Atari episode again, to find how many of its frames the emulator gives.

With sticky actions, the console ignores a new action for the first 0 to 4 frames of a step, and
the data does not say for how many. So this is a depth-first search: it tries the likeliest count
first, keeps it if the next frame is the recorded one, and goes back where none fits.
"""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import ale_py
import numpy as np

from batch_rl.data.writing import preprocessing
from batch_rl.envs import atari

# A stuck action can stay unseen for a while, so a dead end may lie many steps after its cause.
_MOST_TRIES_WITHOUT_PROGRESS = 1000
# A reset sets the console's timer at random, which gives games such as Seaquest two beginnings.
_NUM_RESETS = 16
_MOST_BEGINNINGS = 3


@dataclasses.dataclass(frozen=True)
class Retraced:
    """The longest start of an episode that the emulator gave."""

    num_frames: int = 0  # Bit for bit, the frame of the reset included.
    rewards: tuple[float, ...] = ()  # What the emulator paid for each step between those frames.
    num_stuck: int = 0  # The steps that match only if the action before stuck.


@dataclasses.dataclass(frozen=True)
class _Node:
    """The console after some steps."""

    state: ale_py.ALEState
    held_action: ale_py.Action  # The one that the console obeyed last.
    rewards: tuple[float, ...]
    frame: np.ndarray
    num_stuck: int = 0

    @property
    def num_steps(self) -> int:
        return len(self.rewards)


class Retracer:
    def __init__(self, game: atari.Game) -> None:
        self._emulator = game.bare_emulator()
        self._actions = self._emulator.getMinimalActionSet()
        self.num_actions = len(self._actions)

    def idle_frames(self, count: int) -> np.ndarray:
        """What the game shows from a reset on while nobody plays: uint8 [count, 84, 84]."""
        nodes = [self._reset()]
        while len(nodes) < count:
            nodes.append(self._play(nodes[-1], [ale_py.Action.NOOP] * atari.FRAME_SKIP))
        return np.stack([node.frame for node in nodes])

    def retrace(self, frames: np.ndarray, actions: Sequence[int | None]) -> Retraced:
        """Searches for the way in which an episode was played.

        Args:
            frames: uint8 [steps, 84, 84], from a reset on.
            actions: The action taken at each frame but the last. None stands for any action.
        """
        best = Retraced()
        for start in itertools.islice(self._beginnings(frames[0]), _MOST_BEGINNINGS):
            furthest = self._search(start, frames, actions)
            if furthest.num_steps >= best.num_frames:
                best = Retraced(furthest.num_steps + 1, furthest.rewards, furthest.num_stuck)
            if best.num_frames == len(frames):
                break
        return best

    def _beginnings(self, first_frame: np.ndarray) -> Iterator[_Node]:
        """Resets anew for each: restoring Qbert's first state after play gives other frames."""
        seen = set()
        for _ in range(_NUM_RESETS):
            start = self._reset()
            memory = self._emulator.getRAM().tobytes()
            if memory not in seen and np.array_equal(start.frame, first_frame):
                seen.add(memory)
                yield start

    def _search(self, start: _Node, frames: np.ndarray, actions: Sequence[int | None]) -> _Node:
        furthest, tries_left = start, _MOST_TRIES_WITHOUT_PROGRESS
        seen = set()
        path = [self._next_steps(start, actions)]  # For each step so far, what is still to try.
        while path and tries_left and furthest.num_steps < len(frames) - 1:
            node = next(path[-1], None)
            if node is None:
                path.pop()
                continue
            tries_left -= 1
            identity = (node.num_steps, node.held_action, hash(node.state.serialize()))
            if identity in seen or not np.array_equal(node.frame, frames[node.num_steps]):
                continue
            seen.add(identity)
            path.append(self._next_steps(node, actions))
            if node.num_steps > furthest.num_steps:
                furthest, tries_left = node, _MOST_TRIES_WITHOUT_PROGRESS
        return furthest

    def _next_steps(self, node: _Node, actions: Sequence[int | None]) -> Iterator[_Node]:
        """Each way in which the step after `node` may have gone."""
        recorded = actions[node.num_steps]
        for action in self._actions if recorded is None else [self._actions[recorded]]:
            most_stuck = 0 if action == node.held_action else atari.FRAME_SKIP
            for stuck in range(most_stuck + 1):
                obeyed = [node.held_action] * stuck + [action] * (atari.FRAME_SKIP - stuck)
                yield self._play(node, obeyed, has_stuck=stuck > 0)

    def _play(self, node: _Node, obeyed: list[ale_py.Action], has_stuck: bool = False) -> _Node:
        self._emulator.restoreState(node.state)
        reward, screens = 0.0, []
        for action in obeyed:
            reward += self._emulator.act(action)
            screens.append(self._emulator.getScreenGrayscale())
        frame = _as_frame(np.maximum(screens[-2], screens[-1]))
        state, rewards = self._emulator.cloneState(), (*node.rewards, reward)
        return _Node(state, obeyed[-1], rewards, frame, node.num_stuck + has_stuck)

    def _reset(self) -> _Node:
        self._emulator.reset_game()
        frame = _as_frame(self._emulator.getScreenGrayscale())
        return _Node(self._emulator.cloneState(), ale_py.Action.NOOP, (), frame)


def _as_frame(screen: np.ndarray) -> np.ndarray:
    frame: np.ndarray = preprocessing.reduced(screen[None])[0]
    return frame
