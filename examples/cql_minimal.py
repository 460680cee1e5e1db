"""Conservative Q-Learning (Kumar et al. 2020) on QR-DQN, from Dopamine's shards to an Atari score.

    python examples/cql_minimal.py --replay_dir=data/Pong/1 --game=pong

It needs only NumPy, JAX and ale-py. In shapes, B is the batch, A the actions and N the quantiles.
"""

import argparse
import gzip
import math
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from ale_py.vector_env import AtariVectorEnv

Array: TypeAlias = Any
Weights: TypeAlias = list[tuple[Array, Array]]  # A kernel and a bias for each layer.

BATCH_SIZE = 32
GAMMA = 0.99
NUM_QUANTILES = 200
TARGET_PERIOD = 2000  # Updates between copies to the target network.
LEARNING_RATE, BETA1, BETA2, ADAM_EPSILON = 5e-5, 0.9, 0.999, 3.125e-4
EVAL_EPSILON = 0.001


class Batch(NamedTuple):
    state: Array  # uint8 [B, 84, 84, 4], the oldest frame first
    action: Array  # [B]
    reward: Array  # [B], which the shards hold clipped to [-1, 1]
    terminal: Array  # [B]
    next_state: Array


class Shard:
    """A saved circular replay buffer: a frame, an action, a reward and a terminal in each row."""

    def __init__(self, folder: Path, number: int) -> None:
        def read(name: str) -> Array:
            with gzip.open(folder / f"{name}_ckpt.{number}.gz") as file:
                return np.load(file)

        self.frames = read("$store$_observation")
        self.actions = read("$store$_action")
        self.rewards = read("$store$_reward")
        self.terminals = read("$store$_terminal") != 0
        add_count, capacity = int(read("add_count")), len(self.frames)

        # From the oldest row to the newest. Like Dopamine, skip the one that is overwritten next.
        written = np.arange(max(0, add_count - capacity + 1), add_count) % capacity
        rows = written[3:-1]  # A transition needs three earlier frames, and a later one.
        spans_episodes = self.terminals[rows[:, None] - [1, 2, 3]].any(axis=1)
        self.valid_rows = rows[~spans_episodes]

    def batch(self, rows: Array) -> Batch:
        five_rows = (rows[:, None] + np.arange(-3, 2)) % len(self.frames)
        frames = np.moveaxis(self.frames[five_rows], 1, -1)  # [B, 84, 84, 5]
        state, next_state = frames[..., :4], frames[..., 1:]
        return Batch(
            state, self.actions[rows], self.rewards[rows], self.terminals[rows], next_state
        )


def initial_weights(num_actions: int, rng: np.random.Generator) -> Weights:
    convolutions = [(8, 8, 4, 32), (4, 4, 32, 64), (3, 3, 64, 64)]
    weights = []
    for shape in [*convolutions, (11 * 11 * 64, 512), (512, num_actions * NUM_QUANTILES)]:
        limit = math.sqrt(math.sqrt(3) / math.prod(shape[:-1]))  # As in Dopamine's QR-DQN.
        weights.append((jnp.asarray(rng.uniform(-limit, limit, shape)), jnp.zeros(shape[-1])))
    return weights


def network(weights: Weights, state: Array) -> Array:
    """Gives [B, A, N], the quantiles of each action's return. Q(s, a) is their mean."""
    *convolutions, hidden, head = weights
    x = state / 255
    for (kernel, bias), stride in zip(convolutions, (4, 2, 1), strict=True):
        axes = ("NHWC", "HWIO", "NHWC")
        x = jax.lax.conv_general_dilated(x, kernel, (stride, stride), "SAME", None, None, axes)
        x = jax.nn.relu(x + bias)
    x = jax.nn.relu(x.reshape(len(x), -1) @ hidden[0] + hidden[1])
    return (x @ head[0] + head[1]).reshape(len(x), -1, NUM_QUANTILES)


def cql_loss(online: Weights, target: Weights, batch: Batch, minq_weight: float) -> Any:
    """Equation 4 of the paper, and its two terms."""
    each = jnp.arange(len(batch.action))
    quantiles = network(online, batch.state)

    # QR-DQN: regress each quantile of the data's action on each sample of the Bellman target.
    next_quantiles = network(target, batch.next_state)
    next_action = next_quantiles.mean(axis=2).argmax(axis=1)
    discount = jnp.where(batch.terminal, 0.0, GAMMA)
    targets = batch.reward[:, None] + discount[:, None] * next_quantiles[each, next_action]
    error = targets[:, :, None] - quantiles[each, batch.action][:, None, :]  # [B, target, N]
    huber = jnp.where(jnp.abs(error) <= 1, 0.5 * error**2, jnp.abs(error) - 0.5)
    tau = (jnp.arange(NUM_QUANTILES) + 0.5) / NUM_QUANTILES
    td_loss = (jnp.where(error < 0, 1 - tau, tau) * huber).sum(axis=2).mean()

    # CQL: push down a soft maximum of the Q-values, and push up that of the data's action.
    q_values = quantiles.mean(axis=2)
    penalty = (jax.nn.logsumexp(q_values, axis=1) - q_values[each, batch.action]).mean()

    return td_loss + minq_weight * penalty, (td_loss, penalty)


def adam(weights: Weights, gradients: Weights, moments: Any, step: int) -> tuple[Weights, Any]:
    """TensorFlow 1's Adam, as in the paper: epsilon is added before the bias correction."""
    mean, square = moments
    mean = jax.tree.map(lambda m, g: BETA1 * m + (1 - BETA1) * g, mean, gradients)
    square = jax.tree.map(lambda v, g: BETA2 * v + (1 - BETA2) * g * g, square, gradients)
    rate = LEARNING_RATE * jnp.sqrt(1 - BETA2**step) / (1 - BETA1**step)
    direction = jax.tree.map(lambda m, v: m / (jnp.sqrt(v) + ADAM_EPSILON), mean, square)
    return jax.tree.map(lambda w, d: w - rate * d, weights, direction), (mean, square)


class Agent:
    def __init__(self, weights: Weights, minq_weight: float) -> None:
        self.online = self.target = weights
        self.minq_weight = minq_weight
        zeros = jax.tree.map(jnp.zeros_like, weights)
        self.moments, self.step = (zeros, zeros), 0
        self.network, self.adam = jax.jit(network), jax.jit(adam)
        self.gradients = jax.jit(jax.grad(cql_loss, has_aux=True))

    def update(self, batch: Batch) -> Any:
        """Takes one gradient step. Gives the TD loss and the penalty from before it."""
        gradients, losses = self.gradients(self.online, self.target, batch, self.minq_weight)
        self.step += 1
        self.online, self.moments = self.adam(self.online, gradients, self.moments, self.step)
        if self.step % TARGET_PERIOD == 0:
            self.target = self.online
        return losses

    def q_values(self, state: Array) -> Array:
        return np.asarray(self.network(self.online, state)).mean(axis=2)


def make_emulator(game: str) -> AtariVectorEnv:
    """One game, set as for the DQN Replay Dataset. It skips, shrinks and stacks the frames."""
    return AtariVectorEnv(
        game,
        num_envs=1,
        repeat_action_probability=0.25,
        max_num_frames_per_episode=108_000,
        noop_max=0,
        use_fire_reset=False,
        reward_clipping=False,
    )


def play_episode(agent: Agent, emulator: Any, rng: np.random.Generator) -> float:
    frames, _ = emulator.reset(seed=int(rng.integers(2**31)))
    score = 0.0
    while True:
        action = agent.q_values(np.moveaxis(frames, 1, -1)).argmax(axis=1)
        if rng.random() < EVAL_EPSILON:
            action = rng.integers(emulator.single_action_space.n, size=1)
        frames, reward, game_over, timed_out, _ = emulator.step(action)
        score += float(reward[0])
        if game_over[0] or timed_out[0]:
            return score


def main() -> None:
    parser = argparse.ArgumentParser(description="Trains CQL on Dopamine's shards, and scores it.")
    parser.add_argument("--replay_dir", type=Path, required=True, help="It holds replay_logs/.")
    parser.add_argument("--game", required=True, help="As ale-py spells it: pong, ms_pacman.")
    parser.add_argument("--minq_weight", type=float, default=1.0, help="With 0, this is QR-DQN.")
    parser.add_argument("--iterations", type=int, default=200, help="Each trains on one shard.")
    parser.add_argument("--updates", type=int, default=62_500, help="In each iteration.")
    parser.add_argument("--episodes", type=int, default=10, help="Played after each iteration.")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    folder = args.replay_dir / "replay_logs"
    numbers = sorted(int(path.name.split(".")[1]) for path in folder.glob("add_count_ckpt.*.gz"))
    if not numbers:
        parser.error(f"{folder} holds no shards.")
    rng = np.random.default_rng(args.seed)
    emulator: Any = make_emulator(args.game)
    agent = Agent(initial_weights(emulator.single_action_space.n, rng), args.minq_weight)

    for iteration in range(args.iterations):
        shard = Shard(folder, rng.choice(numbers))
        losses = np.zeros(2)
        for _ in range(args.updates):
            losses += agent.update(shard.batch(rng.choice(shard.valid_rows, BATCH_SIZE)))
        del shard  # One of the public dataset takes 7 GB.
        td_loss, penalty = losses / args.updates
        score = np.mean([play_episode(agent, emulator, rng) for _ in range(args.episodes)])
        print(f"{iteration}: TD loss {td_loss:.3f}, penalty {penalty:.3f}, score {score:.1f}")


if __name__ == "__main__":
    main()
