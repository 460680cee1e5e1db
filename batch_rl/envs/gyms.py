"""Gymnasium's environments. Their observations are images, or else become float32 vectors."""

import contextlib
import dataclasses
import functools
import os
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Self

import gymnasium
import numpy as np
from gymnasium import spaces

from batch_rl.data.observations import ObservationSpec, push_frame
from batch_rl.data.writing import preprocessing
from batch_rl.envs import games
from batch_rl.envs.games import Step
from batch_rl.util.errors import BatchRLError, did_you_mean


@dataclasses.dataclass(frozen=True)
class Game:
    name: str  # A registered ID.
    frame_stack: int | None = None  # With it, a two-dimensional Box is an image too.
    reduce: bool = False  # Images become Dopamine's 84x84 grey.
    clips_rewards: ClassVar[bool] = False

    @classmethod
    def named(cls, name: str) -> Self:
        """A name may come from a run's files, so 'module:ID' must import nothing here."""
        if name not in gymnasium.registry:
            hint = did_you_mean(name, gymnasium.registry)
            raise BatchRLError(
                f"Unknown environment {name!r}.{hint} For one of your own, put the module that "
                "registers it first, as in my_module:MyTask-v0."
            )
        return cls(name)

    @functools.cached_property
    def spec(self) -> ObservationSpec:
        space = self._sample.observation_space
        if not self._is_image(space):
            return ObservationSpec.of_frames((spaces.flatdim(space),))
        assert space.shape
        frames = self.as_frames(np.zeros((1, *space.shape), space.dtype))
        return ObservationSpec.of_frames(frames.shape[1:], frames.dtype, self.frame_stack)

    def seen_as(self, wanted: ObservationSpec) -> Self:
        """The game with the stack and the reduction of a dataset or a network, if it has them."""
        stacked = dataclasses.replace(self, frame_stack=wanted.stack)
        if wanted.is_vector or stacked.spec.is_vector:
            return self
        is_grey_or_rgb = stacked.spec.is_pixels and stacked.spec.channels in (1, 3)
        if (
            stacked.spec != wanted
            and wanted.shape == preprocessing.DOPAMINE_SIZE
            and is_grey_or_rgb
        ):
            return dataclasses.replace(stacked, reduce=True)
        return stacked

    def as_frames(self, images: np.ndarray) -> np.ndarray:
        return preprocessing.as_frames(images, reduce=self.reduce, is_stack_stated=True)

    @property
    def num_actions(self) -> int:
        space = self._sample.action_space
        if not isinstance(space, spaces.Discrete):
            message = f"{self.name}'s actions are {space}, and must be Discrete."
            if isinstance(space, spaces.Box):
                message += " `batch-rl continuous` trains for a Box."
            raise BatchRLError(message)
        return int(space.n)

    @property
    def is_continuous(self) -> bool:
        return isinstance(self._sample.action_space, spaces.Box)

    @functools.cached_property
    def first_action(self) -> int:
        """The `start` of its Discrete actions. Data and networks count them from 0."""
        with self._explaining(), self._simulator(1, disable_env_checker=True) as env:
            space = env.action_space
        return int(getattr(space, "start", 0))

    @property
    def action_bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and the highest continuous action."""
        space = self._sample.action_space
        if not (isinstance(space, spaces.Box) and len(space.shape) == 1 and space.is_bounded()):
            raise BatchRLError(f"{self.name}'s actions are {space}, and must be a bounded Box.")
        return space.low, space.high

    @property
    def time_limit(self) -> int | None:
        return gymnasium.spec(self.name).max_episode_steps

    @property
    def action_names(self) -> list[str]:
        """A name for each discrete action, or for each part of a continuous one."""
        (count,) = self._sample.action_space.shape or (self.num_actions,)
        return [f"action {number}" for number in range(count)]

    @property
    def steps_per_second(self) -> float:
        return float(self._sample.metadata.get("render_fps") or 30)

    @property
    def facts(self) -> dict[str, Any]:
        return {"game": self.name, "gymnasium": gymnasium.__version__}

    def start(self, seeds: np.ndarray, max_episode_steps: int) -> "Emulators":
        return Emulators(self, seeds, max_episode_steps)

    def screens(self, actions: Sequence[Any], seeds: np.ndarray) -> Iterator[np.ndarray]:
        can_render = "rgb_array" in self._sample.metadata.get("render_modes", ())
        if not can_render and not self.spec.is_vector:
            yield from games.images_seen(self, actions, seeds)
            return
        if not can_render:
            raise BatchRLError(f"{self.name} cannot be filmed: it has no render mode rgb_array.")
        for driver in ("SDL_VIDEODRIVER", "SDL_AUDIODRIVER"):  # Else pygame looks for a desktop.
            os.environ.setdefault(driver, "dummy")
        with self.make(len(actions), render_mode="rgb_array") as env, self._explaining():
            env.reset(seed=int(seeds[0]))
            for action in actions:
                yield self._render(env)
                env.step(action)

    def make(self, max_episode_steps: int, **options: Any) -> gymnasium.Env[Any, Any]:
        """An episode is truncated at its own limit, or at this one if that is lower."""
        limit = min(filter(None, [self.time_limit, max_episode_steps]))
        with self._explaining(), warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # That a newer version exists.
            warnings.filterwarnings("ignore", ".*'settotalmass' is deprecated")  # In HalfCheetah.
            env = self._simulator(limit, disable_env_checker=True, **options)
        seen, chosen = env.observation_space, env.action_space
        is_image = self._is_image(seen)
        if not is_image and (len(seen.shape or ()) > 2 or not seen.is_np_flattenable):
            raise BatchRLError(
                f"{self.name}'s observations are {seen}, which is neither a vector nor an image "
                "of uint8 or bool. Wrap the environment so that it gives one of those."
            )
        if isinstance(chosen, spaces.Discrete) and (first := int(chosen.start)):
            from_zero = spaces.Discrete(int(chosen.n))
            env = gymnasium.wrappers.TransformAction(env, lambda a: a + first, from_zero)
        is_flat = isinstance(seen, spaces.Box) and len(seen.shape) == 1
        return env if is_flat or is_image else gymnasium.wrappers.FlattenObservation(env)

    def _is_image(self, space: spaces.Space[Any]) -> bool:
        return _may_be_image(space) and (len(space.shape or ()) == 3 or bool(self.frame_stack))

    def _render(self, env: gymnasium.Env[Any, Any]) -> np.ndarray:
        try:
            return np.asarray(env.render())
        except Exception as error:  # Each graphics library has its own.
            message = f"{self.name} cannot be filmed: {error}."
            classes = (*type(env.unwrapped).__mro__, type(error))
            if any("mujoco" in each.__module__ for each in classes):
                message += (
                    " Without a display, set MUJOCO_GL=egl, or osmesa with libosmesa6 installed."
                )
            raise BatchRLError(message) from error

    def _simulator(self, limit: int, **options: Any) -> gymnasium.Env[Any, Any]:
        if "envs.mujoco" not in str(gymnasium.spec(self.name).entry_point):
            return gymnasium.make(self.name, limit, **options)
        with _mujoco_warnings_as_pythons():
            return gymnasium.make(self.name, limit, **options)

    @functools.cached_property
    def _sample(self) -> gymnasium.Env[Any, Any]:
        env = self.make(1)
        env.close()
        return env

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (gymnasium.error.Error, ImportError) as error:
            message = f"{self.name} does not run: {error}."
            if any(package in str(error).lower() for package in ("mujoco", "robotics")):
                message += " pip install '.[mujoco]' adds it."
            raise BatchRLError(message) from error


def _may_be_image(space: spaces.Space[Any]) -> bool:
    is_array = isinstance(space, spaces.Box) and len(space.shape) in (2, 3)
    return is_array and space.dtype in (np.uint8, bool)


@contextlib.contextmanager
def _mujoco_warnings_as_pythons() -> Iterator[None]:
    """MuJoCo's own handler also writes MUJOCO_LOG.TXT in the working folder."""
    import mujoco  # noqa: PLC0415  An extra.

    previous = mujoco.get_mju_user_warning()
    mujoco.set_mju_user_warning(warnings.warn)
    try:
        yield
    finally:
        mujoco.set_mju_user_warning(previous)


class Emulators:
    def __init__(self, game: Game, seeds: np.ndarray, max_episode_steps: int) -> None:
        self._game, self._name = game, game.name
        self._stacks = np.zeros((len(seeds), *game.spec.shape, game.spec.stack), game.spec.dtype)
        self._playing = {i: game.make(max_episode_steps) for i in range(len(seeds))}
        first = [self._playing[i].reset(seed=int(seed))[0] for i, seed in enumerate(seeds)]
        self._observations = np.array(first, self._playing[0].observation_space.dtype)
        self.first_observation = self._states(self._observations, np.ones(len(seeds), bool))
        self._needs_reset = np.zeros(len(seeds), bool)

    def step(self, actions: np.ndarray) -> Step:
        observations, reward = np.zeros_like(self._observations), np.zeros(len(actions))
        game_over, is_truncated = np.zeros((2, len(actions)), bool)
        for i, env in self._playing.items():
            if self._needs_reset[i]:
                observations[i], _ = env.reset()
            else:
                observations[i], reward[i], game_over[i], is_truncated[i], _ = env.step(actions[i])
        was_reset, self._needs_reset = self._needs_reset, game_over | is_truncated
        self._checked(reward)
        states = self._states(observations, was_reset)
        return Step(states, reward, game_over, self._needs_reset, was_reset)

    def retire(self, env_id: int) -> None:
        self._playing.pop(env_id).close()

    def _states(self, observations: np.ndarray, is_first: np.ndarray) -> np.ndarray:
        if self._game.spec.is_vector:
            return self._checked(observations)
        self._stacks[is_first] = 0
        push_frame(self._stacks, self._game.as_frames(observations))
        return self._game.spec.states_from(self._stacks).copy()

    def _checked(self, values: np.ndarray) -> np.ndarray:
        values = values.astype(np.float32, copy=False)
        if not np.isfinite(values).all():
            kind = "an observation" if values.ndim > 1 else "a reward"
            raise BatchRLError(f"{self._name} gave {kind} that is not finite.")
        return values
