"""The data that a job trains on, and whether it suits the job's game."""

import dataclasses

from batch_rl import _console
from batch_rl._errors import BatchRLError
from batch_rl.data import folders, selection, supply
from batch_rl.data.replay import Replay
from batch_rl.data.selection import Selection
from batch_rl.envs import atari
from batch_rl.fixed_replay._job import Job

_QUESTION = "Is it another game's data?"


@dataclasses.dataclass(frozen=True)
class Data:
    rows: Selection
    num_actions: int
    game: atari.Game | None  # None if it is of no Atari game.
    num_buffers: int | None  # None if all shards are held at once.

    def load(self, job: Job) -> supply.AllRows | supply.RotatingShards:
        gamma, iterations = job.agent.gamma, job.runner.num_iterations
        if self.num_buffers:
            return supply.RotatingShards(self.rows, gamma, self.num_buffers, iterations)
        return supply.AllRows(self.rows, gamma, job.cache_dir)


def select(job: Job) -> Data:
    """Reads no frames."""
    replay, buffer = Replay(job.replay_dir), job.buffer
    rows = selection.select(
        replay,
        selection.resolve(replay, buffer.data_fraction, buffer.data_rule, buffer.data_seed),
        horizon=job.agent.update_horizon,
        max_rows_per_shard=buffer.replay_capacity,
        only_shard=job.agent.replay_suffix,
    )
    game = _game_of(rows, job)
    rotates = buffer.num_buffers and buffer.num_buffers < len(supply.with_transitions(rows))
    num_actions = game.num_actions if game else rows.own_num_actions
    return Data(rows, num_actions, game, buffer.num_buffers if rotates else None)


def _game_of(rows: Selection, job: Job) -> atari.Game | None:
    game, evaluates = job.game, job.runner.evaluation_steps > 0
    if game is None:
        return None
    if misfit := _misfit(rows, game):
        if not rows.is_own_data and rows.frame_shape == atari.FRAME_SHAPE:
            raise BatchRLError(f"{misfit}. {_QUESTION}")
        if evaluates:
            raise BatchRLError(
                f"{misfit}. To train without evaluation, use configs/quantile_own_data.gin."
            )
        _console.warn(f"{misfit}. Training for no game.")
        return None

    _check_for_mix_up(rows, game)
    if evaluates and game.name in atari.RECORDED_WITH_ANOTHER_ROM and not rows.is_own_data:
        _console.warn(atari.another_rom_warning(game.name))
    return game


def _misfit(rows: Selection, game: atari.Game) -> str | None:
    folder = rows.replay.folder
    if rows.frame_shape != atari.FRAME_SHAPE:
        return (
            f"The frames in {folder} have shape {rows.frame_shape}, but {game.name}'s have "
            f"{atari.FRAME_SHAPE}"
        )
    if rows.largest_action >= game.num_actions:
        return f"{_actions_of(game)}, but {folder} holds action {rows.largest_action}"
    if rows.stated_num_actions not in (None, game.num_actions):
        return f"{_actions_of(game)}, but {folder} was written for {rows.stated_num_actions}"
    return None


def _check_for_mix_up(rows: Selection, game: atari.Game) -> None:
    """Either sign alone can be innocent: a narrow policy, or a folder's old name."""
    doubts = []
    if rows.largest_action < game.num_actions - 1 and not rows.stated_num_actions:
        doubts.append(f"{_actions_of(game)}, but the data's end at {rows.largest_action}")
    named = [atari.find_game(name) for name in folders.last_names(rows.replay.folder, 3)]
    if game.name not in named and (other := next(filter(None, named), None)):
        doubts.append(f"the game is {game.name}, but the data's path names {other}")
    if len(doubts) > 1:
        raise BatchRLError(f"{'; '.join(doubts)}. Use that game's gin file.")
    if doubts:
        _console.warn(f"{doubts[0]}. {_QUESTION}")


def _actions_of(game: atari.Game) -> str:
    return f"{game.name} has {game.num_actions} actions (0 to {game.num_actions - 1})"
