"""How long a run trains, and when it evaluates and saves. `launch/runners.py` has the gin names."""

import dataclasses
from collections.abc import Callable
from typing import Annotated, Any, TypeAlias

from batch_rl.util import kinds
from batch_rl.util.settings import Role, Settings

OnIteration: TypeAlias = Callable[[dict[str, Any]], object]


@dataclasses.dataclass(kw_only=True)
class Runner(Settings):
    """docs/gin.md explains each setting."""

    num_iterations: Annotated[int, kinds.POSITIVE_COUNT, Role.MAY_CHANGE] = 200
    training_steps: Annotated[int, kinds.POSITIVE_COUNT] = 250000
    evaluation_steps: Annotated[int, kinds.COUNT] = 125000
    evaluation_interval: Annotated[int, kinds.POSITIVE_COUNT] = 1
    max_steps_per_episode: Annotated[int, kinds.EPISODE_STEPS] = 27000
    num_emulators: Annotated[int, kinds.EMULATORS] = 16
    checkpoints_to_keep: Annotated[int, kinds.POSITIVE_COUNT, Role.MAY_CHANGE] = 2
    keep_every: Annotated[int | None, kinds.optional(kinds.POSITIVE_COUNT), Role.MAY_CHANGE] = None
    overlap_evaluation: Annotated[bool | None, kinds.SWITCH, Role.MAY_CHANGE] = None
    on_iteration: Annotated[OnIteration | None, kinds.optional(kinds.FUNCTION), Role.CALLBACK] = (
        None
    )


@dataclasses.dataclass(kw_only=True)
class OfflineRunner(Runner):
    checkpoint_seconds: Annotated[float, kinds.POSITIVE, Role.MAY_CHANGE] = 600.0
    vectorize_seeds: Annotated[bool | None, kinds.SWITCH, Role.MAY_CHANGE] = None


@dataclasses.dataclass(kw_only=True)
class OnlineRunner(Runner):
    rows_per_shard: Annotated[int, kinds.POSITIVE_COUNT, Role.MAY_CHANGE] = 1000000
