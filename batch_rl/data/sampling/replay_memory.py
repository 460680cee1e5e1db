"""An online agent's newest steps. It gives the transitions that their shards would."""

import numpy as np
from isal import isal_zlib

from batch_rl.data.batch import Batch
from batch_rl.data.shards.columns import padding_for
from batch_rl.data.shards.episodes import Episode
from batch_rl.data.writing.recorder import Row

_NONE = -1
_MOST_DRAWS = 100


class ReplayMemory:
    """A ring of compressed frames. Parallel games share it, so each step names its neighbours.

    Steps are numbered from the first ever added, and lie at that number modulo the capacity.
    """

    def __init__(
        self, capacity: int, observation_shape: tuple[int, ...], horizon: int, gamma: float
    ) -> None:
        self._capacity, self._horizon, self._gamma = capacity, horizon, gamma
        self._shape, self._padding = observation_shape, padding_for(observation_shape)
        self._frames: dict[int, bytes] = {}
        self._action, self._reward = np.zeros(capacity, np.int32), np.zeros(capacity, np.float32)
        self._game_over = np.zeros(capacity, bool)
        self._before, self._after = np.zeros((2, capacity), np.int64)
        self._latest: dict[int, int] = {}  # By seat, while its episode goes on.
        self._count = 0

    def add_row(self, row: Row) -> None:
        for seat in np.flatnonzero(row.is_played).tolist():
            self._add(
                seat, row.frame[seat], row.action[seat], row.reward[seat], row.game_over[seat]
            )
            if row.episode_over[seat]:
                del self._latest[seat]

    def add_episode(self, episode: Episode) -> None:
        last = len(episode.actions) - 1
        for t, step in enumerate(
            zip(episode.frames, episode.actions, episode.rewards, strict=True)
        ):
            self._add(_NONE, *step, episode.game_over and t == last)
        del self._latest[_NONE]

    def sample(self, batch_size: int, rng: np.random.Generator) -> Batch | None:
        """Uniformly. None if it holds no transition, or hardly any."""
        steps = np.zeros(0, np.int64)
        for _ in range(_MOST_DRAWS):
            drawn = rng.integers(self._oldest, self._count, batch_size)
            steps = np.append(steps, drawn[self.can_start(drawn)])
            if len(steps) >= batch_size:
                return self.gather(steps[:batch_size])
        return None

    def can_start(self, steps: np.ndarray) -> np.ndarray:
        """Whether the frames before each are still here, and what followed it is known."""
        earlier = self._stacked(steps)
        has_past = ((earlier == _NONE) | (earlier >= self._oldest)).all(axis=1)
        return np.asarray(has_past & (self._ahead(steps)[0] != _NONE))

    def gather(self, steps: np.ndarray) -> Batch:
        last, reward, is_alive = self._ahead(steps)
        wanted = self._stacked(np.concatenate([steps, last]))
        distinct, places = np.unique(wanted, return_inverse=True)
        frames = np.stack([self._frame(step) for step in distinct.tolist()])
        layers = [frames[column] for column in places.reshape(wanted.shape).T]
        here, there = np.split(np.stack(layers, axis=-1) if self._padding else layers[0], 2)
        discount = np.float32(self._gamma**self._horizon) * is_alive
        return Batch(here, self._action[steps % self._capacity], reward, discount, there)

    @property
    def _oldest(self) -> int:
        return max(0, self._count - self._capacity)

    def _add(self, seat: int, frame: np.ndarray, action: int, reward: float, over: bool) -> None:
        step, before = self._count, self._latest.get(seat, _NONE)
        if before >= self._oldest:
            self._after[before % self._capacity] = step
        slot = step % self._capacity
        self._frames[slot] = isal_zlib.compress(frame.tobytes())
        self._action[slot], self._reward[slot], self._game_over[slot] = action, reward, over
        self._before[slot], self._after[slot] = before, _NONE
        self._latest[seat], self._count = step, step + 1

    def _frame(self, step: int) -> np.ndarray:
        if not self._padding:
            return np.frombuffer(isal_zlib.decompress(self._frames[step % self._capacity]), "f4")
        if step == _NONE:
            return np.zeros(self._shape[:2], np.uint8)
        pixels = isal_zlib.decompress(self._frames[step % self._capacity])
        return np.frombuffer(pixels, np.uint8).reshape(self._shape[:2])

    def _stacked(self, steps: np.ndarray) -> np.ndarray:
        """[B, stack]: each step after those before it in its episode."""
        chain = [steps]
        for _ in range(self._padding):
            chain.insert(
                0, np.where(chain[0] == _NONE, _NONE, self._before[chain[0] % self._capacity])
            )
        return np.stack(chain, axis=1)

    def _ahead(self, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The step that a transition reaches, its discounted rewards, and if the game goes on."""
        reward, is_alive = np.zeros(len(steps), np.float32), np.ones(len(steps), bool)
        for k in range(self._horizon):
            slots, moves = steps % self._capacity, is_alive & (steps != _NONE)
            reward += np.float32(self._gamma**k) * self._reward[slots] * moves
            is_alive &= ~(moves & self._game_over[slots])
            steps = np.where(moves & is_alive, self._after[slots], steps)
        return steps, reward, is_alive
