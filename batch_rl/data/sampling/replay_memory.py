"""An online agent's newest steps. It gives the transitions that their shards would."""

import numpy as np
from isal import isal_zlib

from batch_rl.data.batch import Batch
from batch_rl.data.observations import ObservationSpec, stack_frames
from batch_rl.data.sampling.n_step import NStepReturn, n_step_return
from batch_rl.data.shards.episodes import Episode
from batch_rl.data.writing.recorder import Row

_NONE = -1
_MOST_DRAWS = 100


class ReplayMemory:
    """A ring of compressed frames. Parallel games share it, so each step names its neighbours.

    Steps are numbered from the first ever added, and lie at that number modulo the capacity.
    """

    def __init__(self, capacity: int, spec: ObservationSpec, horizon: int, gamma: float) -> None:
        self._capacity, self._horizon, self._gamma = capacity, horizon, gamma
        self._spec = spec
        self._frames: dict[int, bytes] = {}
        self._action, self._reward = np.zeros(capacity, np.int32), np.zeros(capacity, np.float32)
        self._game_over = np.zeros(capacity, bool)
        self._before, self._after = np.zeros((2, capacity), np.int64)
        self._latest: dict[int, int] = {}  # By environment, while its episode goes on.
        self._count = 0

    def add_row(self, row: Row) -> None:
        for env_id in np.flatnonzero(row.is_played).tolist():
            self._add(
                env_id,
                row.frame[env_id],
                row.action[env_id],
                row.reward[env_id],
                row.game_over[env_id],
            )
            if row.episode_over[env_id]:
                del self._latest[env_id]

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
        """Whether the frames before each step are still here, and what followed it is known."""
        earlier = self._steps_of_states(steps)
        has_past = ((earlier == _NONE) | (earlier >= self._oldest)).all(axis=1)
        reached, _ = self._look_ahead(steps)
        return np.asarray(has_past & (reached != _NONE))

    def gather(self, steps: np.ndarray) -> Batch:
        reached, ahead = self._look_ahead(steps)
        wanted = self._steps_of_states(np.concatenate([steps, reached]))
        distinct, places = np.unique(wanted, return_inverse=True)  # Each is unpacked once.
        frames = np.stack([self._frame(step) for step in distinct.tolist()])
        stacks = stack_frames([frames[column] for column in places.reshape(wanted.shape).T])
        states, next_states = np.split(stacks.reshape(-1, *self._spec.state_shape), 2)
        actions = self._action[steps % self._capacity]
        return Batch(states, actions, ahead.reward, ahead.discount, next_states)

    @property
    def _oldest(self) -> int:
        return max(0, self._count - self._capacity)

    def _add(self, env_id: int, frame: np.ndarray, action: int, reward: float, over: bool) -> None:
        step, before = self._count, self._latest.get(env_id, _NONE)
        if before >= self._oldest:
            self._after[before % self._capacity] = step
        slot = step % self._capacity
        self._frames[slot] = isal_zlib.compress(frame.tobytes())
        self._action[slot], self._reward[slot], self._game_over[slot] = action, reward, over
        self._before[slot], self._after[slot] = before, _NONE
        self._latest[env_id], self._count = step, step + 1

    def _frame(self, step: int) -> np.ndarray:
        if step == _NONE:  # Before its episode.
            return np.zeros(self._spec.shape, self._spec.dtype)
        unpacked = isal_zlib.decompress(self._frames[step % self._capacity])
        return np.frombuffer(unpacked, self._spec.dtype).reshape(self._spec.shape)

    def _steps_of_states(self, steps: np.ndarray) -> np.ndarray:
        """[B, stack]: the steps whose frames make each step's state, oldest first."""
        return self._follow(self._before, steps, self._spec.padding)[:, ::-1]

    def _look_ahead(self, steps: np.ndarray) -> tuple[np.ndarray, NStepReturn]:
        """Gives the step that each transition reaches, or its game's last, and its return."""
        chain = self._follow(self._after, steps, self._horizon)
        window = chain[:, :-1]
        game_over = self._game_over[window % self._capacity] & (window != _NONE)
        ahead = n_step_return(self._reward[window % self._capacity], game_over, self._gamma)
        place = np.where(game_over.any(axis=1), ahead.num_steps - 1, self._horizon)
        return chain[np.arange(len(steps)), place], ahead

    def _follow(self, links: np.ndarray, steps: np.ndarray, count: int) -> np.ndarray:
        """[B, 1 + count]: each step, and the steps to which its links lead."""
        chain = [steps]
        for _ in range(count):
            chain.append(np.where(chain[-1] == _NONE, _NONE, links[chain[-1] % self._capacity]))
        return np.stack(chain, axis=1)
