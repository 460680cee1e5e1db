"""DQN: takes a few steps in every environment, and makes the updates that are due on them."""

import dataclasses
from typing import NamedTuple

import numpy as np

from batch_rl.backend import Device, ops
from batch_rl.data.batch import Batch
from batch_rl.data.sampling.dataset import Dataset
from batch_rl.data.sampling.replay_memory import ReplayMemory
from batch_rl.envs.recording import RecordedGames
from batch_rl.experiment.online import acting
from batch_rl.experiment.online.trainer import EpsilonSchedule, compiled_update
from batch_rl.learning.arrays import Arrays
from batch_rl.learning.networks import QNetwork
from batch_rl.learning.q_learner import QLearner
from batch_rl.util import seeding
from batch_rl.util.errors import BatchRLError

_BLOCK_LENGTH = 16


class _Draw(NamedTuple):
    """The indices of one batch."""

    own: np.ndarray
    offline: np.ndarray


@dataclasses.dataclass
class ReplayingActor:
    learner: QLearner  # The offline agents' own.
    device: Device
    memory: ReplayMemory
    num_steps: int  # Of each environment, between rounds of updates.
    batch_size: int
    min_replay_history: int
    epsilon: EpsilonSchedule
    clips_rewards: bool
    offline_data: Dataset | None = None
    offline_rows: int = 0  # Of each batch.
    offline_is_clipped: bool = False

    @property
    def network(self) -> QNetwork:
        return self.learner.network

    def start(self, seed: int, saved: Arrays | None) -> None:
        self._seed, state = seed, saved or self.learner.init(seed)
        self.state = {name: ops.convert_to_tensor(array) for name, array in state.items()}

    def advance(self, games: RecordedGames, step: int) -> dict[str, float]:
        num_envs = len(games.view[0])
        stop = step + self.num_steps * num_envs
        epsilons = [self.epsilon(each) for each in range(step, stop, num_envs)]
        for row in acting.play(games, self.network, self.state, epsilons):
            reward = row.reward.clip(-1, 1) if self.clips_rewards else row.reward
            if self.offline_is_clipped and np.abs(reward).max() > 1:
                raise BatchRLError(
                    f"The game pays {np.abs(reward).max():g}, but the offline data's rewards are "
                    "clipped to [-1, 1]. Import that data with --noclip_rewards."
                )
            self.memory.add_row(row._replace(reward=reward))

        drawn = self._draw_batches(max(step, self.min_replay_history), stop)
        if not drawn:
            return {}
        sums = dict(zip(self.learner.metric_names, self._learn(drawn).tolist(), strict=True))
        sums["mean_q"] = sums.pop("dataset_q")
        return {"updates": len(drawn), **sums}

    def _draw_batches(self, start: int, stop: int) -> list[_Draw]:
        """An update is due on every step that `update_period` divides."""
        period, drawn = self.learner.update_period, []
        num_offline = len(self.offline_data) if self.offline_data else 1
        for due in range(start + -start % period, stop, period):
            rng = seeding.generator(self._seed, seeding.Purpose.BATCH, due)
            if (own := self.memory.draw(self.batch_size, rng)) is not None:
                offline = rng.integers(num_offline, size=self.offline_rows)
                drawn.append(_Draw(own, offline))
        return drawn

    def _block(self, drawn: list[_Draw]) -> Batch:
        """Each field is [updates, B, ...]. The offline rows replace each batch's first ones."""
        own = self.memory.gather(np.concatenate([each.own for each in drawn]))
        block = Batch(*(x.reshape(len(drawn), self.batch_size, *x.shape[1:]) for x in own))
        if self.offline_data and self.offline_rows:
            # Frames that were gathered on a GPU are copied to the host, to be written over.
            block = Batch(*(np.require(field, requirements="W") for field in block))
            offline = self.offline_data.gather(np.concatenate([each.offline for each in drawn]))
            for field, rows in zip(block, offline, strict=True):
                field[:, : self.offline_rows] = rows.reshape(len(drawn), -1, *rows.shape[1:])
        return block

    def _learn(self, drawn: list[_Draw]) -> np.ndarray:
        """Gives the metrics' sums. Each length of block is compiled, so there are only two."""
        update = compiled_update(self.learner, self.device)
        done, sums = int(self.state["step"]), []
        while drawn:
            fits = min(len(drawn), self.learner.longest_block(done)) >= _BLOCK_LENGTH
            length = _BLOCK_LENGTH if fits else 1
            block = self._block(drawn[:length])
            self.state, own = update(self.state, block, np.zeros((length, 0), np.float32))
            sums.append(own)
            drawn, done = drawn[length:], done + length
        return np.asarray(np.sum([np.asarray(own) for own in sums], axis=0, dtype=float))
