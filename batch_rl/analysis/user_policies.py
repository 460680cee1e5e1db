"""A policy that the user wrote, which `collect` takes as `module:function`."""

import dataclasses
import importlib
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import numpy as np

from batch_rl.config import user_code
from batch_rl.envs import gyms, vector_policies
from batch_rl.envs.games import Game
from batch_rl.runs import code_identity
from batch_rl.util.errors import BatchRLError

NAME = re.compile(r"[\w.]+:\w+")


@dataclasses.dataclass(frozen=True)
class UserPolicy:
    name: str
    act: Callable[[np.ndarray], Any]  # Gives the action for one state.
    identity: str

    @classmethod
    def named(cls, name: str) -> Self:
        module, _, function = name.partition(":")
        with user_code.importable([Path()]):
            try:
                act = getattr(importlib.import_module(module), function)
            except Exception as error:  # The user's file can raise anything.
                raise BatchRLError(f"`policy={name}`: {user_code.explain(error)}") from error
        if not callable(act):
            raise BatchRLError(f"`policy={name}` is not a function.")
        file = getattr(sys.modules[module], "__file__", None)
        source = code_identity.read_source(Path(file)) if file else ""
        return cls(name, act, code_identity.of_source(source))

    def vector_policy(self, game: Game) -> vector_policies.VectorPolicy:
        bounds = game.action_bounds if isinstance(game, gyms.Game) and game.is_continuous else None

        def checked(state: np.ndarray) -> np.ndarray:
            action = np.asarray(self.act(state.copy()))
            if bounds:
                wanted, is_numbers = (
                    f"{len(bounds[0])} finite number(s)",
                    action.dtype.kind in "fiu",
                )
                if is_numbers and action.shape == bounds[0].shape and np.isfinite(action).all():
                    return np.asarray(action.clip(*bounds), np.float32)
            else:
                wanted = f"one whole number from 0 to {game.num_actions - 1}"
                if (
                    not action.shape
                    and action.dtype.kind in "iub"
                    and 0 <= action < game.num_actions
                ):
                    return action.astype(int)
            raise BatchRLError(
                f"{self.name} gave {action.tolist()!r:.80}, but an action of {game.name} is "
                f"{wanted}."
            )

        return vector_policies.memoryless(
            lambda states: np.array([checked(each) for each in states])
        )
