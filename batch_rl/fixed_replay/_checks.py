"""Whether a job's data and device suit it."""

from typing import TYPE_CHECKING

from batch_rl import _console
from batch_rl._errors import BatchRLError
from batch_rl.data import frames, selection
from batch_rl.envs import atari
from batch_rl.fixed_replay._job import Job

if TYPE_CHECKING:
    from batch_rl.backend import Device


def select_rows(job: Job) -> selection.Selection:
    rows = selection.select(
        job.replay_dir,
        horizon=job.agent.update_horizon,
        fraction=job.buffer.data_fraction,
        max_rows_per_shard=job.buffer.replay_capacity,
        only_shard=job.agent.replay_suffix,
    )
    _check_data_fits_game(rows, job.game)
    if job.runner.evaluation_steps and job.game.name in atari.RECORDED_WITH_ANOTHER_ROM:
        _console.warn(
            f"ale-py's ROM of {job.game.name} is not the one that recorded the DQN Replay Dataset, "
            "so scores on that data may not compare with published ones."
        )
    frames.check_fits_in_memory(rows)
    return rows


def _check_data_fits_game(rows: selection.Selection, game: atari.Game) -> None:
    if rows.frame_shape != atari.FRAME_SHAPE:
        raise BatchRLError(
            f"The frames in {rows.folder} have shape {rows.frame_shape}, but {game.name}'s have "
            f"{atari.FRAME_SHAPE}."
        )
    actions = f"{game.name} has {game.num_actions} actions (0 to {game.num_actions - 1})"
    question = "Is it another game's data?"
    if rows.largest_action >= game.num_actions:
        raise BatchRLError(
            f"{actions}, but {rows.folder} holds action {rows.largest_action}. {question}"
        )

    # Either sign alone can be innocent: a narrow policy, or a folder's old name.
    doubts = []
    if rows.largest_action < game.num_actions - 1:
        doubts.append(f"{actions}, but the data's end at {rows.largest_action}")
    named = [atari.find_game(name) for name in rows.folder.absolute().parts[-3:]]
    if game.name not in named and (other := next(filter(None, named), None)):
        doubts.append(f"the game is {game.name}, but the data's path names {other}")
    if len(doubts) > 1:
        raise BatchRLError(f"{'; '.join(doubts)}. Use that game's gin file.")
    if doubts:
        _console.warn(f"{doubts[0]}. {question}")


def select_device(job: Job) -> "Device":
    from batch_rl import backend

    requested = (job.agent.tf_device or "/gpu:0").lower()
    if "cpu" in requested:
        if job.require_gpu:
            raise BatchRLError(f"--require_gpu contradicts tf_device = {job.agent.tf_device!r}.")
        return backend.select_device(None)

    device = backend.select_device(int(requested.rpartition(":")[2].replace("*", "0")))
    if not device.is_gpu and job.require_gpu:
        raise BatchRLError(
            f"--require_gpu is set, but TensorFlow finds no {requested}. It needs an NVIDIA driver "
            "and the gpu extra (pip install '.[gpu]'). TF_CPP_MIN_LOG_LEVEL=0 shows its reasons."
        )
    if not device.is_gpu and job.agent.tf_device:
        _console.warn(f"tf_device is {job.agent.tf_device!r}, which is not there. Using the CPU.")
    return device
