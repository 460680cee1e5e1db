"""Steps with continuous actions, as plain arrays: their subsets, mixtures and transitions."""

import dataclasses
from collections.abc import Sequence
from typing import Self

import numpy as np
from isal import isal_zlib

from batch_rl.data.importers.steps import Steps, episode_slices
from batch_rl.data.observations import ObservationSpec
from batch_rl.data.sampling import sampler
from batch_rl.data.sampling.dataset import Dataset
from batch_rl.data.shards.subset_spec import SubsetSpec
from batch_rl.data.store.rows import RowStore
from batch_rl.data.subsets import rules

_CHECKED = ("observation", "action", "reward", "next_observation", "terminal", "is_transition")


@dataclasses.dataclass(frozen=True)
class ContinuousSteps:
    """Each array has an entry for each step, in playing order."""

    observation: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    next_observation: np.ndarray  # Where it is not known, the step's own observation.
    terminal: np.ndarray
    is_last: np.ndarray  # Of its episode.
    is_transition: np.ndarray
    log_probability: np.ndarray  # Of the action, or NaN if the file lacks it.
    # In the file, or with episode IDs by episode and then in the file. Transitions and checksums
    # are in this order, so they do not depend on what is found out about the playing order.
    position: np.ndarray

    @classmethod
    def of(cls, steps: Steps) -> Self:
        episode = (np.cumsum(steps.is_last) - steps.is_last) * ("episode_ids" in steps.log.columns)
        logs = steps.log_probability
        return cls(
            **{name: getattr(steps, name) for name in (*_CHECKED, "is_last")},
            log_probability=np.full(len(episode), np.nan) if logs is None else logs,
            position=np.argsort(np.lexsort((steps.order, episode))),
        )

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        arrays = {name: [vars(part)[name] for part in parts] for name in vars(parts[0])}
        starts = np.cumsum([0, *(part.position.max(initial=0) + 1 for part in parts)])
        arrays["position"] = [part.position + starts[i] for i, part in enumerate(parts)]
        return cls(**{name: np.concatenate(each) for name, each in arrays.items()})

    @property
    def episodes(self) -> list[slice]:
        return episode_slices(self.is_last)

    @property
    def returns(self) -> np.ndarray:
        return np.add.reduceat(self.reward, [each.start for each in self.episodes], dtype=float)

    def whole_returns(self, time_limit: int = 0) -> np.ndarray:
        """Without the episodes that the end of a recording or a subset truncated."""
        return self.returns.compress(self._has_ended(time_limit))

    def _has_ended(self, time_limit: int = 0) -> np.ndarray:
        """For each episode, whether it terminated, or is as long as the limit, or else as any."""
        lengths = np.array([each.stop - each.start for each in self.episodes])
        return np.asarray(self.terminal[self.is_last] | (lengths >= (time_limit or lengths.max())))

    @property
    def _transition_steps(self) -> np.ndarray:
        order = np.argsort(self.position)
        return order.compress(self.is_transition[order])

    @property
    def checksums(self) -> dict[str, int]:
        order = np.argsort(self.position)
        return {name: isal_zlib.crc32(vars(self)[name][order].data) for name in _CHECKED}

    def is_in(self, subset: SubsetSpec) -> np.ndarray:
        """For each step, whether the subset keeps it. The whole file counts as one shard."""
        wanted = max(1, round(subset.fraction * len(self.reward)))
        if not subset.ranks_episodes:
            return np.arange(len(self.reward)) < wanted
        lengths = [each.stop - each.start for each in self.episodes]
        if subset.rule == "episodes":
            ranks = rules.rank_episodes(lengths, [0] * len(lengths), subset.seed)
        else:  # With negative rewards, an unfinished episode would come first.
            returns = np.where(self._has_ended(), self.returns, -np.inf)
            ranks = rules.rank_by_return(lengths, returns.tolist())
        return np.repeat(ranks < wanted, lengths)

    def take(self, is_kept: np.ndarray) -> Self:
        """An episode whose later steps are left out is truncated."""
        is_last = self.is_last | ~np.roll(is_kept, -1)
        arrays = vars(self) | {"is_last": is_last}
        return type(self)(**{name: array[is_kept] for name, array in arrays.items()})

    def dataset(self, gamma: float) -> Dataset:
        """Step i takes two rows: 2i for its observation, and 2i + 1 for the next one."""
        size = self.observation.shape[1]
        vectors = np.hstack([self.observation, self.next_observation]).reshape(-1, size)
        return Dataset(
            RowStore(ObservationSpec.of_frames((size,)), vectors, []),
            self.action.astype(np.float32).repeat(2, axis=0),
            self.reward.repeat(2),
            self.terminal.repeat(2),
            start_rows=2 * self._transition_steps,
            gamma=gamma,
        )

    def transitions(self, source_sizes: Sequence[int]) -> sampler.Transitions:
        """What a sampler knows of `dataset`, given the number of each source's transitions."""
        steps, source = self._transition_steps, np.repeat(range(len(source_sizes)), source_sizes)
        episode = (np.cumsum(self.is_last) - self.is_last)[steps]
        # Only a source's last episode can have been stopped by the end of a file or a subset.
        is_whole = np.ones(len(self.returns), bool)
        last = np.maximum.reduceat(episode, np.cumsum([0, *source_sizes[:-1]]))
        is_whole[last] = self._has_ended()[last]
        returns = sampler.known_returns(self.returns, is_whole)
        return sampler.Transitions(self.reward[steps], episode, returns[episode], source)
