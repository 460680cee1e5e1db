# %% [markdown]
# # Tutorial: why offline RL needs a penalty
#
# You know DQN: it plays, stores what happened, and learns from that replay. In *offline* RL the
# agent gets only the replay, and may never play. This tutorial shows why that breaks Q-learning,
# and how Conservative Q-Learning (CQL) repairs it.
#
# We use CartPole, so that everything runs in about five minutes on a CPU. Run it as a script:
#
#     pip install .
#     python examples/tutorial.py
#
# Or open that file in VS Code or Jupytext, which read each `# %%` as a notebook cell. The runs and
# the figures go to `runs/tutorial`. Your numbers will differ a little, because processors round
# differently.

# %%
import dataclasses
import os
from pathlib import Path

os.environ.setdefault("KERAS_BACKEND", "jax")  # It is the faster back end for small networks.

import matplotlib.pyplot as plt
import numpy as np

import batch_rl
from batch_rl import analysis, baselines, fixed_replay
from batch_rl.extensions import Context, Penalty, Tensor, at_action, ops

FOLDER = Path("runs/tutorial")
CARTPOLE = fixed_replay.GymEnvironment(environment_name="CartPole-v1")
RECORDED_STEPS = 60_000
UPDATES = 20_000
FQE_UPDATES = 30_000
SEEDS = [1, 2, 3]

# %% [markdown]
# ## 1. Record a learner's replay
#
# In CartPole the agent pushes a cart left or right to balance a pole. Each step pays 1, until the
# pole falls or 500 steps have passed. We let an ordinary DQN learn the game, and keep every step
# that it plays. The DQN Replay Dataset for Atari was made in the same way.

# %%
dqn = baselines.LoggedDQNAgent(
    torso=fixed_replay.DenseTorso(sizes=(64, 64)),
    optimizer=fixed_replay.AdamOptimizer(learning_rate=1e-3),
    num_envs=8,
    num_steps=8,
    min_replay_history=1000,
    target_update_period=512,
    update_horizon=3,
    epsilon_train=0.1,
    epsilon_decay_period=20_000,
)
recorder = baselines.LoggedRunner(
    num_iterations=10, training_steps=RECORDED_STEPS // 10, evaluation_steps=0
)
replay = recorder.run_experiment(dqn, environment=CARTPOLE, base_dir=FOLDER / "dqn", quiet=True)

scores = [line["train_episode_returns"] for line in batch_rl.load_metrics(replay)]
print("Mean score in each tenth of the replay:", [round(np.mean(each)) for each in scores if each])
print(f"Mean score of all its episodes: {np.concatenate(scores).mean():.0f}")

# %% [markdown]
# The replay holds clumsy play, good play, and everything in between.
#
# ## 2. Learn from the replay alone
#
# Now we train a new agent on a fifth of those episodes. It is QR-DQN, a DQN that predicts
# quantiles of the return and not only its mean. The agent plays after each iteration so that we
# can watch it, but it never learns from those games. We begin with a short run of 2,000 updates.


# %%
def train(
    name: str, minq_weight: float = 0.0, penalties: tuple[Penalty, ...] = (), updates: int = UPDATES
) -> Path:
    """Trains an agent offline, once for each seed, and gives the folder of the runs."""
    agent = fixed_replay.FixedReplayQuantileAgent(
        minq_weight=minq_weight,
        penalties=penalties,
        num_atoms=16,
        torso=fixed_replay.DenseTorso(sizes=(64, 64), layer_norm=False),
        optimizer=fixed_replay.AdamOptimizer(learning_rate=2e-3, half_life=UPDATES // 4),
        update_period=1,
        target_update_period=40,
    )
    data = fixed_replay.WrappedFixedReplayBuffer(
        data_fraction=0.2, data_rule="episodes", batch_size=64
    )
    # Each evaluation plays 16 whole games. keep_every=1 keeps every checkpoint, for step 5.
    runner = fixed_replay.FixedReplayRunner(
        num_iterations=10, training_steps=updates // 10, evaluation_steps=16, keep_every=1
    )
    return runner.run_experiment(
        agent,
        replay_dir=replay,
        buffer=data,
        environment=CARTPOLE,
        seeds=SEEDS,
        base_dir=FOLDER / name,
        quiet=True,
    )


def curve(run: Path, metric: str) -> np.ndarray:
    """One metric of a run, as [seeds, iterations]."""
    lines = batch_rl.load_metrics(run)
    return np.array([[line[metric] for line in lines if line["seed"] == seed] for seed in SEEDS])


def compare(runs: dict[str, Path], file_name: str) -> None:
    """Prints and draws each agent's predicted value and its real score."""
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.2), layout="constrained")
    for name, run in runs.items():
        updates = curve(run, "updates")[0]
        value = curve(run, "eval_start_value").mean(axis=0)
        score = curve(run, "eval_average_return").mean(axis=0)
        left.plot(updates, value)
        right.plot(updates, score, label=name)
        print(f"{name}: predicts a value of {value[-1]:,.0f}, and scores {score[-1]:.0f}")
    left.axhline(100, color="grey", linestyle="--", label="The most that a state can be worth")
    right.axhline(22, color="grey", linestyle=":", label="Random play")
    left.set(xlabel="Updates", ylabel="Predicted value of the first state", yscale="log")
    right.set(xlabel="Updates", ylabel="Score", ylim=(0, None))
    for axes in (left, right):
        axes.locator_params("x", nbins=5)
    figure.legend(loc="outside upper center", ncols=4)
    figure.savefig(FOLDER / file_name)


first_updates = train("first_updates", updates=UPDATES // 10)
compare({"QR-DQN": first_updates}, "tutorial_qr_dqn.png")

# %% [markdown]
# With a discount of 0.99 and a reward of 1 for each step, no state can be worth more than 100: the
# dashed line. QR-DQN's values climb past it and never stop. Its score has already fallen below that
# of random play at the first evaluation, and it stays there.
#
# The cause is the maximum in the target, `r + gamma * max Q(s', a')`. The data shows only one
# action in each state, so the value of the other is a guess. The maximum picks the guesses that are
# too high, and passes them back to earlier states. An online agent would try such an action and
# learn better. An offline agent never finds out.
#
# ## 3. Add the penalty
#
# CQL adds one term to the loss:
#
#     minq_weight * (logsumexp over all actions b of Q(s, b)  -  Q(s, the data's action))
#
# It pushes down the values of the actions that the network favours, and pushes up the value of the
# action in the data. An action that the data never shows is only ever pushed down. We train both
# agents, now ten times as long.

# %%
qr_dqn = train("weight_0")
cql = train("weight_2", minq_weight=2.0)
compare({"QR-DQN": qr_dqn, "CQL": cql}, "tutorial_cql.png")

# %% [markdown]
# Only the penalty differs. With it, the values settle near the line, and the agent plays far better
# than the average episode that it learned from. The penalty is not the only brake: on this data,
# `layer_norm=True` or `update_horizon=5` also holds the values back.
#
# ## 4. Choose `minq_weight`
#
# Too small a weight does not stop the values from climbing. Too large a weight drowns the rewards,
# and the agent only copies the data. So we try weights that are a factor of ten apart. The run
# with a weight of 2 is already finished, and is not trained again.

# %%
weights = [0.02, 0.2, 2, 20, 200]
last_scores = []
for weight in weights:
    run = train(f"weight_{weight}", minq_weight=weight)
    last_scores.append(curve(run, "eval_average_return")[:, -1])
    print(f"minq_weight {weight:>4}: the seeds score", [round(each) for each in last_scores[-1]])

figure, axes = plt.subplots(figsize=(4.5, 3.2), layout="constrained")
axes.plot(weights, last_scores, ".", color="grey")
axes.plot(weights, np.mean(last_scores, axis=1))
axes.set(xlabel="minq_weight", ylabel="Last score", xscale="log", ylim=(0, 520))
figure.savefig(FOLDER / "tutorial_weights.png")

# %% [markdown]
# Each dot is a seed, and the line is their mean. Here a weight that is too small is a disaster, and
# one that is too large costs less, because most steps of this replay come from good play. The
# best weight depends on the data, and
# [grows with `num_atoms`](cql.md#the-weight-depends-on-the-atoms).
#
# ## 5. Pick a checkpoint without the game
#
# So far we have cheated: we judged each agent by letting it play. A hospital or a shop cannot do
# that. `diagnose` uses only the data. It trains a second network to predict each checkpoint's
# discounted return, which is called fitted Q evaluation (FQE). Here we can check its estimates
# against the truth.

# %%
run = cql / f"seed_{SEEDS[0]}"
diagnosis = analysis.diagnose(run, fqe_updates=FQE_UPDATES)
truth = {line["updates"]: line["eval_discounted_return"] for line in batch_rl.load_metrics(run)}

print("updates  estimate  truth  against the data")
for entry in sorted(diagnosis["ranking"], key=lambda entry: entry["updates"]):
    updates, estimate = entry["updates"], entry["fqe"]["value"]
    print(f"{updates:7}  {estimate:8.0f}  {truth[updates]:5.0f}  {entry['against_data']}")

if diagnosis["recommended"]:
    result = analysis.evaluate(run, checkpoint="recommended", episodes=30, seed=100)
    print(f"The checkpoint at {result['updates']} updates is recommended.")
    print(f"In 30 new games, it scores {result['mean_return']:.0f}.")
else:
    print("The data cannot tell:", "; ".join(diagnosis["ranking"][0]["doubts"]))

# %% [markdown]
# The estimates come close to the truth. But their error can be larger than the gap between two
# good checkpoints, so `diagnose` recommends the last checkpoint unless another is clearly
# better. CartPole is an easy case, and [selection.md](selection.md#how-often-it-is-right) shows
# where the estimates fail.
#
# ## 6. Write a penalty of your own
#
# CQL's penalty is one way to distrust unseen actions. Here is another: the data's action should
# beat every other action by a margin. A penalty is a small class whose `loss` gives one number for
# a batch.


# %%
@dataclasses.dataclass(frozen=True)
class LargeMargin(Penalty):
    margin: float = 0.8

    def loss(self, context: Context) -> Tensor:
        q_values = context.online.q_values  # [batch, actions]
        action = context.batch.action  # [batch]
        is_other = 1 - ops.one_hot(action, q_values.shape[1])
        best = ops.max(q_values + self.margin * is_other, axis=1)
        return ops.mean(best - at_action(q_values, action))


mine = train("large_margin", penalties=(LargeMargin(weight=2.0),))
compare({"CQL": cql, "Large margin": mine}, "tutorial_margin.png")

# %% [markdown]
# This penalty holds the values back too. A run remembers the code that it was trained with.
# If you change the penalty or a setting, give the run another name.
#
# ## Where to go next
#
# - [The equation and the code](cql.md) sets CQL's loss beside the lines that compute it.
# - [The paper in miniature](minatar.md) compares CQL with imitation, on harder games.
# - The guides cover your own [game](own-game.md), [table](tables.md) or [method](extending.md).
