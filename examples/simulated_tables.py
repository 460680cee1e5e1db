"""Two made-up logs of decisions, whose simulators give any policy's true return.

    python examples/simulated_tables.py ward ward.csv            # Writes a log.
    python examples/simulated_tables.py ward --score=runs/ward   # Plays a run's policy.

Both have the columns episode, day, action, probability, allowed, reward and ended. The others are
features. Neither is a model of anything real.
"""

import argparse
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

import batch_rl

Policy = Callable[[pd.DataFrame], np.ndarray]


class Ward:
    """Patients get a daily dose. It fights the illness, and wears down their platelets."""

    actions = ("none", "low", "high")
    days = 20

    def __init__(self, count: int, rng: np.random.Generator) -> None:
        self.rng = rng
        self.age = rng.integers(30, 90, count)
        self.illness = rng.uniform(3, 7, count)
        self.platelets = rng.normal(250_000, 30_000, count)

    def observe(self) -> pd.DataFrame:
        return pd.DataFrame(
            {
                "age": self.age,
                "illness": self.illness.round(2),
                "platelets": self.platelets.round(-2),
                "allowed": np.where(self.age < 80, "none|low|high", "none|low"),
            }
        )

    def habit(self) -> np.ndarray:
        """The staff dose by the illness alone."""
        return np.where(self.illness > 6, np.where(self.age < 80, 2, 1), 1)

    def step(self, dose: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        noise = self.rng.normal(size=(2, len(dose)))
        self.illness += self.age / 150 - 0.55 * dose + 0.4 * noise[0]
        self.platelets += np.array([20_000, -5_000, -25_000])[dose] + 5_000 * noise[1]
        is_worse = (self.illness > 9) | (self.platelets < 100_000)
        is_cured = (self.illness < 1) & ~is_worse
        return 10.0 * is_cured - 10.0 * is_worse - 0.2, is_cured | is_worse


class Shop:
    """A shop orders crates each day. Demand peaks on Saturdays, and a part of the stock spoils."""

    actions = ("0", "10", "20", "40")
    days = 28

    def __init__(self, count: int, rng: np.random.Generator) -> None:
        self.rng = rng
        self.customers = rng.uniform(800, 2400, count)
        self.weekday = rng.integers(7, size=count)
        self.stock = rng.uniform(0, 30, count)

    def observe(self) -> pd.DataFrame:
        return pd.DataFrame(
            {
                "customers": self.customers.round(),
                "weekday": self.weekday,
                "stock": self.stock.round(1),
                "allowed": np.where(self.weekday == 6, "0|10", "0|10|20|40"),
            }
        )

    def habit(self) -> np.ndarray:
        """The owner orders when the shelves look empty."""
        return np.where(self.stock < 8, np.where(self.weekday == 6, 1, 2), 0)

    def step(self, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        crates = np.array([0, 10, 20, 40])[order]
        demand = self.rng.poisson(self.customers / 100 * np.where(self.weekday == 5, 2, 1))
        sold = np.minimum(self.stock, demand)
        self.stock = 0.8 * (self.stock - sold) + crates  # An order arrives overnight.
        self.weekday = (self.weekday + 1) % 7
        profit = 50 * sold - 25 * crates - 60 * (crates > 0)
        return profit, self.rng.random(len(order)) < 0.05  # The shop closes for the season.


WORLDS: dict[str, type[Ward | Shop]] = {"ward": Ward, "shop": Shop}


def play(
    name: str, count: int, seed: int, policy: Policy | None = None, noise: float = 0.4
) -> pd.DataFrame:
    """Gives the log of `count` episodes of a policy, or else of the habit with random actions."""
    rng = np.random.default_rng(seed)
    world = WORLDS[name](count, rng)
    names, goes_on, days = np.array(world.actions), np.ones(count, bool), []
    for day in range(world.days):
        rows = world.observe().assign(days_left=world.days - day)
        if policy:
            chances = 1.0 * (policy(rows)[:, None] == names)
        else:
            allowed = rows["allowed"].str.get_dummies().reindex(columns=names, fill_value=0)
            chances = noise * allowed.to_numpy() / allowed.to_numpy().sum(axis=1, keepdims=True)
            chances[np.arange(count), world.habit()] += 1 - noise
        action = (chances.cumsum(axis=1) > rng.random((count, 1))).argmax(axis=1)
        reward, ended = world.step(action)
        ended |= day == world.days - 1
        rows = rows.assign(
            episode=np.arange(count),
            day=day,
            action=names[action],
            probability=chances[np.arange(count), action].round(4),
            reward=reward.round(2),
            ended=ended,
        )
        days.append(rows[goes_on])
        goes_on = goes_on & ~ended
    return pd.concat(days).sort_values(["episode", "day"], ignore_index=True)


def true_return(name: str, policy: Policy | None, gamma: float = 1.0, noise: float = 0.4) -> float:
    """The mean over 5,000 new episodes."""
    log = play(name, 5000, seed=10**6, policy=policy, noise=noise)
    return float((log["reward"] * gamma ** log["day"]).sum() / 5000)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("world", choices=WORLDS)
    parser.add_argument("csv", nargs="?", help="The file to write a log to.")
    parser.add_argument("--episodes", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--score", help="A run whose policy to play.")
    arguments = parser.parse_args()
    if arguments.csv:
        play(arguments.world, arguments.episodes, arguments.seed).to_csv(arguments.csv, index=False)
    print(f"The logged habit's return: {true_return(arguments.world, None):,.1f}")
    if arguments.score:
        policy: Any = batch_rl.load_policy(arguments.score)
        print(f"The policy's return: {true_return(arguments.world, policy.decide):,.1f}")
