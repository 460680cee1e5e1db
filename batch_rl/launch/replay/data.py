"""The data that a job trains on, and whether it suits the job's game."""

import dataclasses
from collections.abc import Sequence

from batch_rl.data.data_record import DataRecord
from batch_rl.data.importers import cached_shards
from batch_rl.data.sampling import fingerprints, loaders
from batch_rl.data.subsets import selection
from batch_rl.data.subsets.selection import Selection
from batch_rl.envs import atari, catalog, emulator_check
from batch_rl.envs.games import Game
from batch_rl.launch.claims import Claim
from batch_rl.launch.jobs import AnyJob, ReplayJob
from batch_rl.launch.replay import mixtures, provenance
from batch_rl.util import console, folders
from batch_rl.util.errors import BatchRLError

_QUESTION = "Is it another game's data?"


@dataclasses.dataclass(frozen=True)
class Data:
    rows: Selection
    num_actions: int
    game: Game | None  # None if it is of no game that we know.
    num_buffers: int | None  # None if all shards are held at once.
    mixed_with: Sequence[Selection] = ()  # The rest of --replay_dirs.

    def load(self, job: ReplayJob) -> loaders.AllShards | loaders.RotatingShards:
        gamma, iterations = job.agent.gamma, job.runner.num_iterations
        num_seeds = 1 if isinstance(job.seeds, int) else len(job.seeds)
        if self.num_buffers:
            return loaders.RotatingShards(self.rows, gamma, self.num_buffers, iterations, num_seeds)
        return loaders.AllShards(
            self.rows,
            gamma,
            job.cache_dir,
            num_seeds,
            mixed_with=self.mixed_with,
            weights=job.buffer.data_weights,
        )


def select(job: ReplayJob, uses_last_steps: bool = True) -> Data:
    """Chooses the rows and checks them against the game. It reads no frames."""
    locations = job.dataset, *job.more_datasets
    rows, *others = (_rows(location, job, uses_last_steps) for location in locations)
    mixtures.check([rows, *others], job.buffer)
    game, *other_games = (game_of(each, job) for each in (rows, *others))
    mixtures.check_roms([game, *other_games])
    num_shards, num_buffers = len(rows.parts_with_transitions), job.buffer.num_buffers
    rotates = rows.spec.is_pixels and (num_buffers or num_shards) < num_shards
    num_actions = game.num_actions if game else max(r.own_num_actions for r in (rows, *others))
    return Data(rows, num_actions, game, num_buffers if rotates else None, others)


def as_earlier_runs_had_it(data: Data, job: ReplayJob, claim: Claim) -> Data:
    """A run goes on with the rows that it began on."""
    earlier = [record.data for record in claim.records.values() if record and record.data]
    if data.rows.uses_last_steps and not all(each.uses_last_steps for each in earlier):
        return select(job, uses_last_steps=False)
    return data


def _rows(location: str, job: ReplayJob, uses_last_steps: bool) -> Selection:
    replay, buffer = cached_shards.open_replay(location, job.cache_dir, uses_last_steps), job.buffer
    return selection.select(
        replay,
        selection.resolve(replay, buffer.data_fraction, buffer.data_rule, buffer.data_seed),
        horizon=job.agent.update_horizon,
        max_rows_per_shard=buffer.replay_capacity,
        only_shard=job.agent.replay_suffix,
        uses_last_steps=uses_last_steps,
    )


def compare_with_earlier_runs(data: Data, fingerprint: DataRecord, claim: Claim) -> DataRecord:
    """Refuses other data than the runs began on. Gives what `run.json` says of the data."""
    facts = {} if data.mixed_with else provenance.facts(data.rows)
    described = fingerprint.model_copy(update={"num_actions": data.num_actions, **facts})
    for seed, folder in claim.folders.items():
        previous = claim.records[seed]
        if not (previous and previous.data):
            continue
        were_early = fingerprints.had_early_rewards(data.rows, previous.data)
        ignored = ["rewards"] if were_early else []
        folder.refuse_if_any("data", previous.data.differences(described, ignored))
        if were_early or previous.data.began_on_early_rewards:
            described.began_on_early_rewards = True
            console.warn(
                f"{folder.path} began on rewards that were one step early, and goes on with "
                "aligned ones. For a result on sound data, choose another --base_dir."
            )
    return described


def game_of(rows: Selection, job: AnyJob) -> Game | None:
    """The job's game as the data sees it. Refuses data of another game."""
    game, evaluates = job.game, job.runner.evaluation_steps > 0
    if game is None:
        return None
    if (recorded := rows.replay.game_facts.get("game", game.name)) != game.name:
        binding = "gym_lib.create_gym_environment.environment_name"
        if atari.find_game(recorded) and not rows.spec.is_vector:
            binding = "atari_lib.create_atari_environment.game_name"
        raise BatchRLError(
            f"{rows.replay.folder} was recorded in {recorded}, not {game.name}. Bind {binding} = "
            f"{recorded!r}."
        )
    if rows.is_own_data and not getattr(job.environment, "frame_stack", None):
        game = catalog.seen_as(game, rows.spec)
    if misfit := _misfit(rows, game):
        if not rows.is_own_data and rows.spec.shape == atari.SPEC.shape:
            raise BatchRLError(f"{misfit}. {_QUESTION}")
        if evaluates:
            raise BatchRLError(
                f"{misfit}. To train without evaluation, use configs/quantile_own_data.gin."
            )
        console.warn(f"{misfit}. Training for no game.")
        return None

    if isinstance(game, atari.Game):
        game = emulator_check.with_matching_rom(game, rows)
        if evaluates:
            game.rom_path()
    if not rows.replay.game_facts:
        _check_for_mix_up(rows, game, evaluates)
    was, now = (facts.get("sticky_actions") for facts in (rows.recording, game.facts))
    if evaluates and rows.recording and was != now:
        console.warn(f"the data was recorded with sticky_actions {was}, and is scored with {now}.")
    return game


def _misfit(rows: Selection, game: Game) -> str | None:
    folder = rows.replay.folder
    if rows.spec.shape == game.spec.shape and rows.spec != game.spec:
        return (
            f"The states in {folder} are {rows.spec.stack} {rows.spec.dtype} frame(s), but "
            f"{game.name}'s are {game.spec.stack} {game.spec.dtype}"
        )
    if rows.spec != game.spec:
        return f"The frames in {folder} are {rows.spec}, but {game.name}'s are {game.spec}"
    if rows.largest_action >= game.num_actions:
        return f"{_actions_of(game)}, but {folder} holds action {rows.largest_action}"
    if rows.stated_num_actions not in (None, game.num_actions):
        return f"{_actions_of(game)}, but {folder} was written for {rows.stated_num_actions}"
    return None


def _check_for_mix_up(rows: Selection, game: Game, evaluates: bool) -> None:
    """A narrow policy or a folder's old name gives one sign too, so then the emulator decides."""
    doubts = []
    if rows.largest_action < game.num_actions - 1 and not rows.stated_num_actions:
        doubts.append(f"{_actions_of(game)}, but the data's end at {rows.largest_action}")
    named = [atari.find_game(name) for name in folders.last_names(rows.replay.folder, 3)]
    if game.name not in named and (other := next(filter(None, named), None)):
        doubts.append(f"the game is {game.name}, but the data's path names {other}")
    if len(doubts) == 1 and evaluates and isinstance(game, atari.Game) and not rows.is_own_data:
        finding = emulator_check.of_rows(rows, game.name)
        if finding.verdict == "wrong_game":
            doubts.append("the emulator does not give its frames")
    if len(doubts) > 1:
        raise BatchRLError(f"{'; '.join(doubts)}. Use that game's gin file.")
    if doubts:
        console.warn(f"{doubts[0]}. {_QUESTION}")


def _actions_of(game: Game) -> str:
    return f"{game.name} has {game.num_actions} actions (0 to {game.num_actions - 1})"
