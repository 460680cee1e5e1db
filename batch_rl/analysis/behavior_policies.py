"""The fixed policies that `collect` takes."""

import dataclasses
import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Self

import numpy as np

from batch_rl.analysis import trained, user_policies
from batch_rl.envs import gyms, scripted_pong, vector_policies
from batch_rl.envs.d4rl_policies import FilePolicy
from batch_rl.envs.games import Game
from batch_rl.util import folders
from batch_rl.util.errors import BatchRLError, did_you_mean

BUILT_IN = ("random", "scripted")


@dataclasses.dataclass(frozen=True)
class BehaviorPolicy:
    """A built-in one, or else it has one of `run`, `function` and `file`."""

    name: str  # Without any folder, so that a report can group by it.
    epsilon: float
    run: trained.Trained | None = None
    function: user_policies.UserPolicy | None = None
    file: FilePolicy | None = None

    @classmethod
    def named(
        cls, name: str, epsilon: float | None, checkpoint: str | None, game: str | None
    ) -> Self:
        if name in BUILT_IN:
            return cls(name, 1.0 if name == "random" else epsilon or 0.0)
        path = folders.run_to_read(name, "`policy`")
        if path.suffix == ".hdf5" and path.is_file():
            return cls(path.name, epsilon or 0.0, file=FilePolicy.read(path))
        if not (path.exists() or Path(f"{path}.index").exists()):
            if user_policies.NAME.fullmatch(name):
                return cls(name, epsilon or 0.0, function=user_policies.UserPolicy.named(name))
            raise BatchRLError(
                "`policy` must be random, scripted, module:function, a run folder, a checkpoint or "
                f"a D4RL file, and {name} does not exist.{did_you_mean(name, BUILT_IN)}"
            )
        run = trained.open_run(path, None if path.is_file() else checkpoint, {}, "`policy`")
        run = run.for_game(game)
        if epsilon is None:
            epsilon = 0.0 if run.is_continuous else run.agent_setting("epsilon_eval")
        agent = run.record.agent if run.record else "a checkpoint"
        return cls(" after ".join(filter(None, [agent, run.age])), epsilon, run)

    @property
    def label(self) -> str:
        return self.name if self.name == "random" else f"{self.name} with epsilon {self.epsilon:g}"

    @property
    def fingerprint(self) -> dict[str, str]:
        """By which a resumed recording knows that the policy is the same."""
        if self.function:
            return {"code_identity": self.function.identity}
        if self.file:
            return {"state_sha256": self.file.sha256}
        if not self.run:
            return {}
        state, digest = self.run.stored.state, hashlib.sha256()
        for name in sorted(state):
            digest.update(state[name].tobytes())
        return {"state_sha256": digest.hexdigest()}

    def check(self, game: Game) -> None:
        """Refuses a game that it cannot play."""
        if self.name == "scripted" and game.name != "Pong":
            raise BatchRLError(f"The scripted policy plays only Pong, not {game.name}.")
        if self.run and self.run.game(game.name).spec != game.spec:  # It refuses a misfit.
            raise BatchRLError(
                f"{self.run.stored.path} sees {game.name} in another way than is asked."
            )
        if self.file:
            size = len(game.action_bounds[0]) if isinstance(game, gyms.Game) else 0
            if self.file.sizes != (*game.spec.state_shape, size):
                raise BatchRLError(
                    "The policy in {} has observations of size {} and continuous actions of size "
                    "{}, and {} does not.".format(self.name, *self.file.sizes, game.name)
                )

    def vector_policy(self, game: Game) -> vector_policies.VectorPolicy:
        """Without its exploration."""
        if self.run:
            return self.run.stored.vector_policy()
        if self.function:
            return self.function.vector_policy(game)
        if self.name == "scripted":
            return vector_policies.memoryless(scripted_pong.act)
        return vector_policies.IDLE

    def continuous_actor(
        self, game: gyms.Game, rng: np.random.Generator
    ) -> Callable[[np.ndarray], np.ndarray]:
        """With the probability epsilon, an action is uniform within the bounds."""
        (low, high), own = game.action_bounds, self.vector_policy(game)

        def act(states: np.ndarray) -> np.ndarray:
            count = len(states)
            uniform = rng.uniform(low, high, (count, len(low))).astype(np.float32)
            if self.epsilon == 1:
                return uniform
            if self.file:
                actions = self.file.sample(states, rng)
            else:
                actions = own(states, np.arange(count), np.zeros(count, bool))
            return np.where(rng.random((count, 1)) < self.epsilon, uniform, actions)

        return act
