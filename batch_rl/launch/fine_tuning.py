"""`record --init_checkpoint_dir --replay_dir`: an offline agent goes on while it plays."""

import dataclasses
from typing import Self

from batch_rl.agents.online import ReplayingAgent
from batch_rl.data.data_record import DataRecord
from batch_rl.data.importers import cached_shards
from batch_rl.data.sampling import loaders
from batch_rl.data.subsets import selection
from batch_rl.envs import atari, emulator_check
from batch_rl.envs.games import Game
from batch_rl.experiment import run_folder
from batch_rl.experiment.online.replaying import ReplayingActor
from batch_rl.launch.claims import Claim
from batch_rl.launch.jobs import OnlineJob
from batch_rl.launch.replay import data as replay_data
from batch_rl.launch.replay import initial_weights
from batch_rl.util.errors import BatchRLError


def check(job: OnlineJob) -> None:
    is_asked_for = job.dataset or job.init_checkpoint_dir is not None
    if is_asked_for and not isinstance(job.agent, ReplayingAgent):
        raise BatchRLError(
            "--replay_dir and --init_checkpoint_dir are for LoggedQuantileAgent and "
            f"LoggedDQNAgent, not {job.agent.gin_name}."
        )


@dataclasses.dataclass(frozen=True)
class OfflineStart:
    """What an online run takes over. It may have either, both or neither."""

    weights: initial_weights.InitialWeights | None
    data: loaders.AllShards | None

    @classmethod
    def load(cls, job: OnlineJob, claim: Claim) -> Self:
        start = cls(initial_weights.for_new_runs(claim), _data(job))
        for seed, folder in claim.folders.items():
            if previous := claim.records[seed]:
                folder.refuse_if_any("data", start._differences(previous.offline_data))
        return start

    def game(self, bound: Game, claim: Claim) -> Game:
        """In Atari, it plays on the ROM that it began on, or else on its data's or its weights'."""
        if not isinstance(bound, atari.Game) or bound.rom_md5:
            return bound
        if previous := next(filter(None, claim.records.values()), None):
            return run_folder.on_its_rom(bound, previous)
        if self.data:
            return emulator_check.with_matching_rom(bound, self.data.selection)
        if self.weights and not self.weights.is_of_another_game(bound):
            return run_folder.on_its_rom(bound, self.weights.run)
        return bound

    def hand_to(self, actor: ReplayingActor, agent: ReplayingAgent, game: Game) -> None:
        if self.weights:
            self.weights.check(agent, actor.network)
            state = self.weights.state_for(game, lambda: actor.learner.initial_state["background"])
            actor.learner = dataclasses.replace(actor.learner, initial_state=state)
        if self.data:
            actor.offline_data = self.data.dataset(0, poll=lambda: None)
            rows = self.data.selection
            actor.offline_is_clipped = rows.rewards_are_clipped and rows.largest_reward == 1
            actor.offline_rows = round(agent.offline_share * actor.batch_size)

    def facts(self, job: OnlineJob) -> dict[str, object]:
        """For the run's introduction."""
        facts: dict[str, object] = {"Weights": self.weights.path} if self.weights else {}
        if self.data and isinstance(job.agent, ReplayingAgent):
            count, share = self.data.description.transitions, job.agent.offline_share
            facts["Offline"] = (
                f"{share:.0%} of a batch, from {count:,} transitions in {job.dataset}"
            )
        return facts

    def _differences(self, before: DataRecord | None) -> list[str]:
        if before is None:
            return ["it had no --replay_dir"] if self.data else []
        if self.data and not before.differences(self.data.description):
            return []
        return [f"its --replay_dir held the data of {before.folder}"]


def _data(job: OnlineJob) -> loaders.AllShards | None:
    if not (job.dataset and job.game and isinstance(job.agent, ReplayingAgent)):
        return None
    replay = cached_shards.open_replay(job.dataset, job.cache_dir)
    rows = selection.select(replay, horizon=job.agent.update_horizon)
    if replay_data.game_of(rows, job) is None or rows.spec != job.game.spec:
        raise BatchRLError(f"{replay.folder} does not hold {job.game.name} as this run sees it.")
    if job.game.clips_rewards and rows.largest_reward > 1:
        raise BatchRLError(
            f"The rewards in {replay.folder} reach {rows.largest_reward:g}, but those that the "
            "agent gets in Atari are clipped to [-1, 1]. Import the data with --clip_rewards."
        )
    return loaders.AllShards(rows, job.agent.gamma, job.cache_dir)
