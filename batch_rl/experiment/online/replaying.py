"""DQN: takes a step in every environment, and makes the updates that are due on them."""

import dataclasses

import numpy as np

from batch_rl.backend import Device, ops
from batch_rl.data.batch import Batch
from batch_rl.data.sampling.replay_memory import ReplayMemory
from batch_rl.envs.recording import RecordedGames
from batch_rl.experiment.online.trainer import Exploration, compiled_update
from batch_rl.learning.arrays import Arrays
from batch_rl.learning.networks import QNetwork
from batch_rl.learning.policies import GreedyPolicy
from batch_rl.learning.q_learner import QLearner
from batch_rl.util import seeding

_NO_NOISE = np.zeros((1, 0), np.float32)


@dataclasses.dataclass
class ReplayingActor:
    learner: QLearner  # The offline agents' own, without a penalty.
    device: Device
    memory: ReplayMemory
    batch_size: int
    min_replay_history: int
    epsilon: Exploration
    clips_rewards: bool

    @property
    def network(self) -> QNetwork:
        return self.learner.network

    def start(self, seed: int, saved: Arrays | None) -> None:
        self._seed, state = seed, saved or self.learner.init(seed)
        self._take({name: ops.convert_to_tensor(array) for name, array in state.items()})

    def advance(self, games: RecordedGames, step: int) -> dict[str, float]:
        observation, epsilon = games.view[0], self.epsilon(step)
        count = len(observation)
        greedy = self._policy.act(observation) if epsilon < 1 else np.zeros(count, np.int32)
        row, _ = games.step(greedy, epsilon)
        self.memory.add_row(
            row._replace(reward=row.reward.clip(-1, 1)) if self.clips_rewards else row
        )

        metrics = []
        for due in range(max(step, self.min_replay_history), step + count):
            if due % self.learner.update_period == 0:
                rng = seeding.generator(self._seed, seeding.Purpose.BATCH, due)
                if batch := self.memory.sample(self.batch_size, rng):
                    metrics.append(self._learn(batch))
        if not metrics:
            return {}
        td_loss, mean_q = np.sum(metrics, axis=0, dtype=float).tolist()
        return {"updates": len(metrics), "td_loss": td_loss, "mean_q": mean_q}

    def _learn(self, batch: Batch) -> np.ndarray:
        block = Batch(*(field[None] for field in batch))
        state, sums = compiled_update(self.learner, self.device)(self.state, block, _NO_NOISE)
        self._take(state)
        return np.asarray(sums)

    def _take(self, state: Arrays) -> None:
        self.state, self._policy = state, GreedyPolicy(self.learner.network, state)
