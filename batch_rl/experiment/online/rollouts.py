"""PQN: plays a rollout in every environment, and then learns from it for a few epochs."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from batch_rl.backend import Device, ops
from batch_rl.envs.recording import RecordedGames
from batch_rl.experiment.online.trainer import EpsilonSchedule, compiled_update
from batch_rl.learning.arrays import Arrays
from batch_rl.learning.networks import QNetwork
from batch_rl.learning.policies import GreedyPolicy, Player
from batch_rl.learning.pqn import Minibatch, PQNLearner, lambda_returns
from batch_rl.util import seeding


@dataclasses.dataclass
class RolloutActor:
    learner: PQNLearner
    device: Device
    num_envs: int
    num_steps: int
    num_minibatches: int
    update_epochs: int
    gamma: float
    q_lambda: float
    learning_rate: float  # At first. It falls to zero at `total_steps`.
    total_steps: int
    epsilon: EpsilonSchedule
    clips_rewards: bool

    @property
    def network(self) -> QNetwork:
        return self.learner.network

    def start(self, seed: int, saved: Arrays | None) -> None:
        state = saved or self.learner.init(seed)
        self.state = {name: ops.convert_to_tensor(array) for name, array in state.items()}
        self._seed, self._player = seed, Player(self._policy(), self.num_envs)

    def advance(self, games: RecordedGames, step: int) -> dict[str, float]:
        rollout, update = self.roll_out(games, step), compiled_update(self.learner, self.device)
        rate = np.array(self.learning_rate * (1 - step / self.total_steps), np.float32)
        rng = seeding.generator(self._seed, seeding.Purpose.BATCH, step)
        metrics = []
        for _ in range(self.update_epochs):
            for minibatch in self._minibatches(rollout, rng):
                self.state, own = update(self.state, minibatch, rate)
                metrics.append(own)
        self._player.policy = self._policy()
        sums = np.sum([np.asarray(own) for own in metrics], axis=0, dtype=float).tolist()
        return {"updates": len(metrics), **dict(zip(self.learner.metric_names, sums, strict=True))}

    def roll_out(self, games: RecordedGames, step: int) -> Minibatch:
        """Plays T steps in E environments, [T, E, ...]. Acting also gives the targets' values."""
        first_memory, moments = self._player.memory.copy(), []
        for t in range(self.num_steps):
            observation, env_ids, is_first = games.view
            observation = np.ascontiguousarray(observation)
            greedy = self._player(observation, env_ids, is_first)
            row = games.step(greedy, self.epsilon(step + t * self.num_envs))
            moments.append((observation, is_first, self._player.q_values(), *row[1:]))
        observation, is_first, q_values, action, _, reward, game_over, episode_over, is_played = (
            map(np.stack, zip(*moments, strict=True))
        )
        max_q = np.concatenate([q_values, self._player.ask(*games.view)["q_values"][None]]).max(2)
        reward = reward.clip(-1, 1) if self.clips_rewards else reward
        target = lambda_returns(reward, game_over, episode_over, max_q, self.gamma, self.q_lambda)
        return Minibatch(
            observation, action.astype(np.int32), target, is_played, is_first, first_memory
        )

    def _minibatches(self, rollout: Minibatch, rng: np.random.Generator) -> Iterator[Minibatch]:
        *by_step, memory = rollout
        if self.learner.network.memory_size:
            for env_ids in np.split(rng.permutation(self.num_envs), self.num_minibatches):
                yield Minibatch._make(
                    [*(x.take(env_ids, axis=1) for x in by_step), memory[env_ids]]
                )
        else:
            flat = [x.reshape(-1, *x.shape[2:]) for x in by_step]
            for rows in np.split(rng.permutation(len(flat[0])), self.num_minibatches):
                yield Minibatch._make([*(x[rows] for x in flat), memory])

    def _policy(self) -> GreedyPolicy:
        return GreedyPolicy(self.learner.network, self.state)
